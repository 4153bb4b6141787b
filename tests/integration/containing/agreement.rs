//! The policy and the controller, on random pod specs. A reference that only the policy pins would
//! keep a pod waiting for ever.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const CASES: u64 = 120;
const REVISION: &str = "5d8f7c";

fn names() -> Vec<String> {
    let fits = 253 - REVISION.len() - 4;
    let plain = [
        "app",
        "tls",
        "a.b",
        "kube-root-ca.crt",
        "openshift-service-ca.crt",
    ]
    .map(String::from);
    plain
        .into_iter()
        .chain([fits, fits + 1].map(|length| "x".repeat(length)))
        .collect()
}

fn reference(rng: &mut Rng, field: &str) -> Value {
    json!({field: rng.choice(names()), "optional": rng.choice([None, None, Some(false), Some(true)]).unwrap()})
}

fn some(rng: &mut Rng, mut item: impl FnMut(&mut Rng, usize) -> Value) -> Value {
    (0..rng.usize(0..4)).map(|index| item(rng, index)).collect()
}

fn container(rng: &mut Rng, name: String) -> Value {
    let variable = |rng: &mut Rng, _| {
        let mut named = reference(rng, "name");
        named["key"] = "key".into();
        match rng.u8(0..4) {
            0 => json!({"name": "V", "value": "plain"}),
            1 => json!({"name": "V", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
            2 => json!({"name": "V", "valueFrom": {"configMapKeyRef": named}}),
            _ => json!({"name": "V", "valueFrom": {"secretKeyRef": named}}),
        }
    };
    let whole = |rng: &mut Rng, _| json!({rng.choice(["configMapRef", "secretRef"]).unwrap(): reference(rng, "name")});
    json!({"name": name, "image": "app:1", "env": some(rng, variable), "envFrom": some(rng, whole)})
}

fn template(rng: &mut Rng) -> Value {
    let part = |rng: &mut Rng, _| json!({rng.choice(["configMap", "secret"]).unwrap(): reference(rng, "name")});
    let volume = |rng: &mut Rng, index| {
        let name = format!("volume-{index}");
        match rng.u8(0..5) {
            0 => json!({"name": name, "configMap": reference(rng, "name")}),
            1 => json!({"name": name, "secret": reference(rng, "secretName")}),
            2 => json!({"name": name, "projected": {"sources": some(rng, part)}}),
            3 => {
                json!({"name": name, "csi": {"driver": "test", "nodePublishSecretRef": {"name": "tls"}}})
            }
            _ => json!({"name": name, "emptyDir": {}}),
        }
    };
    let too_long = "secret/tls,".repeat(400);
    let excepts = [
        "",
        "",
        "",
        "secret/tls",
        " ConfigMap/App ,\n secret/a.b,",
        "\u{a0}secret/app",
        "cm/app",
        "secret/",
        "secret/a/b",
        &too_long,
    ];
    let labels = [
        "all",
        "all",
        "all",
        "ALL",
        "configmaps",
        "ConfigMaps",
        "true",
        "none",
        "",
    ];
    json!({
        "metadata": {"labels": {PIN: rng.choice(labels)}, "annotations": {"reroll/pin-except": rng.choice(excepts)}},
        "spec": {
            "containers": [container(rng, "first".into()), container(rng, "second".into())],
            "initContainers": some(rng, |rng, index| container(rng, format!("init-{index}"))),
            "volumes": some(rng, volume), "imagePullSecrets": [{"name": "tls"}],
        },
    })
}

/// Each text in `value` that ends in `suffix`, with the kind that its field is for.
fn ending_in(value: &Value, field: &str, suffix: &str, found: &mut BTreeSet<(bool, String)>) {
    match value {
        Value::Array(items) => items
            .iter()
            .for_each(|it| ending_in(it, field, suffix, found)),
        Value::Object(fields) => {
            for (key, inner) in fields {
                match inner.as_str().filter(|text| text.ends_with(suffix)) {
                    Some(name) => {
                        found.extend([(field.to_lowercase().contains("secret"), name.into())])
                    }
                    None => ending_in(inner, key, suffix, found),
                }
            }
        }
        _ => {}
    }
}

fn agree_under(pinning: &str) {
    let Some((release, ns)) = install(json!({"pinning": pinning})) else {
        return;
    };
    let _reroll = release.start();
    for name in names() {
        ns.create(config_map(&name).data("key", "value"));
        ns.create(secret(&name).data("key", "value"));
    }
    let (mut expected, mut live_cases) = (BTreeSet::new(), 0);
    for seed in 0..CASES {
        let (mut template, revision) = (
            template(&mut Rng::with_seed(seed)),
            format!("{REVISION}{seed:03}"),
        );
        let label = ["pod-template-hash", "rollouts-pod-template-hash"][seed as usize % 2];
        let pod = admit(&ns, &template, "ReplicaSet", label, &revision);
        ending_in(&pod["spec"], "", &format!(".{revision}"), &mut expected);
        live_cases += u64::from(pod["metadata"]["labels"]["reroll/pinned"].is_null());

        template["metadata"]["labels"][label] = revision.as_str().into();
        let spec = json!({"replicas": 0, "selector": {"matchLabels": {label: revision}}});
        let mut set = manifest(REPLICA_SET, &format!("case-{seed}"))
            .label(PIN, "all")
            .spec(spec);
        set.json["spec"]["template"] = template;
        ns.create(set);
    }

    let made = || {
        let of = |kind| {
            snapshots(&ns, kind)
                .into_iter()
                .map(move |it| (kind == SECRET, name_of(&it).to_owned()))
        };
        BTreeSet::from_iter(of(CONFIG_MAP).chain(of(SECRET)))
    };
    eventually("a snapshot for every pinned reference", || {
        made().is_superset(&expected)
    });
    // Orders are carried out in turn, so a needless one would have been by the end of this one.
    running(&ns, [deployment("last")]);
    let needless = Vec::from_iter(made().difference(&expected).map(|it| it.1.clone()));
    assert!(
        needless.len() == 1 && needless[0].starts_with("shared."),
        "{needless:?}"
    );
    assert!(expected.len() > 50 && (10..CASES - 10).contains(&live_cases));
    assert_eq!(expected.iter().any(|it| it.0), pinning == "all");
}

#[test]
fn every_reference_that_the_policy_pins_gets_a_snapshot_and_no_other_does() {
    agree_under("all");
}

#[test]
fn they_agree_where_only_config_maps_may_be_pinned() {
    agree_under("configmaps");
}
