{{- /* Off by default, because a deployer may grant only the rights that it holds. */ -}}
{{- if (.Values.userRoles).enabled }}
{{- $listed := (include "reroll.settings" . | fromJson).namespaces }}

{{- range $namespace := $listed | default (list "") | uniq }}
{{- range list "viewer" "ci" }}
{{- include "reroll.grant" (dict "root" $ "suffix" (print "-" .) "rules" (printf "reroll.%sRules" .) "namespace" $namespace "subjects" list) }}
{{- end }}
{{- end }}

{{- /* The commands look for the settings in all namespaces, unless they are told where. */}}
{{- $where := empty $listed | ternary "" (include "reroll.namespace" .) }}
{{- include "reroll.grant" (dict "root" . "suffix" "-settings-reader" "rules" "reroll.settingsRules" "namespace" $where "subjects" .Values.userRoles.settingsReaders) }}
{{- end }}
