{{- $budget := .Values.reloader.podDisruptionBudget }}
{{- if $budget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "reroll.metadata" (dict "root" .) }}
spec:
  {{- if not (has $budget.maxUnavailable (list nil "")) }}
  maxUnavailable: {{ $budget.maxUnavailable }}
  {{- else if not (has $budget.minAvailable (list nil "")) }}
  minAvailable: {{ $budget.minAvailable }}
  {{- else }}
  maxUnavailable: 1
  {{- end }}
  selector:
    matchLabels:
      {{- include "reroll.selector" . | nindent 6 }}
{{- end }}
