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

{{- /* A Role and its binding, from a dict of root, suffix, rules and namespace. No namespace makes them cluster-wide. */ -}}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "reroll.metadata" (set $object "suffix" (print .suffix "-binding")) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ print (include "reroll.fullname" .root) .suffix | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "reroll.serviceAccountName" .root | quote }}
    namespace: {{ include "reroll.namespace" .root | quote }}
{{- end }}
