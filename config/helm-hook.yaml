# A template for your own chart. It fails the upgrade if a user of the ConfigMap does not come up on its new
# content, so that `helm upgrade --rollback-on-failure` takes that content back. docs/pipelines.md explains it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-reroll-wait
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-reroll-wait
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  # From reroll's chart, with userRoles.enabled.
  name: reroll-reroll-ci
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-reroll-wait
    namespace: {{ .Release.Namespace }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-reroll-wait
  annotations:
    helm.sh/hook: post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ .Release.Name }}-reroll-wait
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: wait
          image: registry.example.com/platform/reroll:0.1.0
          # Name the chart's sources. Keep the timeout below Helm's, and below each progressDeadlineSeconds.
          args: [wait, configmap/shop-config, --timeout=4m]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
