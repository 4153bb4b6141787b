{{- /* Narrows what RBAC cannot: the fields that the controller may write, and the objects that it may create. */ -}}

{{- /* Whether two maps are equal but for some keys, from (list NEW OLD KEYS). */ -}}
{{- define "reroll.equalBut" -}}
{{- $new := index . 0 }}{{ $old := index . 1 }}{{ $keys := index . 2 -}}
{{ $new }}.all(k, k in {{ $keys }} || (k in {{ $old }} && {{ $new }}[k] == {{ $old }}[k])) && {{ $old }}.all(k, k in {{ $keys }} || k in {{ $new }})
{{- end }}

{{- /* The same for the maps at one place of the new and the old object, from (list PATH KEYS). */ -}}
{{- define "reroll.unchangedBut" -}}
{{- $place := "" }}
{{- range index . 0 }}{{ $place = printf "%s[?%s]" $place (toJson .) }}{{ end }}
{{- /* A custom resource can hold a null where it has no map. */}}
{{- $form := empty $place | ternary "dyn(%s)%s" "optional.ofNonZeroValue(dyn(%s)%s.orValue({})).orValue({})" }}
{{- include "reroll.equalBut" (list (printf $form "object" $place) (printf $form "oldObject" $place) (index . 1)) }}
{{- end }}

{{- /* The steps of a JSON pointer, as a JSON list. */ -}}
{{- define "reroll.steps" -}}
{{- $steps := list }}
{{- range splitList "/" . | compact }}{{ $steps = append $steps (. | replace "~1" "/" | replace "~0" "~") }}{{ end }}
{{- toJson $steps }}
{{- end }}

{{- /*
Checks that an update changes nothing but some annotations and the field at a path, as a JSON list. From a dict of:
  annotations  keys of the object's own annotations
  path         steps to the field. Its parents may be created, with nothing else in them. Empty for no field
  inSpec       optional: an expression for more fields directly under spec
*/ -}}
{{- define "reroll.onlyChanges" -}}
{{- $checks := list
  (include "reroll.unchangedBut" (list (list "metadata") "['annotations', 'generation', 'managedFields', 'resourceVersion']"))
  (include "reroll.unchangedBut" (list (list "metadata" "annotations") (toJson .annotations))) }}
{{- $path := list }}
{{- range $step := .path | default (list "metadata") }}
  {{- $keys := toJson (empty $path | ternary (list $step "metadata" | uniq) (list $step)) }}
  {{- if and $.inSpec (eq (join "/" $path) "spec") }}{{ $keys = printf "(%s + %s)" $keys $.inSpec }}{{ end }}
  {{- $checks = append $checks (include "reroll.unchangedBut" (list $path $keys)) }}
  {{- $path = append $path $step }}
{{- end }}
{{- toJson $checks }}
{{- end }}

