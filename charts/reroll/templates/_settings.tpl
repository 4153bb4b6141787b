{{- /*
What the controller is told. Reloader's keys become flags, `config` becomes the config file, and
credentials become a Secret. Rights are derived from the sum of them, "reroll.settings".
*/ -}}

{{- /* A list, or text with commas, as a sorted JSON list without blanks or repeats. */ -}}
{{- define "reroll.list" -}}
{{- $items := list }}
{{- range splitList "," (join "," (. | default list)) }}{{ $items = append $items (trim .) }}{{ end }}
{{- $items | compact | uniq | sortAlpha | toJson }}
{{- end }}

{{- /* The settings that Reloader's keys ask for, under their names in the config file. */ -}}
{{- define "reroll.flagSettings" -}}
{{- $r := .Values.reloader }}
{{- $all := pick $r "autoReloadAll" "reloadOnCreate" "reloadOnDelete" "syncAfterRestart" "isArgoRollouts" "isOpenshift" "resourceLabelSelector" "logFormat" "logLevel" }}
{{- $_ := set $all "enableHa" $r.enableHA }}
{{- $_ = set $all "enableCsiIntegration" $r.enableCSIIntegration }}
{{- $_ = set $all "metricsCountByNamespace" $r.enableMetricsByNamespace }}
{{- $_ = set $all "resourcesToIgnore" (list (and $r.ignoreConfigMaps "configmaps") (and $r.ignoreSecrets "secrets") | compact) }}
{{- $_ = set $all "ignoredWorkloadTypes" (list (and $r.ignoreJobs "jobs") (and $r.ignoreCronJobs "cronjobs") | compact) }}
{{- if ne $r.reloadStrategy "default" }}{{ $_ = set $all "reloadStrategy" $r.reloadStrategy }}{{ end }}

{{- if $r.watchGlobally }}
  {{- $_ = set $all "namespacesToIgnore" (include "reroll.list" $r.ignoreNamespaces | fromJsonArray) }}
  {{- $_ = set $all "namespaceSelector" $r.namespaceSelector }}
{{- else if or $r.namespaces (not (.Values.config).namespaces) }}
  {{- $listed := append (include "reroll.list" $r.namespaces | fromJsonArray) (include "reroll.namespace" .) }}
  {{- $_ = set $all "namespaces" (include "reroll.list" $listed | fromJsonArray) }}
{{- end }}

{{- $otherNames := dict "search" "auto_search" "match" "search_match" "pausePeriod" "pause_deployment" "pauseTime" "pause_deployment_time" }}
{{- range $key, $annotation := $r.custom_annotations }}
  {{- $_ = set $all (printf "%s_annotation" (get $otherNames $key | default $key) | camelcase | untitle) $annotation }}
{{- end }}

{{- $given := dict }}
{{- range $name, $value := $all }}{{ if $value }}{{ $_ = set $given $name $value }}{{ end }}{{ end }}
{{- toJson $given }}
{{- end }}

{{- define "reroll.settings" -}}
{{- mergeOverwrite (include "reroll.configFile" . | fromYaml) (include "reroll.flagSettings" . | fromJson) | toJson }}
{{- end }}

{{- /* The entries of the presets that are on and of customWorkloads, which win, as a JSON list. */ -}}
{{- define "reroll.customKinds" -}}
{{- $config := .Values.config | default dict }}
{{- $presets := .Files.Get "files/operators.yaml" | fromYaml }}
{{- $entries := list }}
{{- range $config.operators }}
  {{- if not (hasKey $presets (lower .)) }}
    {{- fail (printf "config.operators: %q is not one of %s" . (keys $presets | sortAlpha | join ", ")) }}
  {{- end }}
  {{- $entries = concat $entries (get $presets (lower .)) }}
{{- end }}
{{- $byKind := dict }}
{{- $order := list }}
{{- range concat $entries ($config.customWorkloads | default list) }}
  {{- $name := printf "%s.%s" .kind .group }}
  {{- if or (eq (empty .podTemplate) (empty .podLabels)) (ne (empty .podLabels) (empty .restartAnnotation)) }}
    {{- fail (printf "config.customWorkloads: %s needs either podTemplate, or both podLabels and restartAnnotation" $name) }}
  {{- end }}
  {{- $_ := set $byKind $name . }}
  {{- $order = append $order $name }}
{{- end }}
{{- $kinds := list }}
{{- range uniq $order }}{{ $kinds = append $kinds (get $byKind .) }}{{ end }}
{{- toJson $kinds }}
{{- end }}

{{- define "reroll.configFile" -}}
{{- $file := dict }}
{{- range $name, $value := omit (.Values.config | default dict) "webhookUrl" "alertWebhookUrl" "alertProxy" }}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $file $name $value }}{{ end }}
{{- end }}
{{- toYaml $file }}
{{- end }}

{{- define "reroll.args" -}}
- --config=/etc/reroll/config.yaml
{{- range $name, $value := include "reroll.flagSettings" . | fromJson }}
{{- $flag := eq $name "isArgoRollouts" | ternary "is-Argo-Rollouts" (kebabcase $name) }}
- {{ printf "--%s=%s" $flag (join "," $value) | quote }}
{{- end }}
{{- if not (hasKey (include "reroll.settings" . | fromJson) "isOpenshift") }}
{{- /* Left to itself the controller would detect DeploymentConfigs, which it has no right to list. */}}
- --is-openshift=false
{{- end }}
{{- end }}

{{- /* The variables that are kept in the chart's Secret. */ -}}
{{- define "reroll.secretVariables" -}}
{{- $config := .Values.config | default dict }}
{{- $urls := dict
  "REROLL_WEBHOOK_URL" (.Values.reloader.webhookUrl | default $config.webhookUrl)
  "REROLL_ALERT_WEBHOOK_URL" $config.alertWebhookUrl
  "REROLL_ALERT_PROXY" $config.alertProxy }}
{{- $given := dict }}
{{- range list (.Values.reloader.deployment.env).secret $urls }}
  {{- range $name, $value := . }}
    {{- if not (has $value (list nil "")) }}{{ $_ := set $given $name (include "reroll.text" $value) }}{{ end }}
  {{- end }}
{{- end }}
{{- toJson $given }}
{{- end }}

{{- /* Gathered by name, because server-side apply refuses a variable that appears twice. */ -}}
{{- define "reroll.env" -}}
{{- $env := .Values.reloader.deployment.env | default dict }}
{{- $all := dict }}
{{- range $name, $value := $env.open }}
  {{- if not (has $value (list nil "")) }}{{ $_ := set $all $name (dict "value" (include "reroll.text" $value)) }}{{ end }}
{{- end }}
{{- range $name := include "reroll.secretVariables" . | fromJson | keys }}
  {{- $_ := set $all $name (dict "valueFrom" (dict "secretKeyRef" (dict "name" (include "reroll.fullname" $) "key" $name))) }}
{{- end }}
{{- range $secret, $keys := $env.existing }}
  {{- range $name, $key := $keys }}
    {{- $_ := set $all $name (dict "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" $key))) }}
  {{- end }}
{{- end }}
{{- range $name, $path := merge (dict "POD_NAME" "metadata.name" "POD_NAMESPACE" "metadata.namespace") ($env.field | default dict) }}
  {{- if $path }}{{ $_ := set $all $name (dict "valueFrom" (dict "fieldRef" (dict "fieldPath" $path))) }}{{ end }}
{{- end }}
{{- range $name, $source := $all }}
- name: {{ quote $name }}
  {{- toYaml $source | nindent 2 }}
{{- end }}
{{- end }}
