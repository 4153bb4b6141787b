{{- $service := .Values.reloader.service | default dict }}
{{- if or $service .Values.reloader.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
{{ include "reroll.metadata" (dict "root" . "from" $service) }}
spec:
  selector:
    {{- include "reroll.selector" . | nindent 4 }}
  {{- with $service.ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  {{- with $service.ipFamilies }}
  ipFamilies: {{ toJson . }}
  {{- end }}
  ports:
    - name: http
      port: {{ $service.port | default 9090 | int }}
      targetPort: http
{{- end }}
