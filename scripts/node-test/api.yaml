apiVersion: v1
kind: Secret
metadata:
  name: api-token
stringData:
  TOKEN: first
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: api
          image: localhost/busybox:test
          command: [sh, -c, 'trap exit TERM; sleep 2147483647 & wait']
          envFrom:
            - secretRef: {name: api-token}
