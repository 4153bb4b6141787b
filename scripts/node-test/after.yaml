apiVersion: v1
kind: Secret
metadata:
  name: db-password
stringData:
  PASSWORD: old
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: db
          image: localhost/busybox:test
          command: [sh, -c, 'trap exit TERM; sleep 2147483647 & wait']
          envFrom:
            - secretRef: {name: db-password}
          # With another password, the scenario decides when the pod gets ready.
          readinessProbe:
            exec: {command: [sh, -c, 'test "$PASSWORD" = old || test -e /tmp/ready']}
            periodSeconds: 1
            timeoutSeconds: 10
---
# Its name sorts first, so that alphabetical order alone cannot pass the scenario.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  annotations:
    reloader.stakater.com/auto: "true"
    reroll/after: statefulset/db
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
            - secretRef: {name: db-password}
