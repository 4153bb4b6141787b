nameOverride: reloader
global:
  imagePullSecrets: [plain, {name: mapped}]
config:
  minInterval: 90s
  maxConcurrentRollouts: 1000000
  window: Mon-Fri 22:00-05:00 Europe/Berlin
  alertProxy: http://127.0.0.1:1/proxy-credential
prometheusRule: {enabled: true, labels: {release: prometheus}}
userRoles: {enabled: true, settingsReaders: [{kind: Group, name: developers}]}
grafanaDashboard: {enabled: true}
reloader:
  autoReloadAll: true
  reloadOnCreate: true
  reloadOnDelete: true
  syncAfterRestart: true
  isArgoRollouts: true
  isOpenshift: true
  enableCSIIntegration: true
  ignoreSecrets: true
  ignoreJobs: true
  ignoreCronJobs: true
  reloadStrategy: env-vars
  ignoreNamespaces: "kube-system, kube-public"
  namespaceSelector: "every-value in (a,b),!other"
  resourceLabelSelector: tier=web
  logFormat: json
  logLevel: debug
  enableHA: true
  enablePProf: true
  pprofAddr: ":6060"
  enableMetricsByNamespace: true
  readOnlyRootFileSystem: true
  matchLabels: {team: "{{ .Release.Name }}-team"}
  custom_annotations:
    auto: example.com/auto
    search: example.com/search
    match: example.com/match
    ignore: example.com/ignore
    pausePeriod: example.com/pausePeriod
    pauseTime: example.com/pauseTime
    configmap: example.com/configmap
    configmap_auto: example.com/configmap_auto
    configmap_exclude: example.com/configmap_exclude
    secret: example.com/secret
    secret_auto: example.com/secret_auto
    secret_exclude: example.com/secret_exclude
    secretproviderclass: example.com/secretproviderclass
    secretproviderclass_auto: example.com/secretproviderclass_auto
    secretproviderclass_exclude: example.com/secretproviderclass_exclude
  rbac: {labels: {audited: true}, evict: true}
  serviceAccount:
    labels: {team: platform}
    annotations: {example.com/role: "123456789012"}
    automountServiceAccountToken: false
  deployment:
    replicas: 2
    labels: {cost-centre: 1234567, app: must-not-break-the-selector}
    annotations: {example.com/note: "a: b # c"}
    pod: {annotations: {prometheus.io/scrape: true}}
    hostUsers: false
    automountServiceAccountToken: true
    nodeSelector: {kubernetes.io/os: linux}
    tolerations: [{key: infra, operator: Exists}]
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
    priorityClassName: system-cluster-critical
    runtimeClassName: sandboxed
    schedulerName: other
    dnsConfig: {options: [{name: ndots, value: "1"}]}
    volumes: [{name: extra, emptyDir: {}}]
    volumeMounts: [{name: extra, mountPath: /extra}]
    resources: {limits: {memory: 128Mi}}
    livenessProbe: {timeoutSeconds: 15}
    gomaxprocsOverride: "1"
    env:
      open: {REROLL_HALT_ON_FAILURE: true, SKIPPED: ""}
      secret: {ALERT_SINK: slack, REROLL_ALLOW_CROSS_NAMESPACE: "true"}
      field: {POD_NAME: metadata.name, NODE: spec.nodeName}
      existing: {alerting: {ALERT_ADDITIONAL_INFO: cluster}}
  service: {port: 80, labels: {scraped: "yes"}, ipFamilyPolicy: SingleStack, ipFamilies: [IPv4]}
  podMonitor: {enabled: true, interval: 10s, timeout: 5s, podTargetLabels: [team]}
  serviceMonitor:
    enabled: true
    labels: {release: prometheus}
    targetLabels: [team]
    relabelings: [{action: labeldrop, regex: pod}]
  podDisruptionBudget: {enabled: true, minAvailable: 1, maxUnavailable: 50%}
  netpol:
    enabled: true
    from: [{podSelector: {matchLabels: {app: prometheus}}}]
    to: [{ipBlock: {cidr: 192.0.2.0/24}}]
  verticalPodAutoscaler:
    enabled: true
    controlledResources: [memory]
    maxAllowed: {memory: 1Gi}
    updatePolicy: {minReplicas: 1}
