# An edit of GREETING restarts web. An edit of NOTES does not: its pods cannot see that key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web-config
data:
  GREETING: hello
  NOTES: none
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: busybox:1.37
          command: [sh, -c, 'trap exit TERM; echo "$GREETING" >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait']
          env:
            - name: GREETING
              valueFrom:
                configMapKeyRef: {name: web-config, key: GREETING}
