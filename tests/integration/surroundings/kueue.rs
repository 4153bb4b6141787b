//! A Job that Kueue has admitted. The test makes the edits that Kueue's source shows it to make.

use crate::harness::*;

const WORKLOAD: Kind = Kind::new("kueue.x-k8s.io/v1beta2", "Workload", "workloads");

/// Gives the template from before the admission too.
fn admitted_job(ns: &Namespace) -> (Object, Object, Value) {
    ns.cluster().install_crd(WORKLOAD);
    let queued = job("train").label("kueue.x-k8s.io/queue-name", "team");
    let queued = queued.annotate("kueue.x-k8s.io/job-min-parallelism", "1");
    let queued = queued.spec(json!({"suspend": true, "parallelism": 3}));
    let (config, job) = ns.app(queued.pod(json!({"nodeSelector": {"disk": "ssd"}})));
    let template = job.template();
    job.patch(
        json!({"spec": {"suspend": false, "parallelism": 1, "template": {
            "metadata": {
                "labels": {"kueue.x-k8s.io/podset": "main"},
                "annotations": {"kueue.x-k8s.io/workload": "job-train-1a2b3"},
            },
            "spec": {
                "nodeSelector": {"flavor": "spot"},
                "tolerations": [{"key": "spot", "operator": "Exists"}],
            },
        }}}),
    );
    (config, job, template)
}

#[track_caller]
fn recreate(config: &Object, job: &Object) -> Value {
    config.set("mode", "b");
    job.assert_restarts(1);
    let spec = job.get()["spec"].take();
    assert_eq!(spec["suspend"], true);
    // It keeps its slot and its turn as the canary while it queues.
    assert_eq!(job.record()["last"]["outcome"], "rolling");
    assert!(!spec.to_string().contains("kueue"), "{spec}");
    spec
}

#[test]
fn the_copy_of_an_admitted_job_queues_afresh() {
    let ns = Namespace::new();
    let (config, job, template) = admitted_job(&ns);
    let pod_sets = json!({"podSets": [{"name": "main", "count": 3, "template": template}]});
    let workload = manifest(WORKLOAD, "job-train-1a2b3").spec(pod_sets);
    ns.create(workload.label("kueue.x-k8s.io/job-uid", &job.uid()));
    let _reroll = ns.reroll().adopting([&job]);

    let spec = recreate(&config, &job);

    assert_eq!(spec["template"]["spec"], template["spec"]);
    assert_eq!(spec["parallelism"], 3);
    assert!(job.events_of("AdmissionKept").is_empty());
}

#[test]
fn without_its_workload_the_copy_keeps_the_flavor_and_a_warning_says_so() {
    let ns = Namespace::new();
    let (config, job, _) = admitted_job(&ns);
    let launch = ns.reroll().without("list", "workloads");
    let _reroll = launch.adopting([&job]);

    let spec = recreate(&config, &job);

    assert_eq!(spec["template"]["spec"]["nodeSelector"]["flavor"], "spot");
    job.await_event_saying("AdmissionKept", "workloads.kueue.x-k8s.io");
}
