{{- /* The controller's rights. docs/security.md explains each. */ -}}

{{- /* The resource of a custom kind: as given, or by the rule that most CRDs follow. */ -}}
{{- define "reroll.plural" -}}
{{- $kind := lower .kind }}
{{- if .plural }}{{ .plural }}
{{- else if regexMatch "(s|x|z|ch|sh)$" $kind }}{{ $kind }}es
{{- else if regexMatch "[^aeiou]y$" $kind }}{{ trimSuffix "y" $kind }}ies
{{- else }}{{ $kind }}s
{{- end }}
{{- end }}

{{- /* In the namespaces that it watches. */ -}}
{{- define "reroll.workloadRules" -}}
{{- $settings := include "reroll.settings" . | fromJson }}
{{- $ignored := concat ($settings.resourcesToIgnore | default list) ($settings.ignoredWorkloadTypes | default list) }}
{{- $writes := not (or $settings.dryRun .Values.reloader.webhookUrl (.Values.config).webhookUrl) }}
{{- $read := list "get" "list" "watch" }}
{{- $custom := include "reroll.customKinds" . | fromJsonArray }}
{{- $rules := list }}

{{- range list "configmaps" "secrets" }}
  {{- if not (has . $ignored) }}{{ $rules = append $rules (list "" . $read) }}{{ end }}
{{- end }}
{{- if $settings.enableCsiIntegration }}
  {{- range list "secretproviderclasses" "secretproviderclasspodstatuses" }}
    {{- $rules = append $rules (list "secrets-store.csi.x-k8s.io" . $read) }}
  {{- end }}
{{- end }}
{{- range $settings.customSources }}{{ $rules = append $rules (list .group (include "reroll.plural" .) $read) }}{{ end }}
{{- if $settings.namespaceSelector }}
  {{- $rules = append $rules (list "" "namespaces" (list "list" "watch")) }}
{{- end }}

{{- $kinds := list (list "apps" "deployments") (list "apps" "statefulsets") (list "apps" "daemonsets") (list "batch" "jobs") (list "batch" "cronjobs") }}
{{- if $settings.isArgoRollouts }}{{ $kinds = append $kinds (list "argoproj.io" "rollouts") }}{{ end }}
{{- if has (toString $settings.isOpenshift) (list "true" "auto") }}{{ $kinds = append $kinds (list "apps.openshift.io" "deploymentconfigs") }}{{ end }}
{{- $restart := ternary (append $read "patch") $read $writes }}
{{- range $kinds }}
  {{- if not (has (last .) $ignored) }}{{ $rules = append $rules (append . $restart) }}{{ end }}
{{- end }}
{{- /* A custom kind is never ignored, even if it shares its name with one that is. */}}
{{- range $custom }}
  {{- $rules = append $rules (list .group (include "reroll.plural" .) $restart) }}
  {{- if .podLabels }}
    {{- /* Anyone can give a pod the labels, so its owners are followed. A kind that is watched is readable already. */}}
    {{- range list "replicasets" "deployments" "statefulsets" "daemonsets" }}
      {{- if or (eq . "replicasets") (has . $ignored) }}{{ $rules = append $rules (list "apps" . (list "get")) }}{{ end }}
    {{- end }}
    {{- range .ownerKinds }}
      {{- $parts := splitList "." . }}
      {{- $rules = append $rules (list (rest $parts | join ".") (include "reroll.plural" (dict "kind" (first $parts))) (list "get")) }}
    {{- end }}
    {{- if and $writes (eq .restartAnnotation.target "pods") }}{{ $rules = append $rules (list "" "pods" (list "patch")) }}{{ end }}
  {{- end }}
{{- end }}

{{- /* A CronJob's runs are Jobs, so these stay when only Jobs are ignored. */}}
{{- if and (has "jobs" $ignored) (not (has "cronjobs" $ignored)) }}
  {{- $rules = append $rules (list "batch" "jobs" $read) }}
{{- end }}
{{- $rules = append $rules (list "" "pods" (list "list" "watch")) }}

