{{- /*
Has the new image read the new settings before an upgrade changes anything. An init container would come too
late: without a Lease the old pod must stop first, and its ConfigMap and rights would be replaced already.

Outside an upgrade it is rendered only on request. `helm template | kubectl apply` would run it beside the
change, and Argo CD would run it before a first sync too, when a pull secret may not be there yet.
*/ -}}
{{- $wanted := toString (.Values.settingsCheck).enabled }}
{{- if or (eq $wanted "true") (and (ne $wanted "false") .Release.IsUpgrade) }}
{{- $r := .Values.reloader }}
{{- $d := $r.deployment }}
{{- $name := printf "%s-check" (include "reroll.fullname" . | trunc 57 | trimSuffix "-" | trimSuffix ".") }}
{{- $secretVariables := include "reroll.secretVariables" . | fromJson }}

{{- with $secretVariables }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
---
apiVersion: v1
kind: Secret
{{ include "reroll.metadata" (dict "root" $ "name" $name "from" (dict "annotations" $hook)) }}
type: Opaque
data:
  {{- range $variable, $value := . }}
  {{ quote $variable }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}

{{- $env := include "reroll.env" . | fromYamlArray }}
{{- range $env }}
  {{- with (.valueFrom).secretKeyRef }}
    {{- if and (eq .name (include "reroll.fullname" $)) (hasKey $secretVariables .key) }}
      {{- $_ := set . "name" $name }}
    {{- else }}
      {{- /* A Secret of the user's may come with this very upgrade. */}}
      {{- $_ := set . "optional" true }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* The controller's account may be what admits the pod or pulls its image, but this upgrade may be the one to create it. */}}
{{- $account := include "reroll.serviceAccountName" . }}
{{- if and $r.serviceAccount.create (not (lookup "v1" "ServiceAccount" (include "reroll.namespace" .) $account)) }}
  {{- $account = "default" }}
{{- end }}

{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" "helm.sh/hook-output-log-policy" "hook-failed" }}
---
apiVersion: batch/v1
kind: Job
{{ include "reroll.metadata" (dict "root" . "name" $name "from" (dict "labels" $d.labels "annotations" $hook)) }}
spec:
  backoffLimit: 0
  # Within Helm's default timeout, so that an image which cannot be pulled leaves no pod behind.
  activeDeadlineSeconds: 240
  # Helm does not remove a failed hook, even at an uninstall.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      # No selector of the controller's pods may match this one, and a mesh's sidecar would keep it from ending.
      labels:
        {{- include "reroll.stringMap" (list . $d.labels (dict "app" $name "sidecar.istio.io/inject" "false")) | nindent 8 }}
      annotations:
        linkerd.io/inject: disabled
        reroll/config: {{ include "reroll.configFile" . | quote }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ quote $account }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- if kindIs "bool" $d.hostUsers }}
      hostUsers: {{ $d.hostUsers }}
      {{- end }}
      {{- range $field := list "securityContext" "nodeSelector" "tolerations" "priorityClassName" "runtimeClassName" "schedulerName" }}
      {{- with get $d $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with ($d.affinity).nodeAffinity }}
      affinity: {{ dict "nodeAffinity" . | toJson }}
      {{- end }}
      {{- with include "reroll.imagePullSecrets" . | trim }}
      imagePullSecrets:
        {{- nindent 8 . }}
      {{- end }}
      containers:
        - name: check
          image: {{ include "reroll.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --check-settings
            {{- include "reroll.args" . | nindent 12 }}
          env:
            {{- toYaml $env | nindent 12 }}
          securityContext:
            {{- include "reroll.containerSecurityContext" . | nindent 12 }}
          {{- with omit ($d.resources | default dict) "claims" }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: reroll-config
              mountPath: /etc/reroll
              readOnly: true
      volumes:
        - name: reroll-config
          downwardAPI:
            items:
              - path: config.yaml
                fieldRef:
                  fieldPath: metadata.annotations['reroll/config']
{{- end }}
