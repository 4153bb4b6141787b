{{- include "reroll.validate" . }}
{{- $r := .Values.reloader }}
{{- $d := $r.deployment }}
{{- $ha := (include "reroll.settings" . | fromJson).enableHa }}
{{- $checksums := dict "checksum/config" (include "reroll.configFile" . | sha256sum) }}
{{- with include "reroll.secretVariables" . | fromJson }}
  {{- $_ := set $checksums "checksum/secret" (toJson . | sha256sum) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "reroll.metadata" (dict "root" . "from" $d) }}
spec:
  replicas: {{ int $d.replicas }}
  revisionHistoryLimit: {{ int $d.revisionHistoryLimit }}
  {{- if not $ha }}
  # With no Lease to fence it, the old pod is told to stop before the new one starts. The gap loses nothing.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  {{- end }}
  selector:
    matchLabels:
      {{- include "reroll.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "reroll.labels" (list . $d.labels) | nindent 8 }}
      annotations:
        {{- include "reroll.stringMap" (list . ($d.pod).annotations $checksums) | nindent 8 }}
    spec:
      serviceAccountName: {{ include "reroll.serviceAccountName" . | quote }}
      enableServiceLinks: false
      {{- range $field := list "automountServiceAccountToken" "hostUsers" }}
      {{- if kindIs "bool" (get $d $field) }}
      {{ $field }}: {{ get $d $field }}
      {{- end }}
      {{- end }}
      {{- range $field := list "securityContext" "affinity" "nodeSelector" "tolerations" "topologySpreadConstraints" "priorityClassName" "runtimeClassName" "schedulerName" "dnsConfig" }}
      {{- with get $d $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and $ha (not $d.affinity) }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/instance: {{ quote .Release.Name }}
      {{- end }}
      {{- with include "reroll.imagePullSecrets" . | trim }}
      imagePullSecrets:
        {{- nindent 8 . }}
      {{- end }}
      containers:
        - name: {{ include "reroll.fullname" . | replace "." "-" | quote }}
          image: {{ include "reroll.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "reroll.args" . | nindent 12 }}
          env:
            {{- include "reroll.env" . | trim | nindent 12 }}
          ports:
            - name: http
              containerPort: 9090
          {{- range $probe, $path := dict "livenessProbe" "/live" "readinessProbe" "/readyz" }}
          {{ $probe }}:
            {{- merge (dict "httpGet" (dict "path" $path "port" "http")) (get $d $probe | default dict) | toYaml | nindent 12 }}
          {{- end }}
          securityContext:
            {{- include "reroll.containerSecurityContext" . | nindent 12 }}
          {{- with $d.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          # A refused setting then shows in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: reroll-config
              mountPath: /etc/reroll
              readOnly: true
            {{- if $r.readOnlyRootFileSystem }}
            - name: tmp-volume
              mountPath: /tmp/
            {{- end }}
            {{- with $d.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: reroll-config
          configMap:
            name: {{ print (include "reroll.fullname" .) "-config" | quote }}
        {{- if $r.readOnlyRootFileSystem }}
        - name: tmp-volume
          emptyDir: {}
        {{- end }}
        {{- with $d.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
