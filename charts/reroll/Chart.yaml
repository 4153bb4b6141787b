apiVersion: v2
name: reroll
description: Restarts workloads when the ConfigMaps and Secrets they use change
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [configmap, secret, reload, restart, reloader]