{{- if $writes }}
  {{- if not (and (has "jobs" $ignored) (has "cronjobs" $ignored)) }}
    {{- $rules = append $rules (list "batch" "jobs" (list "create" "delete")) }}
  {{- end }}
  {{- if not (has "jobs" $ignored) }}
    {{- $rules = append $rules (list "kueue.x-k8s.io" "workloads" (list "list")) }}
  {{- end }}
  {{- if not $settings.namespaces }}
    {{- range list "mutatingwebhookconfigurations" "mutatingadmissionpolicies" }}
      {{- $rules = append $rules (list "admissionregistration.k8s.io" . (list "list" "watch")) }}
    {{- end }}
  {{- end }}
  {{- if not (has "cronjobs" $ignored) }}
    {{- $rules = append $rules (list "batch" "cronjobs/finalizers" (list "update")) }}
  {{- end }}
  {{- if or .Values.reloader.rbac.evict (eq (toString $settings.reloadStrategy) "evict") }}
    {{- $rules = append $rules (list "" "pods/eviction" (list "create")) }}
    {{- /* The owners between a pod and its workload. A kind that is watched is readable already. */}}
    {{- $rules = append $rules (list "apps" "replicasets" (list "get")) }}
    {{- if has (toString $settings.isOpenshift) (list "true" "auto") }}
      {{- $rules = append $rules (list "" "replicationcontrollers" (list "get")) }}
    {{- end }}
    {{- if $custom }}
      {{- range list "deployments" "statefulsets" "daemonsets" }}
        {{- if has . $ignored }}{{ $rules = append $rules (list "apps" . (list "get")) }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if ne ($settings.pinning | default "none") "none" }}
    {{- $rules = append $rules (list "apps" "replicasets" $read) }}
    {{- $rules = append $rules (list "apps" "controllerrevisions" (list "list" "watch")) }}
    {{- range eq $settings.pinning "all" | ternary (list "configmaps" "secrets") (list "configmaps") }}
      {{- $rules = append $rules (list "" . (list "create")) }}
    {{- end }}
  {{- end }}
  {{- $rules = append $rules (list "events.k8s.io" "events" (list "create")) }}
{{- end }}

{{- range uniq $rules }}
- apiGroups: [{{ index . 0 | quote }}]
  resources: [{{ index . 1 | quote }}]
  verbs: [{{ index . 2 | join ", " }}]
{{- end }}
{{- end }}

{{- /* In its own namespace. RBAC cannot limit `create` to a name. */ -}}
{{- define "reroll.ownRules" -}}
{{- $settings := include "reroll.settings" . | fromJson }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [reroll-key]
  verbs: [get, list, watch]
{{- if not $settings.dryRun }}
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [reroll-settings]
  verbs: [patch]
{{- if not (has "jobs" ($settings.ignoredWorkloadTypes | default list)) }}
{{- /* Jobs are saved as Secrets between deletion and recreation, under names not known here. */}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, delete]
{{- end }}
{{- end }}
{{- end }}

{{- define "reroll.leaseRules" -}}
{{- $settings := include "reroll.settings" . | fromJson }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $settings.leaderElectionId | default "reroll-leader" | quote }}]
  verbs: [get, update]
{{- end }}

{{- /*
For the commands, from (list ROOT VERBS): those of VERBS that the controller has on the kinds that it
reads, but for Secrets. So these roles follow every kind that is switched on or off.
*/ -}}
{{- define "reroll.commandRules" -}}
{{- range include "reroll.workloadRules" (first .) | fromYamlArray }}
{{- if and (has "get" .verbs) (or (first .apiGroups) (ne (first .resources) "secrets")) }}
{{- $verbs := list }}
{{- range .verbs }}{{ if has . (last $) }}{{ $verbs = append $verbs . }}{{ end }}{{ end }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [{{ join ", " $verbs }}]
{{- end }}
{{- end }}
- apiGroups: [apps]
  resources: [replicasets, controllerrevisions]
  verbs: [list]
- apiGroups: [""]
  resources: [pods, events]
  verbs: [list]
{{- end }}

{{- define "reroll.viewerRules" -}}
{{- include "reroll.commandRules" (list . (list "get" "list" "watch")) }}
{{- end }}

{{- /* `wait` and `release` ask the controller through an annotation on the workload. */ -}}
{{- define "reroll.ciRules" -}}
{{- include "reroll.commandRules" (list . (list "get" "list" "watch" "patch")) }}
{{- end }}

{{- /* RBAC allows a list under a name if the request selects that name, as the commands' does. */ -}}
{{- define "reroll.settingsRules" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [reroll-settings]
  verbs: [get, list]
{{- end }}

{{- /*
A Role and its binding, from a dict of root, suffix, rules and namespace. No namespace makes them cluster-wide.
It is bound to the controller, unless the dict has subjects. If those are empty, it is not bound.
*/ -}}
{{- define "reroll.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $from := dict "labels" .root.Values.reloader.rbac.labels "namespace" .namespace }}
{{- $object := dict "root" .root "from" $from "cluster" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "reroll.metadata" (set $object "suffix" .suffix) }}
rules:
  {{- include .rules .root | trim | nindent 2 }}
{{- $controller := dict "kind" "ServiceAccount" "name" (include "reroll.serviceAccountName" .root) "namespace" (include "reroll.namespace" .root) }}
{{- $subjects := hasKey . "subjects" | ternary .subjects (list $controller) }}
{{- if $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "reroll.metadata" (set $object "suffix" (print .suffix "-binding")) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ print (include "reroll.fullname" .root) .suffix | quote }}
subjects:
  {{- toYaml $subjects | nindent 2 }}
{{- end }}
{{- end }}
