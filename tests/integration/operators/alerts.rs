//! The story of a failure, for an operator's resource and for custom sources.

use super::*;
use crate::pager::{alerting, crash_loop, paste};

#[test]
fn a_failed_request_names_the_operators_pod_and_no_stranger() {
    let ((ns, tls, main), receiver) = (scene(), Receiver::new());
    let stranger = ns.create(main.labelled(pod("stranger", &[])));
    let launch = alerting(launch(&ns, main.object.kind, "object"), &receiver);
    let _reroll = launch.arg("--rollout-timeout=4s").adopting([&main.object]);

    tls.set_as("cert-manager", "cert", "bad");
    main.assert_requests(1);
    main.replace_pod(1);
    crash_loop(&stranger);

    let alert = receiver.await_post(1, "failed").text;
    assert!(alert.contains("(key cert) by cert-manager at "), "{alert}");
    assert!(alert.contains("Pod main-1: Pending"), "{alert}");
    assert!(paste(&ns, &alert).contains("main-1"));
}

#[test]
fn a_custom_source_has_an_author_and_gets_the_warning_in_either_scope() {
    const ROLE: Kind = Kind::new(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "clusterroles",
    );
    let (ns, receiver) = (namespace(), Receiver::new());
    let kind = new_kind(&ns);
    let main = ns.create(manifest(kind, "main").spec(json!({"size": 1, "mode": "a"})));
    let roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
    let name = format!("bundle:{}", ns.name());
    // The server tracks no managers for an object that was created with nothing but a name.
    let role = manifest(ROLE, &name).label("team", "shop");
    let role = ns.api().post(roles, &role.json).ok();
    let sources = format!("database/main, clusterrole/{name}");
    let web = ns.create(deployment("web").annotate("reroll/sources", &sources));
    let entries = json!([
        {"group": kind.group(), "kind": kind.name, "content": ["/spec"]},
        {"group": ROLE.group(), "kind": ROLE.name, "content": ["/rules"]},
    ]);
    let launch = alerting(ns.reroll().cluster_wide(), &receiver)
        .allowed("get list watch", kind.group(), kind.plural)
        .allowed("get list watch", ROLE.group(), ROLE.plural)
        .arg(format!("--custom-sources={entries}"))
        .arg(format!("--namespaces={}", ns.name()));
    let _reroll = launch.adopting([&web]);
    web.annotate("reroll/hold", "true");
    web.settle();

    main.patch_as("tuner", json!({"spec": {"mode": "b"}}));
    main.patch_as("labeller", json!({"metadata": {"labels": {"a": "b"}}}));
    let rules = json!({"rules": [{"nonResourceURLs": ["/healthz"], "verbs": ["get"]}]});
    ns.api()
        .patch(&format!("{roles}/{name}?fieldManager=admin"), &rules)
        .ok();
    web.release();
    web.miss_deadline();

    let alert = receiver.await_post(1, "failed").text;
    assert!(
        alert.contains("database/main changed (key mode) by tuner at "),
        "{alert}"
    );
    assert!(
        alert.contains("changed (key rules) by admin at "),
        "{alert}"
    );
    assert!(main.await_event("RolloutFailed").warning);
    eventually("the Event of the cluster-scoped source", || {
        let events = ns.api().list(&EVENT.collection("default"));
        events
            .iter()
            .any(|it| it["regarding"]["uid"] == role["metadata"]["uid"])
    });
}
