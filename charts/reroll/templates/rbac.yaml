{{- if .Values.reloader.rbac.enabled }}
{{- $settings := include "reroll.settings" . | fromJson }}
{{- $own := include "reroll.namespace" . }}

{{- range $settings.namespaces | default (list "") | uniq }}
{{- include "reroll.grant" (dict "root" $ "suffix" "-role" "rules" "reroll.workloadRules" "namespace" .) }}
{{- end }}

{{- include "reroll.grant" (dict "root" . "suffix" "-metadata-role" "rules" "reroll.ownRules" "namespace" $own) }}

{{- if $settings.enableHa }}
{{- include "reroll.grant" (dict "root" . "suffix" "-leader-role" "rules" "reroll.leaseRules" "namespace" ($settings.leaderElectionNamespace | default $own)) }}
{{- end }}
{{- end }}
