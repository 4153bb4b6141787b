//! Every setting, declared once. The doc comments are also the text of `--help`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use super::codec::{self, ANNOTATION, Codec, DURATION, SWITCH, optional, parsed};
use super::declare::{Spec, settings};
use super::window::Window;
use super::{
    AlertMode, AlertSink, CanaryScope, CustomSource, CustomWorkload, Detect, KeyScope, LogFormat,
    LogLevel, OnFailure, Pinning, SecretUrl, Selector, Strategy,
};

/// The groups that decide what restarts when. The others hold paths, addresses and credentials.
pub(super) const PUBLISHED_GROUPS: [&str; 6] = [
    "Restarts",
    "Pacing",
    "Containing a bad config",
    "Scope",
    "Kinds",
    "Annotation names",
];

settings! {
    "Cluster" {
        /// The kubeconfig to use, in place of KUBECONFIG, ~/.kube/config or the pod's account
        kubeconfig: Option<PathBuf> = None => codec::PATH;
        /// The kubeconfig's context to use, in place of its current one
        context: Option<String> = None => optional("NAME");
        /// The controller's own namespace, which holds its key; unset, the kubeconfig's
        [reloader] pod_namespace: Option<String> = None => codec::NAMESPACE;
        /// The name of this replica in Events and in the Lease
        [reloader] pod_name: Option<String> = None => optional("NAME");
    }

    "Restarts" {
        /// How to restart a workload: annotations, env-vars, rollout-restart, evict or notify
        [reloader] reload_strategy: Strategy = Strategy::Annotations => parsed("STRATEGY");
        /// Which keys of a source count: referenced (those the pods can see) or all
        keys: KeyScope = KeyScope::Referenced => parsed("SCOPE");
        /// Treat every workload but Jobs and CronJobs as opted in, unless it opts out
        [reloader] auto_reload_all: bool = false => SWITCH;
        /// Restart when a source appears, even if the reference to it is not optional
        [reloader] reload_on_create: bool = false => SWITCH;
        /// Restart when a source is deleted
        [reloader] reload_on_delete: bool = false => SWITCH;
        /// Changes nothing: catching up after downtime is always on
        [reloader] sync_after_restart: bool = false => SWITCH;
        /// Let Wave's extra-configmaps and extra-secrets name sources in other namespaces
        allow_cross_namespace: bool = false => SWITCH;
        /// Write nothing to the cluster, and log what would happen
        dry_run: bool = false => SWITCH;
    }

    "Pacing" {
        /// Restart once a workload's sources have been quiet this long
        debounce: Duration = Duration::from_secs(2) => DURATION;
        /// The least time between two restarts of a workload
        min_interval: Duration = Duration::ZERO => DURATION;
        /// Restart only at these times, such as "Mon-Fri 22:00-05:00 Europe/Berlin"
        window: Option<Window> = None => optional("WINDOW");
        /// Space out the restarts of a workload that restarts again and again
        flap_guard: bool = true => SWITCH;
        /// How long a change to a source that is a Helm or Argo CD hook waits for the deploy after it
        hook_wait: Duration = Duration::from_secs(300) => DURATION;
        /// How many rollouts may be in flight at once; 0 sets no limit
        max_concurrent_rollouts: usize = 0 => codec::COUNT;
        /// Restart one user of a changed source first, and the others only if it succeeds
        halt_on_failure: bool = false => SWITCH;
        /// A rollout that takes longer than this has failed
        rollout_timeout: Duration = Duration::from_secs(600) => DURATION;
    }

    "Containing a bad config" {
        /// A rollout succeeds only once its pods have stayed ready this long, without a crash
        bake: Duration = Duration::ZERO => DURATION;
        /// What the label reroll/pin may pin: none, configmaps or all
        pinning: Pinning = Pinning::None => parsed("SOURCES");
        /// When the restart of a pinned workload fails: stay or undo
        on_failure: OnFailure = OnFailure::Stay => parsed("ACTION");
        /// Whether copies of a source share a canary: namespace (no) or cluster (yes)
        canary_scope: CanaryScope = CanaryScope::Namespace => parsed("SCOPE");
    }

    "Scope" {
        /// Watch only these namespaces; none means all
        [reloader] namespaces: Vec<String> = Vec::new() => codec::NAMESPACES;
        /// When watching all namespaces, leave these out
        [reloader] namespaces_to_ignore: Vec<String> = Vec::new() => codec::NAMESPACES;
        /// When watching all namespaces, keep only those with these labels
        [reloader] namespace_selector: Option<Selector> = None => codec::SELECTOR;
        /// Watch only the sources with these labels
        [reloader] resource_label_selector: Option<Selector> = None => codec::SELECTOR;
    }

    "Kinds" {
        /// Kinds of source to leave alone: configmaps, secrets
        [reloader] resources_to_ignore: Vec<String> = Vec::new() => codec::SOURCE_KINDS;
        /// Kinds of workload to leave alone, such as jobs, cronjobs
        [reloader] ignored_workload_types: Vec<String> = Vec::new() => codec::WORKLOAD_KINDS;
        /// Restart Argo Rollouts
        [reloader] is_argo_rollouts: bool = false => SWITCH;
        /// Restart OpenShift DeploymentConfigs: true, false, or auto to ask the cluster
        [reloader] is_openshift: Detect = Detect::Auto => parsed("WHEN");
        /// Restart when the Secrets Store CSI driver rotates a secret
        [reloader] enable_csi_integration: bool = false => SWITCH;
        /// Restart what these operators own: cloudnativepg, eck, knative, kruise,
        /// leaderworkerset, prometheus, rabbitmq, strimzi
        operators: Vec<String> = Vec::new() => codec::OPERATORS;
        /// More kinds to restart: a list of group, kind, and either podTemplate or
        /// podLabels with restartAnnotation
        custom_workloads: Vec<CustomWorkload> = Vec::new() => codec::CUSTOM_WORKLOADS;
        /// More kinds for reroll/sources to name: a list of group, kind and content
        custom_sources: Vec<CustomSource> = Vec::new() => codec::CUSTOM_SOURCES;
    }

    "Logs and metrics" {
        /// trace, debug, info, warn or error
        [reloader] log_level: LogLevel = LogLevel::Info => parsed("LEVEL");
        /// text or json
        [reloader] log_format: LogFormat = LogFormat::Text => parsed("FORMAT");
        /// Where to serve /metrics, /live, /healthz and /readyz; 0 for nowhere
        [reloader] metrics_addr: Option<SocketAddr> = Some((Ipv4Addr::UNSPECIFIED, 9090).into()) => codec::ADDRESS;
        /// A second address for /live, /healthz and /readyz; 0 for none
        [reloader] health_addr: Option<SocketAddr> = None => codec::ADDRESS;
        /// Also count restarts for each namespace
        [reloader] metrics_count_by_namespace: bool = false => SWITCH;
    }

    "Alerts" {
        /// Send an alert for each restart and its outcome; needs the alert URL
        [reloader] alert_on_reload: bool = false => SWITCH;
        /// Where to post alerts
        [reloader] alert_webhook_url: Option<SecretUrl> = None => codec::URL;
        /// The alerts' format: raw, slack, teams or gchat
        [reloader] alert_sink: AlertSink = AlertSink::Raw => parsed("SINK");
        /// Send raw alerts as JSON, not as a line of text
        [reloader] alert_structured: bool = false => SWITCH;
        /// Which alerts to send: each (restart and outcome), summary (start and end of a change) or failures
        alert_mode: AlertMode = AlertMode::Each => parsed("MODE");
        /// Text to add to each alert, such as the cluster's name
        [reloader] alert_additional_info: String = String::new() => parsed("TEXT");
        /// An HTTP proxy for alerts and for posts to the webhook
        [reloader] alert_proxy: Option<SecretUrl> = None => codec::URL;
        /// Restart nothing, and post each change of a source to this URL
        [reloader] webhook_url: Option<SecretUrl> = None => codec::URL;
    }

    "High availability" {
        /// Elect a leader among the replicas; only the leader writes
        [reloader] enable_ha: bool = false => SWITCH;
        /// The name of the Lease
        [reloader] leader_election_id: String = "reroll-leader".into() => codec::OBJECT_NAME;
        /// The namespace of the Lease; unset, the controller's own
        [reloader] leader_election_namespace: Option<String> = None => codec::NAMESPACE;
        /// How long a standby waits for a silent leader
        [reloader] leader_election_lease_duration: Duration = Duration::from_secs(15) => DURATION;
        /// How long a leader that cannot renew goes on writing
        [reloader] leader_election_renew_deadline: Duration = Duration::from_secs(10) => DURATION;
        /// How often the Lease is renewed or looked at
        [reloader] leader_election_retry_period: Duration = Duration::from_secs(2) => DURATION;
        /// Give up the Lease at shutdown, so that a standby takes over at once
        [reloader] leader_election_release_on_cancel: bool = true => SWITCH;
    }

    "Annotation names" {
        /// Opts in to every referenced source
        [reloader] auto_annotation: String = "reloader.stakater.com/auto".into() => ANNOTATION;
        /// Opts in to referenced ConfigMaps
        [reloader] configmap_auto_annotation: String = "configmap.reloader.stakater.com/auto".into() => ANNOTATION;
        /// Opts in to referenced Secrets
        [reloader] secret_auto_annotation: String = "secret.reloader.stakater.com/auto".into() => ANNOTATION;
        /// Opts in to referenced SecretProviderClasses
        [reloader] secretproviderclass_auto_annotation: String = "secretproviderclass.reloader.stakater.com/auto".into() => ANNOTATION;
        /// Lists ConfigMaps by name or pattern
        [reloader] configmap_annotation: String = "configmap.reloader.stakater.com/reload".into() => ANNOTATION;
        /// Lists Secrets by name or pattern
        [reloader] secret_annotation: String = "secret.reloader.stakater.com/reload".into() => ANNOTATION;
        /// Lists SecretProviderClasses by name or pattern
        [reloader] secretproviderclass_annotation: String = "secretproviderclass.reloader.stakater.com/reload".into() => ANNOTATION;
        /// Lists ConfigMaps that never count
        [reloader] configmap_exclude_annotation: String = "configmaps.exclude.reloader.stakater.com/reload".into() => ANNOTATION;
        /// Lists Secrets that never count
        [reloader] secret_exclude_annotation: String = "secrets.exclude.reloader.stakater.com/reload".into() => ANNOTATION;
        /// Lists SecretProviderClasses that never count
        [reloader] secretproviderclass_exclude_annotation: String = "secretproviderclasses.exclude.reloader.stakater.com/reload".into() => ANNOTATION;
        /// Opts in to the referenced sources that carry the match annotation
        [reloader] auto_search_annotation: String = "reloader.stakater.com/search".into() => ANNOTATION;
        /// On a source: counts for workloads that search
        [reloader] search_match_annotation: String = "reloader.stakater.com/match".into() => ANNOTATION;
        /// On a source: never counts
        [reloader] ignore_annotation: String = "reloader.stakater.com/ignore".into() => ANNOTATION;
        /// How long a Deployment is paused after a change
        [reloader] pause_deployment_annotation: String = "deployment.reloader.stakater.com/pause-period".into() => ANNOTATION;
        /// Where the start of that pause is written
        [reloader] pause_deployment_time_annotation: String = "deployment.reloader.stakater.com/paused-at".into() => ANNOTATION;
    }
}
