{{- /* Contradictions between values, which the schema cannot explain. */ -}}
{{- define "reroll.validate" -}}
{{- $r := .Values.reloader }}
{{- $config := .Values.config | default dict }}
{{- $settings := include "reroll.settings" . | fromJson }}

{{- range $name, $value := include "reroll.flagSettings" . | fromJson }}
  {{- $other := index $config $name }}
  {{- if and (not (kindIs "invalid" $other)) (ne (include "reroll.list" (join "," $value)) (include "reroll.list" (join "," $other))) }}
    {{- fail (printf "config.%s is %s, but the values under reloader make it %s; set it in one place" $name (toJson $other) (toJson $value)) }}
  {{- end }}
{{- end }}
{{- if and $r.webhookUrl $config.webhookUrl }}
  {{- fail "reloader.webhookUrl and config.webhookUrl are both set; keep one" }}
{{- end }}

{{- if and $r.watchGlobally (include "reroll.list" $r.namespaces | fromJsonArray) }}
  {{- fail "reloader.namespaces needs reloader.watchGlobally: false" }}
{{- end }}
{{- range $settings.namespaces }}
  {{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$" .) }}
    {{- fail (printf "%q cannot be the name of a namespace; check reloader.namespaces" .) }}
  {{- end }}
{{- end }}
{{- if and $settings.namespaces (or $settings.namespaceSelector $settings.namespacesToIgnore) }}
  {{- fail "config.namespaceSelector and config.namespacesToIgnore apply only when all namespaces are watched" }}
{{- end }}

{{- if and (gt (int $r.deployment.replicas) 1) (not $settings.enableHa) }}
  {{- fail "reloader.deployment.replicas above 1 needs reloader.enableHA: true, or every replica would act" }}
{{- end }}
{{- if and (eq (len (uniq ($settings.resourcesToIgnore | default list))) 2) (not $settings.enableCsiIntegration) (not $settings.customSources) }}
  {{- fail "reloader.ignoreSecrets with reloader.ignoreConfigMaps leaves nothing to watch" }}
{{- end }}
{{- $pinned := get (dict "configmaps" (list "configmaps") "all" (list "configmaps" "secrets")) ($settings.pinning | default "") | default list }}
{{- range $pinned }}
  {{- if has . ($settings.resourcesToIgnore | default list) }}{{ fail (printf "config.pinning covers %s, which are ignored" .) }}{{ end }}
{{- end }}
{{- if and $pinned (or $settings.dryRun $r.webhookUrl $config.webhookUrl) }}
  {{- fail "config.pinning does not go with dryRun or webhookUrl: no snapshot would be made, and pinned pods would never start" }}
{{- end }}
{{- with $r.service }}
  {{- if and (gt (len (.ipFamilies | default list)) 1) (eq (.ipFamilyPolicy | default "SingleStack") "SingleStack") }}
    {{- fail "two reloader.service.ipFamilies need the ipFamilyPolicy PreferDualStack or RequireDualStack" }}
  {{- end }}
{{- end }}
{{- if (.Values.enterprise).enabled }}
  {{- fail "enterprise.enabled installs Reloader's commercial components, which reroll does not have" }}
{{- end }}

{{- /* As a subchart we are handed the parent's globals, so the schema must let any through. */}}
{{- if .Chart.IsRoot }}
  {{- range omit .Values.global "imageRegistry" "imagePullSecrets" "consoleHost" "gatewayHost" "gatewayScheme" | keys }}
    {{- fail (printf "global.%s is not a value of this chart" .) }}
  {{- end }}
{{- end }}
{{- end }}
