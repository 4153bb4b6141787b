# The keys are those of Reloader's chart, so a values file written for it works here once `image`
# is set anew. Keys that only this chart has are marked (reroll).

image:
  # Required: where you pushed the image, such as registry.example.com/platform/reroll.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., used in place of the tag.
  digest: ""
  # The path under global.imageRegistry. Read only when that is set.
  name: ""
  pullPolicy: IfNotPresent

global:
  # When set, the image is <imageRegistry>/<image.name, or else image.repository>.
  imageRegistry: ""
  # Names, or maps with a `name`.
  imagePullSecrets: []

# Objects are named <release>-<nameOverride, or else reroll>, or fullnameOverride.
nameOverride: ""
fullnameOverride: ""
# Replaces the release's namespace on every object.
namespace: ""

# (reroll) The controller's config file; config/reroll.yaml lists every setting. A change here
# restarts the controller, and the rights that the chart grants follow it. URLs are moved to a Secret.
config: {}
#  debounce: 5s
#  minInterval: 1m
#  window: Mon-Fri 22:00-05:00 Europe/Berlin
#  maxConcurrentRollouts: 10
#  haltOnFailure: true
#  rolloutTimeout: 10m
#  bake: 2m
#  pinning: configmaps
#  onFailure: undo
#  dryRun: true
#  # Presets, from files/operators.yaml.
#  operators: [cloudnativepg, strimzi]
#  # An entry replaces a preset's of the same group and kind. Give `plural` where it is irregular.
#  customWorkloads:
#    - {group: example.com, kind: App, podTemplate: /spec/template, readyCondition: Ready}
#    - group: example.com
#      kind: Database
#      podLabels: {example.com/database: "{name}"}
#      restartAnnotation: {target: object, key: example.com/restart, value: "{time}"}
#      ownerKinds: [Shard.example.com]
#  # A cluster-scoped kind needs a ClusterRole of your own if the chart grants only Roles.
#  customSources:
#    - {group: opentelemetry.io, kind: Instrumentation, content: [/spec]}

# (reroll) An admission policy that lets the controller change only its own fields in a workload.
guard:
  # auto: where the cluster has ValidatingAdmissionPolicies, unless the chart grants only Roles
  # and pinning is off.
  enabled: auto

# (reroll) A Job that tries the new image and settings before an upgrade changes anything.
settingsCheck:
  # auto: in `helm upgrade`. true: in `helm template` too, which Argo CD runs as a PreSync hook.
  enabled: auto

# (reroll) The roles <name>-viewer and <name>-ci, for whoever runs reroll's commands. You bind them.
userRoles:
  enabled: false
  # Who may read the controller's published settings, which hold no URL or credential.
  settingsReaders:
    - {kind: Group, name: "system:serviceaccounts"}

# (reroll) Alert rules, as a PrometheusRule. Needs the Prometheus Operator and one of the monitors below.
prometheusRule:
  enabled: false
  namespace: ""
  labels: {}
  annotations: {}
  # RerollStaleTooLong fires after this. Keep it above the longest gap between restart windows.
  staleAfterHours: 168

# (reroll) A dashboard, as a ConfigMap for Grafana's sidecar to find.
grafanaDashboard:
  enabled: false
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

