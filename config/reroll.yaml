# Every setting of reroll, at its default. Pass a file like this with --config or REROLL_CONFIG.
# maxConcurrentRollouts is also REROLL_MAX_CONCURRENT_ROLLOUTS and --max-concurrent-rollouts,
# and so for all of them. A flag overrides a variable, and a variable overrides this file.

# ---- Cluster ----

# The kubeconfig to use, in place of KUBECONFIG, ~/.kube/config or the pod's account
kubeconfig: null

# The kubeconfig's context to use, in place of its current one
context: null

# The controller's own namespace, which holds its key; unset, the kubeconfig's
podNamespace: null

# The name of this replica in Events and in the Lease
podName: null

# ---- Restarts ----

# How to restart a workload: annotations, env-vars, rollout-restart, evict or notify
reloadStrategy: annotations

# Which keys of a source count: referenced (those the pods can see) or all
keys: referenced

# Treat every workload but Jobs and CronJobs as opted in, unless it opts out
autoReloadAll: false

# Restart when a source appears, even if the reference to it is not optional
reloadOnCreate: false

# Restart when a source is deleted
reloadOnDelete: false

# Changes nothing: catching up after downtime is always on
syncAfterRestart: false

# Let Wave's extra-configmaps and extra-secrets name sources in other namespaces
allowCrossNamespace: false

# Write nothing to the cluster, and log what would happen
dryRun: false

# ---- Pacing ----

# Restart once a workload's sources have been quiet this long
debounce: 2s

# The least time between two restarts of a workload
minInterval: 0s

# Restart only at these times, such as "Mon-Fri 22:00-05:00 Europe/Berlin"
window: null

# Space out the restarts of a workload that restarts again and again
flapGuard: true

# How long a change to a source that is a Helm or Argo CD hook waits for the deploy after it
hookWait: 5m

# How many rollouts may be in flight at once; 0 sets no limit
maxConcurrentRollouts: 0

# Restart one user of a changed source first, and the others only if it succeeds
haltOnFailure: false

# A rollout that takes longer than this has failed
rolloutTimeout: 10m

# ---- Containing a bad config ----

# A rollout succeeds only once its pods have stayed ready this long, without a crash
bake: 0s

# What the label reroll/pin may pin: none, configmaps or all
pinning: none

# When the restart of a pinned workload fails: stay or undo
onFailure: stay

# Whether copies of a source share a canary: namespace (no) or cluster (yes)
canaryScope: namespace

# ---- Scope ----

# Watch only these namespaces; none means all
namespaces: []

# When watching all namespaces, leave these out
namespacesToIgnore: []

# When watching all namespaces, keep only those with these labels
namespaceSelector: null

# Watch only the sources with these labels
resourceLabelSelector: null

# ---- Kinds ----

# Kinds of source to leave alone: configmaps, secrets
resourcesToIgnore: []

# Kinds of workload to leave alone, such as jobs, cronjobs
ignoredWorkloadTypes: []

# Restart Argo Rollouts
isArgoRollouts: false

# Restart OpenShift DeploymentConfigs: true, false, or auto to ask the cluster
isOpenshift: auto

# Restart when the Secrets Store CSI driver rotates a secret
enableCsiIntegration: false

# Restart what these operators own: cloudnativepg, eck, knative, kruise,
# leaderworkerset, prometheus, rabbitmq, strimzi
operators: []

# More kinds to restart: a list of group, kind, and either podTemplate or
# podLabels with restartAnnotation
customWorkloads: []

# More kinds for reroll/sources to name: a list of group, kind and content
customSources: []

# ---- Logs and metrics ----

# trace, debug, info, warn or error
logLevel: info

# text or json
logFormat: text

# Where to serve /metrics, /live, /healthz and /readyz; 0 for nowhere
metricsAddr: ":9090"

# A second address for /live, /healthz and /readyz; 0 for none
healthAddr: "0"

# Also count restarts for each namespace
metricsCountByNamespace: false

# ---- Alerts ----

# Send an alert for each restart and its outcome; needs the alert URL
alertOnReload: false

# Where to post alerts
alertWebhookUrl: null

# The alerts' format: raw, slack, teams or gchat
alertSink: raw

# Send raw alerts as JSON, not as a line of text
alertStructured: false

# Which alerts to send: each (restart and outcome), summary (start and end of a change) or failures
alertMode: each

# Text to add to each alert, such as the cluster's name
alertAdditionalInfo: ""

# An HTTP proxy for alerts and for posts to the webhook
alertProxy: null

# Restart nothing, and post each change of a source to this URL
webhookUrl: null

# ---- High availability ----

# Elect a leader among the replicas; only the leader writes
enableHa: false

# The name of the Lease
leaderElectionId: reroll-leader

# The namespace of the Lease; unset, the controller's own
leaderElectionNamespace: null

# How long a standby waits for a silent leader
leaderElectionLeaseDuration: 15s

# How long a leader that cannot renew goes on writing
leaderElectionRenewDeadline: 10s

# How often the Lease is renewed or looked at
leaderElectionRetryPeriod: 2s

# Give up the Lease at shutdown, so that a standby takes over at once
leaderElectionReleaseOnCancel: true

# ---- Annotation names ----

# Opts in to every referenced source
autoAnnotation: reloader.stakater.com/auto

# Opts in to referenced ConfigMaps
configmapAutoAnnotation: configmap.reloader.stakater.com/auto

# Opts in to referenced Secrets
secretAutoAnnotation: secret.reloader.stakater.com/auto

# Opts in to referenced SecretProviderClasses
secretproviderclassAutoAnnotation: secretproviderclass.reloader.stakater.com/auto

# Lists ConfigMaps by name or pattern
configmapAnnotation: configmap.reloader.stakater.com/reload

# Lists Secrets by name or pattern
secretAnnotation: secret.reloader.stakater.com/reload

# Lists SecretProviderClasses by name or pattern
secretproviderclassAnnotation: secretproviderclass.reloader.stakater.com/reload

# Lists ConfigMaps that never count
configmapExcludeAnnotation: configmaps.exclude.reloader.stakater.com/reload

# Lists Secrets that never count
secretExcludeAnnotation: secrets.exclude.reloader.stakater.com/reload

# Lists SecretProviderClasses that never count
secretproviderclassExcludeAnnotation: secretproviderclasses.exclude.reloader.stakater.com/reload

# Opts in to the referenced sources that carry the match annotation
autoSearchAnnotation: reloader.stakater.com/search

# On a source: counts for workloads that search
searchMatchAnnotation: reloader.stakater.com/match

# On a source: never counts
ignoreAnnotation: reloader.stakater.com/ignore

# How long a Deployment is paused after a change
pauseDeploymentAnnotation: deployment.reloader.stakater.com/pause-period

# Where the start of that pause is written
pauseDeploymentTimeAnnotation: deployment.reloader.stakater.com/paused-at
