# An edit of the Secret deletes the Job and creates it anew, so that it runs again.
apiVersion: v1
kind: Secret
metadata:
  name: db-credentials
stringData:
  DB_USER: app
  DB_PASSWORD: example-only
---
apiVersion: batch/v1
kind: Job
metadata:
  name: grant-access
  annotations:
    secret.reloader.stakater.com/auto: "true"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: grant-access
          image: busybox:1.37
          command: [sh, -c, 'echo "granting access to $DB_USER"']
          envFrom:
            - secretRef: {name: db-credentials}
