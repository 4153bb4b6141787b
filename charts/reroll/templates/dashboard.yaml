{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "reroll.metadata" (dict "root" . "from" .Values.grafanaDashboard "suffix" "-dashboard") }}
data:
  reroll.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
