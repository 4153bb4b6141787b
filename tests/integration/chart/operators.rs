//! Presets and custom kinds under the chart's rights and guard. The CRDs keep any field, and no
//! operator runs: the tests look at what reroll's account can write.

use std::collections::BTreeMap;

use super::release::Release;
use super::rendering::render;
use super::rights::{assert_never_refused, scoped};
use super::{items, text};
use crate::harness::*;

const PRESETS: &str = include_str!("../../../charts/reroll/files/operators.yaml");
const REFUSED: &str = "may change only";

fn leak(text: String) -> &'static str {
    text.leak()
}

fn install_kind(ns: &Namespace, group: &str, name: &str, plural: &str) -> Kind {
    let version = leak(format!("{group}/v1"));
    let kind = Kind::new(version, leak(name.into()), leak(plural.into()));
    ns.cluster().install_crd(kind);
    kind
}

/// The merge patch that puts `value` at a JSON pointer.
fn nest(pointer: &str, value: Value) -> Value {
    let steps = pointer.rsplit('/').filter(|step| !step.is_empty());
    steps.fold(value, |inner, step| json!({step: inner}))
}

fn owned_by(object: Manifest, owner: &Object) -> Manifest {
    let it = owner.get();
    let reference = json!({
        "apiVersion": it["apiVersion"], "kind": it["kind"], "controller": true,
        "name": it["metadata"]["name"], "uid": it["metadata"]["uid"],
    });
    object.with(json!({"metadata": {"ownerReferences": [reference]}}))
}

/// An opted-in object of an entry's kind.
struct Subject {
    object: Object,
    /// For a kind that has no template.
    pod: Option<Object>,
    /// The map that a restart writes to, on the pod if `is_on_pod`, and its key there.
    map: String,
    key: String,
    is_on_pod: bool,
}

impl Subject {
    fn create(ns: &Namespace, entry: &Value) -> Self {
        let [group, name, plural] = ["group", "kind", "plural"].map(|it| text(&entry[it]));
        let kind = install_kind(ns, group, name, plural);
        let container = json!({"name": "app", "image": "app:1", "envFrom": [{"configMapRef": {"name": "app"}}]});
        let spec = json!({"containers": [container]});
        let object = manifest(kind, plural).auto();
        let object = object.spec(json!({"image": "app:1"}));
        if let Some(pointer) = entry["podTemplate"].as_str() {
            return Self {
                object: ns.create(object.with(nest(pointer, json!({"spec": spec})))),
                pod: None,
                map: format!("{pointer}/metadata/annotations"),
                key: MARKER.into(),
                is_on_pod: false,
            };
        }
        let object = ns.create(object);
        // Every kind of owner is on the way from the pod, so that each right is needed.
        let mut owner = object.clone();
        for (index, listed) in items(&entry["ownerKinds"]).iter().enumerate() {
            let name = format!("{plural}-owner-{index}");
            let link = match text(listed).split_once('.') {
                Some((kind, group)) => {
                    let plural = format!("{}s", kind.to_lowercase());
                    manifest(install_kind(ns, group, kind, &plural), &name)
                }
                None => manifest(POD, &name).spec(spec.clone()),
            };
            owner = ns.create(owned_by(link, &owner));
        }
        let owner = ns.create(owned_by(workload(REPLICA_SET, plural), &owner));
        let labels = entry["podLabels"].as_object().unwrap().iter();
        let pod = labels.fold(manifest(POD, plural).spec(spec), |pod, (key, value)| {
            pod.label(key, &text(value).replace("{name}", plural))
        });
        let pod = ns.create(owned_by(pod, &owner));
        let ready = json!({"type": "Ready", "status": "True"});
        pod.patch_status(json!({"phase": "Running", "conditions": [ready]}));
        let target = text(&entry["restartAnnotation"]["target"]);
        let is_pointer = target.starts_with('/');
        Self {
            object,
            pod: Some(pod),
            map: if is_pointer {
                target
            } else {
                "/metadata/annotations"
            }
            .into(),
            key: text(&entry["restartAnnotation"]["key"]).into(),
            is_on_pod: target == "pods",
        }
    }

    fn target(&self) -> &Object {
        let pod = self.pod.as_ref().filter(|_| self.is_on_pod);
        pod.unwrap_or(&self.object)
    }

