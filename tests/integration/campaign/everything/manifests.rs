//! The manifests of a round's sources and workloads, and the controller's settings.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::plan::{
    Bar, CUSTOM_SOURCE, FIRST_RELEASE, KEYS, Plan, ROLLOUT_TIMEOUT, Shape, Slot, Version, Workload,
};
use crate::campaign::objects::{self, SECRET_PREFIX, is_secret};
use crate::harness::{CONFIG_MAP, DEPLOYMENT, Kind, SECRET, STATEFUL_SET};

pub const DATABASE: Kind = Kind::new("example.com/v1", "Database", "databases");
pub const PROFILE: Kind = Kind::new("example.com/v1", "Profile", "profiles");

/// Holds the name of the workload, on itself and on its pods.
pub const WORKLOAD_LABEL: &str = "workload";
/// The annotation of a pod template that a deploy changes.
pub const RELEASE: &str = "release";
/// What the operator restarts a Database for.
pub const RESTART_REQUEST: &str = "example.com/restart";
pub const MARKER: &str = "reloader.stakater.com/last-reloaded-from";
/// Ends a window that is closed. An open one is in UTC too, and does not say so.
pub const CLOSED_WINDOW_ZONE: &str = " UTC";

impl Shape {
    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment => DEPLOYMENT,
            Self::StatefulSet => STATEFUL_SET,
            Self::Database => DATABASE,
        }
    }
}

pub fn name(workload: usize) -> String {
    format!("app-{workload}")
}

pub fn number_of(name: &str) -> Option<usize> {
    name.strip_prefix("app-")?.parse().ok()
}

pub fn source_kind(source: usize) -> Kind {
    match source {
        CUSTOM_SOURCE => PROFILE,
        _ if is_secret(source) => SECRET,
        _ => CONFIG_MAP,
    }
}

pub fn source_name(source: usize) -> String {
    match source {
        CUSTOM_SOURCE => "profile".into(),
        _ => objects::source_name(source),
    }
}

/// Every value has the prefix that the logs are searched for.
pub fn text_of(value: Version) -> String {
    format!("{SECRET_PREFIX}{value}")
}

/// Serves to create a source, and as a merge patch.
pub fn source(source: usize, values: &[(Slot, Version)]) -> Value {
    let kind = source_kind(source);
    let field = match kind {
        PROFILE => "spec",
        SECRET => "stringData",
        _ => "data",
    };
    let entry = |(slot, value): &(Slot, Version)| (KEYS[slot.key], text_of(*value));
    json!({
        "apiVersion": kind.api_version, "kind": kind.name,
        "metadata": {"name": source_name(source)},
        field: Value::from_iter(values.iter().map(entry)),
    })
}

pub fn workload(number: usize, plan: &Plan) -> Value {
    let workload = &plan.workloads[number];
    let labels = json!({WORKLOAD_LABEL: name(number)});
    let after = workload.after.map(|target| {
        let kind = plan.workloads[target].shape.kind().name.to_lowercase();
        format!("{kind}/{}", name(target))
    });
    let when = |applies: bool, value: &str| applies.then(|| value.to_owned());
    let annotations = [
        ("reloader.stakater.com/auto", when(true, "true")),
        ("reroll/after", after),
        ("reroll/strategy", when(workload.evicts, "evict")),
        ("reroll/on-failure", when(workload.undoes, "undo")),
        (
            "reroll/sources",
            when(workload.uses_custom_source, "profile/profile"),
        ),
    ];
    let annotations = annotations
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)));
    let mut template = json!({
        "metadata": {"labels": labels, "annotations": {RELEASE: FIRST_RELEASE.to_string()}},
        "spec": objects::pod_spec(&workload.references),
    });
    if workload.is_pinned {
        template["metadata"]["labels"]["reroll/pin"] = "all".into();
    }
    let kind = workload.shape.kind();
    json!({
        "apiVersion": kind.api_version, "kind": kind.name,
        "metadata": {
            "name": name(number), "labels": labels, "annotations": Value::from_iter(annotations),
        },
        "spec": {
            "replicas": workload.replicas, "selector": {"matchLabels": labels}, "template": template,
            // A revision that is deleted and made again may rightly have other content.
            "revisionHistoryLimit": 100,
        },
    })
}

pub fn deploy(release: Version) -> Value {
    json!({"spec": {"template": {"metadata": {"annotations": {RELEASE: release.to_string()}}}}})
}

/// What a tool does that replaces the pod template with the one in Git.
pub fn reset(workload: &Workload) -> Value {
    json!({"spec": {"template": {
        "metadata": {"annotations": {MARKER: null}},
        "spec": objects::pod_spec(&workload.references),
    }}})
}

/// A window is hours away from opening or closing, so that no clock's error matters.
pub fn bar(bar: Bar, is_closed: bool) -> Value {
    let in_hours = |hours| (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%H:%M");
    let annotations = match (bar, is_closed) {
        (Bar::Hold, _) => json!({"reroll/hold": is_closed.then_some("true")}),
        (Bar::Window, true) => {
            json!({"reroll/window": format!("{}-{}{CLOSED_WINDOW_ZONE}", in_hours(6), in_hours(18))})
        }
        (Bar::Window, false) => {
            json!({"reroll/window": format!("{}-{}", in_hours(-6), in_hours(6))})
        }
    };
    json!({"metadata": {"annotations": annotations}})
}

pub fn settings(plan: &Plan) -> Vec<(&'static str, String)> {
    let settings = &plan.settings;
    let mut variables = vec![
        ("REROLL_HALT_ON_FAILURE", settings.halts.to_string()),
        ("REROLL_MAX_CONCURRENT_ROLLOUTS", settings.cap.to_string()),
        ("REROLL_ROLLOUT_TIMEOUT", format!("{ROLLOUT_TIMEOUT:?}")),
        ("REROLL_DEBOUNCE", settings.debounce.into()),
        ("REROLL_RELOAD_STRATEGY", settings.strategy.into()),
        // A round crowds a month's edits into half a minute.
        ("REROLL_FLAP_GUARD", "false".into()),
        // Each watch costs the API server something, and no round has these kinds.
        ("REROLL_IGNORED_WORKLOAD_TYPES", "jobs,cronjobs".into()),
    ];
    variables.extend(settings.bakes.then(|| ("REROLL_BAKE", "1s".into())));
    variables.extend(settings.pins.then(|| ("REROLL_PINNING", "all".into())));
    if plan.workloads.iter().any(|it| it.shape == Shape::Database) {
        let kinds = json!([{
            "group": DATABASE.group(), "kind": DATABASE.name,
            "podLabels": {"database": "{name}"},
            "restartAnnotation": {"target": "object", "key": RESTART_REQUEST},
        }]);
        variables.push(("REROLL_CUSTOM_WORKLOADS", kinds.to_string()));
    }
    if plan.workloads.iter().any(|it| it.uses_custom_source) {
        let kinds = json!([{"group": PROFILE.group(), "kind": PROFILE.name, "content": ["/spec"]}]);
        variables.push(("REROLL_CUSTOM_SOURCES", kinds.to_string()));
    }
    variables
}
