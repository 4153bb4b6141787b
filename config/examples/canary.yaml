# Three users of one ConfigMap. Their pods crash unless WORKERS is a positive number.
# Under --halt-on-failure a bad value reaches one of them, and the other two keep their pods.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-config
data:
  WORKERS: "4"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  # Short, so that the failure shows soon.
  progressDeadlineSeconds: 20
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart, part-of: shop}
    spec:
      containers:
        - name: cart
          image: busybox:1.37
          command: [sh, -ec, 'test "$WORKERS" -gt 0; trap exit TERM; echo "$WORKERS" >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait']
          envFrom:
            - configMapRef: {name: shop-config}
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  # Short, so that the failure shows soon.
  progressDeadlineSeconds: 20
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout, part-of: shop}
    spec:
      containers:
        - name: checkout
          image: busybox:1.37
          command: [sh, -ec, 'test "$WORKERS" -gt 0; trap exit TERM; echo "$WORKERS" >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait']
          envFrom:
            - configMapRef: {name: shop-config}
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  # Short, so that the failure shows soon.
  progressDeadlineSeconds: 20
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search, part-of: shop}
    spec:
      containers:
        - name: search
          image: busybox:1.37
          command: [sh, -ec, 'test "$WORKERS" -gt 0; trap exit TERM; echo "$WORKERS" >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait']
          envFrom:
            - configMapRef: {name: shop-config}
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 1
