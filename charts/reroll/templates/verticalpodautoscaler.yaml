{{- $vpa := .Values.reloader.verticalPodAutoscaler }}
{{- if and $vpa.enabled (.Capabilities.APIVersions.Has "autoscaling.k8s.io/v1") }}
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
{{ include "reroll.metadata" (dict "root" .) }}
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "reroll.fullname" . | quote }}
  {{- with $vpa.recommenders }}
  recommenders: {{ toJson . }}
  {{- end }}
  {{- with $vpa.updatePolicy }}
  updatePolicy: {{ toJson . }}
  {{- end }}
  resourcePolicy:
    containerPolicies:
      - containerName: {{ include "reroll.fullname" . | replace "." "-" | quote }}
        {{- range $field, $value := pick $vpa "controlledResources" "controlledValues" "minAllowed" "maxAllowed" }}
        {{- if $value }}
        {{ $field }}: {{ toJson $value }}
        {{- end }}
        {{- end }}
{{- end }}
