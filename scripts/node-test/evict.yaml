apiVersion: v1
kind: ConfigMap
metadata:
  name: store-config
data:
  MODE: old
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
  annotations:
    reloader.stakater.com/auto: "true"
    reroll/strategy: evict
spec:
  replicas: 3
  serviceName: store
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - name: store
          image: localhost/busybox:test
          # Slow to get ready, so that two evictions at once would show.
          command: [sh, -c, 'trap exit TERM; sleep 3; touch /tmp/ready; sleep 2147483647 & wait']
          envFrom:
            - configMapRef: {name: store-config}
          readinessProbe:
            exec: {command: [test, -e, /tmp/ready]}
            periodSeconds: 1
            timeoutSeconds: 10
---
# Allows no eviction until the scenario loosens it.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: store
spec:
  minAvailable: 3
  selector:
    matchLabels: {app: store}