    /// Merge patches of the object that must all be refused.
    fn forbidden(&self) -> Vec<Value> {
        let mut patches = vec![
            json!({"spec": {"image": "other"}}),
            json!({"spec": {"paused": true}}),
            json!({"metadata": {"labels": {"a": "b"}}}),
            json!({"metadata": {"annotations": {"reloader.stakater.com/auto": null}}}),
            nest(&self.map, json!({"other": "1"})),
            // The right key, but for another target.
            nest("/spec/elsewhere", json!({&self.key: "1"})),
        ];
        if self.is_on_pod || self.map.starts_with("/spec") {
            patches.push(json!({"metadata": {"annotations": {&self.key: "1"}}}));
        }
        for (end, _) in self.map.match_indices('/') {
            if !self.map[..end].starts_with("/metadata") {
                patches.push(nest(&self.map[..end], json!({"other": {"a": "b"}})));
            }
        }
        patches
    }
}

/// Why a merge patch would be refused; empty if it would pass.
fn refusal(reroll: &Client, object: &Object, patch: &Value) -> String {
    let reply = reroll.patch(&format!("{}?dryRun=All", object.path()), patch);
    if reply.is_ok() {
        String::new()
    } else {
        reply.body.to_string()
    }
}

#[track_caller]
fn assert_guarded(reroll: &Client, object: &Object, patches: &[Value]) {
    eventually("the guard to be in force", || {
        refusal(reroll, object, &patches[0]).contains(REFUSED)
    });
    for patch in &patches[1..] {
        let said = refusal(reroll, object, patch);
        assert!(said.contains(REFUSED), "{} {patch}: {said}", object.path());
    }
}

#[test]
fn every_preset_is_restarted_and_nothing_else_can_be_written() {
    // Other tests serve these groups in other versions, and no controller must add pods.
    let cluster = Cluster::bare();
    let (ns, home) = (Namespace::on(&cluster), Namespace::on(&cluster));
    let presets: BTreeMap<String, Vec<Value>> = serde_saphyr::from_str(PRESETS).unwrap();
    let config = ns.create(config_map("app").data("mode", "a"));
    let entries = presets.values().flatten();
    let subjects = Vec::from_iter(entries.map(|entry| Subject::create(&ns, entry)));
    let values = json!({"config": {"operators": Vec::from_iter(presets.keys())}});
    let release = Release::install(&home, &values.to_string());
    let reroll = release.client();

    // Before the first restart, so that the maps on the way to each target are still to be made.
    for subject in subjects.iter().filter(|_| cluster.minor_version() >= 30) {
        assert_guarded(&reroll, &subject.object, &subject.forbidden());
        if subject.is_on_pod {
            let mut container = subject.target().get()["spec"]["containers"][0].take();
            container["image"] = "other".into();
            let patches = [
                json!({"spec": {"containers": [container]}}),
                json!({"spec": {"activeDeadlineSeconds": 1}}),
                json!({"metadata": {"labels": {"a": "b"}}}),
                json!({"metadata": {"annotations": {RECORD: "{}"}}}),
                json!({"metadata": {"ownerReferences": null}}),
            ];
            assert_guarded(&reroll, subject.target(), &patches);
        }
    }

    let controller = release.start();
    for subject in &subjects {
        let has_source = |it: &Value| it["sources"].get("configmap/app").is_some();
        subject.object.await_record("its source", has_source);
    }
    config.set("mode", "b");
    for subject in &subjects {
        subject.target().await_that("a request to restart", |it| {
            let map = it.pointer(&subject.map);
            // A kind that may update its pods in place gets a variable instead.
            map.is_some_and(|map| map[&subject.key].is_string())
                || it["spec"].to_string().contains("STAKATER_APP_CONFIGMAP")
        });
    }

    // The command has its own list of the rights that these settings call for.
    let mut doctor = reroll_command();
    doctor.env("KUBECONFIG", cluster.kubeconfig());
    doctor.args(["doctor", "--controller-namespace", home.name()]);
    let said = doctor.args(["--service-account", release.account()]).run();
    let is_clean = |line: &str| line.split_whitespace().eq(["ok", "rights"]);
    assert!(said.stdout.lines().any(is_clean), "{said:?}");
    assert_never_refused(controller);
}

