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
{{- $form := empty $place | ternary "dyn(%s)%s" "dyn(%s)%s.orValue({})" }}
{{- include "reroll.equalBut" (list (printf $form "object" $place) (printf $form "oldObject" $place) (index . 1)) }}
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
  {{- $byTemplate := dict "/spec/template" (list) }}
  {{- range $group, $resources := dict "apps" (list "deployments" "statefulsets" "daemonsets") "batch" (list "jobs" "cronjobs") "argoproj.io" (list "rollouts") "apps.openshift.io" (list "deploymentconfigs") }}
    {{- $_ := set $byTemplate "/spec/template" (append (get $byTemplate "/spec/template") (list $group $resources)) }}
  {{- end }}
  {{- range $settings.customWorkloads }}
    {{- $_ := set $byTemplate .podTemplate (append (get $byTemplate .podTemplate | default list) (list (.group | default "") (list (include "reroll.plural" .)))) }}
  {{- end }}
  {{- /* Kubernetes and Knative set the last two at any change of the spec. */}}
  {{- $annotations := list "reroll/state" ($settings.pauseDeploymentTimeAnnotation | default "deployment.reloader.stakater.com/paused-at") "deprecated.daemonset.template.generation" "serving.knative.dev/lastModifier" }}
  {{- $isMarker := "v.?name.orValue('').matches('^STAKATER_.*_(CONFIGMAP|SECRET|SECRETPROVIDERCLASS)$') && !has(v.valueFrom)" }}

  {{- range $pointer, $kinds := $byTemplate }}
    {{- $rules := list }}
    {{- range $kinds }}
      {{- $rules = append $rules (dict "apiGroups" (list (first .)) "apiVersions" (list "*") "resources" (last .) "operations" (list "UPDATE")) }}
    {{- end }}
    {{- $checks := list
      (include "reroll.unchangedBut" (list (list "metadata") "['annotations', 'generation', 'managedFields', 'resourceVersion']"))
      (include "reroll.unchangedBut" (list (list "metadata" "annotations") (toJson $annotations))) }}
    {{- $path := list }}
    {{- $place := "" }}
    {{- range $step := splitList "/" $pointer | compact }}
      {{- $step = $step | replace "~1" "/" | replace "~0" "~" }}
      {{- $keys := toJson (empty $path | ternary (list $step "metadata") (list $step)) }}
      {{- if eq (join "/" $path) "spec" }}
        {{- $keys = printf "(%s + {'deployments': ['paused'], 'rollouts': ['restartAt']}[?request.resource.resource].orValue([]))" $keys }}
      {{- end }}
      {{- $checks = append $checks (include "reroll.unchangedBut" (list $path $keys)) }}
      {{- $path = append $path $step }}
      {{- $place = printf "%s[?%s]" $place (toJson $step) }}
    {{- end }}
    {{- $new := printf "dyn(object)%s.?spec.?containers.orValue([])" $place }}
    {{- $old := printf "dyn(oldObject)%s.?spec.?containers.orValue([])" $place }}
    {{- $isSame := printf "%s && c.?env.orValue([]).filter(v, !(%s)) == o.?env.orValue([]).filter(v, !(%s))" (include "reroll.equalBut" (list "c" "o" "['env']")) $isMarker $isMarker }}
    {{- $checks = concat $checks (list
      (include "reroll.unchangedBut" (list $path "['metadata', 'spec']"))
      (include "reroll.unchangedBut" (list (append $path "metadata") "['annotations']"))
      (include "reroll.unchangedBut" (list (concat $path (list "metadata" "annotations")) "['reloader.stakater.com/last-reloaded-from']"))
      (include "reroll.unchangedBut" (list (append $path "spec") "['containers']"))
      (printf "%s.size() == %s.size() && %s.all(c, %s.exists(o, %s))" $new $old $new $old $isSame)) }}
    {{- $name := eq $pointer "/spec/template" | ternary "guard" (printf "guard-%s" (sha256sum $pointer | trunc 8)) }}
    {{- $message := "reroll may change only its own annotations, markers and restart fields. If mutating admission has changed more, exempt reroll's account from that, or set guard.enabled=false in reroll's chart" }}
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