reloader:
  # ---- Scope ----

  # True grants a ClusterRole. False grants Roles only: in the release's namespace and in `namespaces`.
  watchGlobally: true
  # A list, or names between commas. Needs watchGlobally: false.
  namespaces: []
  # Names between commas. Only with watchGlobally.
  ignoreNamespaces: ""
  # A label selector for namespaces. Only with watchGlobally.
  namespaceSelector: ""
  # A label selector for ConfigMaps and Secrets.
  resourceLabelSelector: ""

  # ---- Kinds. One that is off is neither watched nor granted. ----

  ignoreSecrets: false
  ignoreConfigMaps: false
  ignoreJobs: false
  ignoreCronJobs: false
  isArgoRollouts: false
  # DeploymentConfigs.
  isOpenshift: false
  # Rotation by the Secrets Store CSI driver.
  enableCSIIntegration: false

  # ---- Restarts ----

  # default (which is annotations), annotations, env-vars, rollout-restart, evict or notify.
  reloadStrategy: default
  # Treat every workload but Jobs and CronJobs as opted in.
  autoReloadAll: false
  reloadOnCreate: false
  reloadOnDelete: false
  # Changes nothing: reroll always catches up.
  syncAfterRestart: false
  # Restart nothing, and post each change to this URL. It is kept in a Secret.
  webhookUrl: ""
  # Other names for the annotations: auto, configmap, configmap_auto, configmap_exclude, the same
  # three for secret and secretproviderclass, search, match, ignore, pausePeriod, pauseTime.
  custom_annotations: {}

  # ---- The controller ----

  # Elect a leader. Required for more than one replica.
  enableHA: false
  # trace, debug, info, warn or error. Empty means info.
  logLevel: ""
  # text or json. Empty means text.
  logFormat: ""
  # One more counter for each namespace with a restart.
  enableMetricsByNamespace: false
  # Mounts a writable /tmp, which reroll itself does not need. The root is read-only by default.
  readOnlyRootFileSystem: false
  # Added to every selector and to what it selects. Cannot change after the install.
  matchLabels: {}

  rbac:
    enabled: true
    labels: {}
    # (reroll) Grant what `reroll/strategy: evict` needs. reloadStrategy: evict grants it too.
    evict: false

  serviceAccount:
    create: true
    # Empty means the objects' name, or `default` when none is created.
    name: ""
    labels: {}
    annotations: {}
    # automountServiceAccountToken: true

  # Label and annotation maps are rendered as templates.
  deployment:
    replicas: 1
    revisionHistoryLimit: 2
    labels: {}
    annotations: {}
    pod:
      annotations: {}

    # docs/install.md gives the measurement. There is no memory limit, because the need grows with the cluster.
    resources:
      requests:
        cpu: 10m
        memory: 32Mi

    # The image runs as 65532. No user is named here, so that OpenShift can assign its own.
    # Either context can be `false`, which drops its defaults.
    securityContext:
      runAsNonRoot: true
      seccompProfile:
        type: RuntimeDefault
    containerSecurityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]

    env:
      # VARIABLE: value
      open: {}
      # VARIABLE: value, kept in a Secret that the chart creates.
      secret: {}
      #  ALERT_ON_RELOAD: "true"
      #  ALERT_SINK: slack
      #  ALERT_WEBHOOK_URL: https://hooks.example.com/...
      # secret-name: {VARIABLE: key}, read from a Secret of yours.
      existing: {}
      # VARIABLE: the path of a field of the pod
      field: {}

    livenessProbe:
      initialDelaySeconds: 10
      periodSeconds: 10
      timeoutSeconds: 5
      successThreshold: 1
      failureThreshold: 5
    # Ready means that every list is complete. A standby is ready too.
    readinessProbe:
      initialDelaySeconds: 0
      periodSeconds: 10
      timeoutSeconds: 5
      successThreshold: 1
      failureThreshold: 5

    # Copied to the pod. With enableHA and no affinity, replicas prefer different nodes.
    affinity: {}
    nodeSelector: {}
    tolerations: []
    topologySpreadConstraints: []
    priorityClassName: ""
    runtimeClassName: ""
    schedulerName: ""
    dnsConfig: {}
    volumes: []
    volumeMounts: []
    # hostUsers: false
    # automountServiceAccountToken: true

  # Any key here creates a Service: port (9090), labels, annotations, ipFamilyPolicy, ipFamilies.
  service: {}

  # Both monitors also take namespace, interval, timeout, scheme and tlsConfig.
  # Their namespace, labels, annotations and metricRelabelings are rendered as templates.
  # This one takes bearerTokenSecret too.
  podMonitor:
    enabled: false
    labels: {}
    annotations: {}
    honorLabels: true
    relabelings: []
    metricRelabelings: []
    podTargetLabels: []
  # Takes bearerTokenFile too. Brings a Service with it, and is left out where the cluster lacks its API.
  serviceMonitor:
    enabled: false
    labels: {}
    annotations: {}
    honorLabels: true
    relabelings: []
    metricRelabelings: []
    targetLabels: []

  # Takes maxUnavailable or else minAvailable. With neither, one pod may be unavailable.
  podDisruptionBudget:
    enabled: false

  netpol:
    enabled: false
    # Who may read the metrics. Empty means anyone.
    from: []
    # Where the API server and the alert receivers are. Empty means anywhere. DNS is always allowed.
    to: []
    # (reroll) The TCP ports allowed there.
    ports: [443, 6443]

  # Also takes recommenders, controlledValues and updatePolicy.minReplicas.
  # Left out where the cluster lacks its API.
  verticalPodAutoscaler:
    enabled: false
    controlledResources: []
    minAllowed: {}
    maxAllowed: {}
    updatePolicy:
      updateMode: Auto

# Accepted, with no effect: kubernetes.host, reloader.legacy.rbac, reloader.enablePProf,
# reloader.pprofAddr, reloader.deployment.gomaxprocsOverride and .gomemlimitOverride,
# global.consoleHost, .gatewayHost and .gatewayScheme, and `enterprise` while it is not enabled.
# From Reloader's older charts: reloader.deployment.image, reloader.volumes and .volumeMounts.
