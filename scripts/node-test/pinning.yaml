# NAME stands for each workload. With a bad MODE it gets ready, and crashes a few seconds later.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
  annotations:
    reloader.stakater.com/auto: "true"
    reroll/bake: 12s
    reroll/on-failure: undo
spec:
  selector:
    matchLabels: {app: NAME}
  template:
    metadata:
      labels: {app: NAME, reroll/pin: configmaps}
    spec:
      containers:
        - name: app
          image: localhost/busybox:test
          command: [sh, -c, 'trap exit TERM; if [ "$MODE" = bad ]; then sleep 5; exit 1; fi; sleep 2147483647 & wait']
          envFrom:
            - configMapRef: {name: shared}
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - name: config
          configMap: {name: shared}
