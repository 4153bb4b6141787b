apiVersion: v1
kind: ConfigMap
{{ include "reroll.metadata" (dict "root" . "suffix" "-config") }}
data:
  config.yaml: |
    {{- include "reroll.configFile" . | nindent 4 }}
