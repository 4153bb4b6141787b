{{- define "reroll.scrapeEndpoint" -}}
port: http
path: /metrics
honorLabels: {{ .honorLabels | default false }}
{{- with .timeout }}
scrapeTimeout: {{ quote . }}
{{- end }}
{{- range $field, $value := pick . "interval" "scheme" "tlsConfig" "bearerTokenFile" "bearerTokenSecret" "relabelings" "metricRelabelings" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- /* (list ROOT MONITOR) gives its values as JSON, with the two rendered that Reloader's chart takes for templates. */ -}}
{{- define "reroll.monitor" -}}
{{- $monitor := deepCopy (last .) }}
{{- range $field, $value := include "reroll.tplJson" (list (first .) (pick $monitor "namespace" "metricRelabelings")) | fromJson }}
  {{- $_ := set $monitor $field $value }}
{{- end }}
{{- toJson $monitor }}
{{- end }}

{{- $monitor := .Values.reloader.podMonitor }}
{{- if $monitor.enabled }}
{{- $monitor = include "reroll.monitor" (list . $monitor) | fromJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "reroll.metadata" (dict "root" . "from" $monitor) }}
spec:
  namespaceSelector:
    matchNames: [{{ include "reroll.namespace" . | quote }}]
  selector:
    matchLabels:
      {{- include "reroll.selector" . | nindent 6 }}
  {{- with $monitor.podTargetLabels }}
  podTargetLabels: {{ toJson . }}
  {{- end }}
  podMetricsEndpoints:
    - {{ include "reroll.scrapeEndpoint" $monitor | indent 6 | trim }}
{{- end }}

{{- $monitor = .Values.reloader.serviceMonitor }}
{{- if and $monitor.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}
{{- $monitor = include "reroll.monitor" (list . $monitor) | fromJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "reroll.metadata" (dict "root" . "from" $monitor) }}
spec:
  namespaceSelector:
    matchNames: [{{ include "reroll.namespace" . | quote }}]
  selector:
    matchLabels:
      {{- include "reroll.stringMap" (list . (include "reroll.selector" . | fromYaml) (.Values.reloader.service).labels) | nindent 6 }}
  {{- with $monitor.targetLabels }}
  targetLabels: {{ toJson . }}
  {{- end }}
  endpoints:
    - {{ include "reroll.scrapeEndpoint" $monitor | indent 6 | trim }}
{{- end }}
