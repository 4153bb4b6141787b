//! Beside real operators. `scripts/test-neighbours.sh` runs these.

use super::presets::{PROMETHEUS, RABBIT, example};
use super::*;

const REVISION: Kind = Kind::new("apps/v1", "ControllerRevision", "controllerrevisions");

fn namespace_with_crds() -> Namespace {
    let ns = Namespace::on(&Cluster::private());
    ns.install_crds_from("OPERATOR_CRDS");
    ns
}

fn certificate(ns: &Namespace) -> Object {
    ns.create(secret("app-tls").data("tls.crt", "a").data("tls.key", "a"))
}

/// Two edits give two rollouts of each resource's StatefulSet, and reroll writes to nothing else.
fn assert_one_rollout_for_each_edit(
    launch: Launch,
    tls: &Object,
    resources: &[Object],
    pods: usize,
) {
    let ns = &tls.ns;
    eventually("the pods", || {
        ns.start_all_pods();
        ns.list(POD).len() == pods
    });
    let launch = resources
        .iter()
        .fold(launch, |launch, it| launch.with_rights_on(it.kind));
    let mut reroll = launch.adopting(resources);
    let uids = || Vec::from_iter(ns.list(POD).iter().map(|it| it["metadata"]["uid"].clone()));

    for edit in 1..=2 {
        let old = uids();
        tls.set("tls.crt", edit.to_string().as_str());
        for resource in resources {
            resource.await_restarts(edit);
            resource.await_some("the success", || {
                ns.start_all_pods();
                (resource.record()["last"]["outcome"] == "succeeded").then_some(())
            });
        }
        let new = uids();
        assert_eq!(new.len(), pods);
        assert!(new.iter().all(|it| !old.contains(it)));
        reroll.restart();
    }

    // The operators copy the record to their StatefulSets, which shows that they have seen the last.
    for resource in resources {
        resource.assert_restarts(2);
        resource.await_some("the operator's answer to the record", || {
            let mut sets = ns.list(STATEFUL_SET).into_iter();
            sets.find(|it| {
                it["metadata"]["annotations"][RECORD].as_str()
                    == resource.annotation(RECORD).as_deref()
            })
        });
        assert!(
            resource.events().iter().all(|it| !it.warning),
            "{:?}",
            resource.events()
        );
    }
    assert_eq!(ns.list(REVISION).len(), 3 * resources.len());
    let is_foreign =
        |it: &&Request| it.is_write() && ["statefulsets", "pods"].contains(&it.resource.as_str());
    assert_eq!(reroll.requests().iter().find(is_foreign), None);
}

#[test]
#[ignore = "needs the Prometheus operator"]
fn real_prometheus_operator_rolls_once_for_each_edit() {
    let ns = namespace_with_crds();
    let mut operator = ns.cluster().neighbour("PROMETHEUS_OPERATOR");
    let _operator = Neighbour::spawn(operator.arg("--web.listen-address=127.0.0.1:0"));
    let tls = certificate(&ns);
    let kind = |version, name, plural| manifest(Kind::new(version, name, plural), "main").auto();
    let mounting = json!({"secrets": ["app-tls"]});
    let ruler = json!({
        "queryEndpoints": ["query:9090"],
        "volumes": [{"name": "tls", "secret": {"secretName": "app-tls"}}],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    });
    let resources = [
        example(PROMETHEUS),
        kind(
            "monitoring.coreos.com/v1alpha1",
            "PrometheusAgent",
            "prometheusagents",
        )
        .spec(mounting.clone()),
        kind("monitoring.coreos.com/v1", "Alertmanager", "alertmanagers").spec(mounting),
        kind("monitoring.coreos.com/v1", "ThanosRuler", "thanosrulers").spec(ruler),
    ];
    let launch = ns.reroll().arg("--operators=prometheus");
    assert_one_rollout_for_each_edit(launch, &tls, &resources.map(|it| ns.create(it)), 5);
}

#[test]
#[ignore = "needs the RabbitMQ cluster operator"]
fn real_rabbitmq_operator_rolls_once_for_each_edit() {
    let ns = namespace_with_crds();
    let mut operator = ns.cluster().neighbour("RABBITMQ_OPERATOR");
    operator.args(["--metrics-bind-address=0", "--health-probe-bind-address=0"]);
    operator
        .env("OPERATOR_NAMESPACE", "default")
        .env("ENABLE_WEBHOOKS", "false");
    let _operator = Neighbour::spawn(&mut operator);
    let tls = certificate(&ns);
    // No broker runs that could rebalance its queues. Its webhook would supply the image.
    let cluster = example(RABBIT).spec(json!({"skipPostDeploySteps": true, "image": "rabbitmq:4"}));
    let launch = ns.reroll().arg("--operators=rabbitmq");
    assert_one_rollout_for_each_edit(launch, &tls, &[ns.create(cluster)], 3);
}