{{- /* A policy on the controller's own requests and its binding, from a dict of root, name, rules and spec. */ -}}
{{- define "reroll.guardPolicy" -}}
{{- $name := include "reroll.policyName" (list .root .name) }}
{{- $metadata := include "reroll.metadata" (dict "root" .root "name" $name "cluster" true) }}
{{- $user := printf "system:serviceaccount:%s:%s" (include "reroll.namespace" .root) (include "reroll.serviceAccountName" .root) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: {{ toJson .rules }}
  matchConditions:
    - name: by-reroll
      expression: {{ printf "request.userInfo.username == %s" (toJson $user) | quote }}
  validations:
    {{- range .checks }}
    - expression: {{ quote . }}
      message: {{ quote $.message }}
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}

{{- $settings := include "reroll.settings" . | fromJson }}
{{- $pins := ne ($settings.pinning | default "none") "none" }}
{{- $isServed := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
{{- $wanted := toString ((.Values.guard).enabled) }}
{{- if and (eq $wanted "true") (not $isServed) }}
  {{- fail "guard.enabled needs ValidatingAdmissionPolicies, which Kubernetes serves from 1.30. To `helm template`, pass --api-versions admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
{{- end }}
{{- /* Whoever installs with Roles alone may have no right to a cluster-wide object. */}}
{{- $isClusterWide := and .Values.reloader.rbac.enabled (or $pins (not $settings.namespaces)) }}

{{- if or (eq $wanted "true") (and (ne $wanted "false") $isServed $isClusterWide) }}
  {{- $message := "reroll may change only its own annotations, markers and restart fields. If mutating admission has changed more, exempt reroll's account from that, or set guard.enabled=false in reroll's chart" }}
  {{- $update := dict "apiVersions" (list "*") "operations" (list "UPDATE") }}
  {{- $builtIn := dict "apps" (list "deployments" "statefulsets" "daemonsets") "batch" (list "jobs" "cronjobs") "argoproj.io" (list "rollouts") "apps.openshift.io" (list "deploymentconfigs") }}

  {{- /* Kinds that are written in the same way share a policy. */}}
  {{- $byTemplate := dict }}
  {{- $byRequest := dict }}
  {{- $onPods := list }}
  {{- range include "reroll.customKinds" . | fromJsonArray }}
    {{- $resource := include "reroll.plural" . }}
    {{- $rule := merge (dict "apiGroups" (list .group) "resources" (list $resource)) $update }}
    {{- /* An entry replaces the built-in kind of its name, and a write could not satisfy the policies of both. */}}
    {{- if hasKey $builtIn .group }}{{ $_ := set $builtIn .group (without (get $builtIn .group) $resource) }}{{ end }}
    {{- if .podTemplate }}
      {{- $_ := set $byTemplate .podTemplate (append (get $byTemplate .podTemplate | default list) $rule) }}
    {{- else }}
      {{- $request := pick .restartAnnotation "target" "key" | toJson }}
      {{- $_ := set $byRequest $request (append (get $byRequest $request | default list) $rule) }}
      {{- if eq .restartAnnotation.target "pods" }}{{ $onPods = append $onPods .restartAnnotation.key }}{{ end }}
    {{- end }}
  {{- end }}
  {{- range $group, $resources := $builtIn }}
    {{- if $resources }}
      {{- $rule := merge (dict "apiGroups" (list $group) "resources" $resources) $update }}
      {{- $_ := set $byTemplate "/spec/template" (append (get $byTemplate "/spec/template" | default list) $rule) }}
    {{- end }}
  {{- end }}

  {{- range $json, $rules := $byRequest }}
    {{- $request := fromJson $json }}
    {{- $allowed := dict "annotations" (list "reroll/state") }}
    {{- if eq $request.target "object" }}
      {{- $_ := set $allowed "annotations" (list "reroll/state" $request.key) }}
    {{- else if ne $request.target "pods" }}
      {{- $_ := set $allowed "path" (append (include "reroll.steps" $request.target | fromJsonArray) $request.key) }}
    {{- end }}
    {{- $checks := include "reroll.onlyChanges" $allowed | fromJsonArray }}
    {{- include "reroll.guardPolicy" (dict "root" $ "name" (printf "guard-%s" (sha256sum $json | trunc 8)) "rules" $rules "checks" $checks "message" $message) }}
  {{- end }}

  {{- /* Without this, the right to patch a pod would let it change the pod's image. */}}
  {{- if $onPods }}
    {{- $rules := list (merge (dict "apiGroups" (list "") "resources" (list "pods")) $update) }}
    {{- $checks := include "reroll.onlyChanges" (dict "annotations" (uniq $onPods)) | fromJsonArray }}
    {{- include "reroll.guardPolicy" (dict "root" $ "name" "guard-pods" "rules" $rules "checks" $checks "message" $message) }}
  {{- end }}

  {{- /* Kubernetes and Knative set the last two at any change of the spec. */}}
  {{- $annotations := list "reroll/state" ($settings.pauseDeploymentTimeAnnotation | default "deployment.reloader.stakater.com/paused-at") "deprecated.daemonset.template.generation" "serving.knative.dev/lastModifier" }}
  {{- $inSpec := "{'deployments': ['paused'], 'rollouts': ['restartAt']}[?request.resource.resource].orValue([])" }}
  {{- $isMarker := "v.?name.orValue('').matches('^STAKATER_.*_(CONFIGMAP|SECRET|SECRETPROVIDERCLASS|CUSTOMSOURCE)$') && !has(v.valueFrom)" }}

  {{- range $pointer, $rules := $byTemplate }}
    {{- $path := include "reroll.steps" $pointer | fromJsonArray }}
    {{- $checks := include "reroll.onlyChanges" (dict "annotations" $annotations "path" $path "inSpec" $inSpec) | fromJsonArray }}
    {{- $place := "" }}
    {{- range $path }}{{ $place = printf "%s[?%s]" $place (toJson .) }}{{ end }}
    {{- $new := printf "dyn(object)%s.?spec.?containers.orValue([])" $place }}
    {{- $old := printf "dyn(oldObject)%s.?spec.?containers.orValue([])" $place }}
    {{- $isSame := printf "%s && c.?env.orValue([]).filter(v, !(%s)) == o.?env.orValue([]).filter(v, !(%s))" (include "reroll.equalBut" (list "c" "o" "['env']")) $isMarker $isMarker }}
    {{- $checks = concat $checks (list
      (include "reroll.unchangedBut" (list $path "['metadata', 'spec']"))
      (include "reroll.unchangedBut" (list (append $path "metadata") "['annotations']"))
      (include "reroll.unchangedBut" (list (concat $path (list "metadata" "annotations")) "['reloader.stakater.com/last-reloaded-from', 'kubectl.kubernetes.io/restartedAt']"))
      (include "reroll.unchangedBut" (list (append $path "spec") "['containers']"))
      (printf "%s.size() == %s.size() && %s.all(c, %s.exists(o, %s))" $new $old $new $old $isSame)) }}
    {{- $name := eq $pointer "/spec/template" | ternary "guard" (printf "guard-%s" (sha256sum $pointer | trunc 8)) }}
    {{- include "reroll.guardPolicy" (dict "root" $ "name" $name "rules" $rules "checks" $checks "message" $message) }}
  {{- end }}
{{- end }}

{{- /* Without this, the right to create Secrets would yield the token of any service account. */}}
{{- if $pins }}
  {{- $rules := list (dict "apiGroups" (list "") "apiVersions" (list "v1") "resources" (list "configmaps" "secrets") "operations" (list "CREATE")) }}
  {{- $isSnapshot := list
    "object.metadata.?labels.orValue({}) == {'reroll/snapshot': 'true'}"
    "object.metadata.?annotations.orValue({}).all(k, k == 'reroll/source')"
    "object.metadata.name.startsWith(object.metadata.?annotations[?'reroll/source'].orValue('/') + '.')"
    "object.metadata.?ownerReferences.orValue([]).exists(o, o.apiVersion == 'apps/v1' && o.kind in ['ReplicaSet', 'ControllerRevision'])"
    "object.?immutable.orValue(false)"
    "dyn(object).?type.orValue('Opaque') == 'Opaque'" }}
  {{- $check := printf "request.namespace == %s || (%s)" (include "reroll.namespace" . | toJson) (join " && " $isSnapshot) }}
  {{- include "reroll.guardPolicy" (dict "root" . "name" "snapshots" "rules" $rules "checks" (list $check) "message" "outside its own namespace, reroll may create nothing but snapshots") }}
{{- end }}
