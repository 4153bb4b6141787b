# Opted in, but it uses none of the other examples' sources, so their edits leave it alone.
apiVersion: v1
kind: ConfigMap
metadata:
  name: unrelated-config
data:
  COLOUR: green
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unrelated
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  selector:
    matchLabels: {app: unrelated}
  template:
    metadata:
      labels: {app: unrelated}
    spec:
      containers:
        - name: unrelated
          image: busybox:1.37
          command: [sh, -c, 'trap exit TERM; sleep 2147483647 & wait']
          envFrom:
            - configMapRef: {name: unrelated-config}