#[test]
fn a_null_on_the_way_to_the_target_is_no_obstacle() {
    let (ns, home) = (Namespace::new(), Namespace::new());
    if ns.cluster().minor_version() < 30 {
        return;
    }
    let kind = install_kind(&ns, "nulls.example.com", "Store", "stores");
    let entry = json!({
        "group": kind.group(), "kind": "Store", "podLabels": {"store": "{name}"},
        "restartAnnotation": {"target": "/spec/pods/annotations", "key": "restart"},
    });
    let config = json!({"namespaces": [ns.name()], "customWorkloads": [entry]});
    let values = json!({"guard": {"enabled": true}, "config": config});
    let reroll = Release::install(&home, &values.to_string()).client();
    for (name, pods) in [("a", Value::Null), ("b", json!({"annotations": null}))] {
        let mut store = manifest(kind, name);
        store.json["spec"] = json!({"pods": pods});
        let store = ns.create(store);
        assert_eq!(store.get()["spec"].get("pods"), Some(&pods));
        let annotate = |key: &str| nest("/spec/pods/annotations", json!({key: "1"}));
        assert_guarded(&reroll, &store, &[annotate("other")]);
        assert_eq!(refusal(&reroll, &store, &annotate("restart")), "");
    }
}

#[test]
fn an_entry_replaces_the_preset_and_its_rights() {
    let rules_on_pods = |values: &str| {
        let objects = render(values);
        let rules = items(&objects.one("ClusterRole")["rules"]).iter();
        let rules = rules.filter(|it| it["resources"][0] == "pods");
        let verbs = rules.flat_map(|it| items(&it["verbs"]).iter().map(text));
        Vec::from_iter(verbs).join(" ")
    };
    let own = "{group: leaderworkerset.x-k8s.io, kind: LeaderWorkerSet, podTemplate: /spec/a}";
    for (config, verbs) in [
        ("operators: [leaderworkerset]", "get list watch"),
        (
            &format!("operators: [leaderworkerset], customWorkloads: [{own}]"),
            "list watch",
        ),
        ("operators: [Strimzi]", "patch list watch"),
        ("operators: [strimzi], dryRun: true", "list watch"),
        ("operators: [cloudnativepg, prometheus]", "list watch"),
    ] {
        assert_eq!(
            rules_on_pods(&format!("config: {{{config}}}")),
            verbs,
            "{config}"
        );
    }
}

#[test]
fn placeholders_reach_the_controller_as_typed() {
    let entry = json!({
        "group": "typed.example.com", "kind": "Store", "podLabels": {"a": "{name}", "b": "true"},
        "restartAnnotation": {"target": "object", "key": "restart", "value": "{time}"},
    });
    let (release, _) = scoped(json!({"config": {"customWorkloads": [entry]}}));
    let _controller = release.start();
    let published = release.home.object(CONFIG_MAP, "reroll-settings");
    let published = eventually_some("the settings", || published.find());
    let settings: Value = serde_json::from_str(text(&published["data"]["settings.json"])).unwrap();
    assert_eq!(settings["customWorkloads"], json!([entry]));
}

#[test]
fn a_custom_source_is_read_and_never_written() {
    const POLICY: Kind = Kind::new("sources.chart.example.com/v1", "Policy", "policies");
    Cluster::shared().install_crd(POLICY);
    let source = json!({"group": POLICY.group(), "kind": "Policy", "content": ["/spec"]});
    let (release, ns) = scoped(json!({
        "guard": {"enabled": Cluster::shared().minor_version() >= 30},
        // It is a source like any other, so it may be the only kind.
        "reloader": {"ignoreConfigMaps": true, "ignoreSecrets": true},
        "config": {"customSources": [source]},
    }));
    let policy = ns.create(manifest(POLICY, "limits").spec(json!({"rate": 1})));
    let users = ["env-vars", "rollout-restart"].map(|strategy| {
        let user = deployment(strategy).annotate("reroll/strategy", strategy);
        ns.create(user.annotate("reroll/sources", "policy/limits"))
    });
    let controller = release.start();
    for user in &users {
        user.await_adoption();
    }

    policy.patch(json!({"spec": {"rate": 2}}));

    for (user, mark) in users.iter().zip(["_CUSTOMSOURCE", "/restartedAt"]) {
        user.await_that(mark, |it| it["spec"]["template"].to_string().contains(mark));
    }
    assert!(!release.may("patch", "policies.sources.chart.example.com", &ns));
    assert_never_refused(controller);
}
