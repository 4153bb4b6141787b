{{- $account := .Values.reloader.serviceAccount }}
{{- if $account.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "reroll.metadata" (dict "root" . "from" $account "name" (include "reroll.serviceAccountName" .)) }}
{{- if kindIs "bool" $account.automountServiceAccountToken }}
automountServiceAccountToken: {{ $account.automountServiceAccountToken }}
{{- end }}
{{- with include "reroll.imagePullSecrets" . | trim }}
imagePullSecrets:
  {{- nindent 2 . }}
{{- end }}
{{- end }}
