//! The harness itself: tests that count restarts are worth only as much as the counting.

use crate::harness::*;

#[test]
fn a_marker_counts_as_a_restart_only_with_a_new_record() {
    let ns = Namespace::new();
    let web = ns.create(deployment("web"));
    let write = |marker: &str, record: &str| {
        web.edit(|web| {
            web.annotate_template(MARKER, marker)
                .annotate(RECORD, record)
        });
    };

    write("first", "1");
    write("second", "2");
    assert_eq!(web.restarts(), 2);

    write("second", "3");
    write("first", "1");
    web.edit(|web| web.image("app:2"));
    assert_eq!(web.restarts(), 2);
}

#[test]
fn playing_the_kubelet_ends_rollouts_as_kubectl_sees_them() {
    let ns = Namespace::new();
    for manifest in [deployment("web"), stateful_set("db")] {
        let workload = ns.create(manifest.replicas(2));
        workload.roll_out();
        workload.edit(|workload| workload.image("app:2"));
        workload.roll_out();
        ns.kubectl(&["rollout", "status", "--timeout=60s", &workload.to_string()]);
    }
    ns.create(job("passes")).complete();
    ns.create(job("fails").spec(json!({"backoffLimit": 0})))
        .fail();
}

#[test]
fn the_controllers_account_has_only_its_documented_rights_and_is_audited() {
    let ns = Namespace::new();
    let reroll = ns.reroll().spawn();
    let account = Client::new(&reroll.kubeconfig());
    let secrets = SECRET.collection(ns.name());

    assert_eq!(account.get(&secrets).status, 200);
    assert_eq!(account.post(&secrets, &secret("s").json).status, 403);
    reroll.await_request("the refused write", |request| {
        request.is("create", "secrets") && request.status == 403
    });
}

#[test]
fn a_deployment_misses_its_deadline_and_recovers() {
    let ns = Namespace::new();
    let web = ns.create(deployment("web"));
    let rollout_status = || {
        let args = ["-n", ns.name(), "rollout", "status", "deployment/web"];
        ns.cluster().kubectl().args(args).arg("--timeout=60s").run()
    };

    web.miss_deadline();
    assert!(rollout_status().stderr.contains("progress deadline"));
    web.roll_out();
    rollout_status().ok();
}

#[test]
fn new_jobs_are_refused_in_one_namespace_for_a_while() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    let create = || ns.api().post(&JOB.collection(ns.name()), &job("new").json);

    let refusal = ns.refuse_new_jobs();
    assert!(create().body.to_string().contains("no-new-jobs"));
    other.create(job("new"));

    drop(refusal);
    eventually("the refusal to end", || create().is_ok());
}
