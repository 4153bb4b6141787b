{{- with include "reroll.secretVariables" . | fromJson }}
apiVersion: v1
kind: Secret
{{ include "reroll.metadata" (dict "root" $) }}
type: Opaque
data:
  {{- range $name, $value := . }}
  {{ quote $name }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
