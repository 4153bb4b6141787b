//! The test plays the kubelet: it writes the status of pods, and the real controllers do the rest.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    DAEMON_SET, DEPLOYMENT, JOB, Namespace, Object, POD, REPLICA_SET, STATEFUL_SET,
    is_being_deleted, record_in,
};

impl Object {
    /// The pods of a workload from the fixtures, sorted by name.
    #[track_caller]
    pub fn pods(&self) -> Vec<Value> {
        let label = if self.kind == JOB { "job-name" } else { "app" };
        let pods = POD.collection(self.ns.name());
        let path = format!("{pods}?labelSelector={label}%3D{}", self.name);
        let mut pods = self.ns.api().list(&path);
        pods.retain(|pod| !is_being_deleted(pod));
        pods
    }

    /// Makes pods ready as they appear, until the rollout of the present template is complete.
    #[track_caller]
    pub fn roll_out(&self) {
        self.roll_out_as_of(SignedDuration::ZERO);
    }

    /// As [`Self::roll_out`], with containers that say they started an hour ago.
    #[track_caller]
    pub fn roll_out_long_ago(&self) {
        self.roll_out_as_of(SignedDuration::from_hours(1));
    }

    /// Makes the pods that exist now ready.
    #[track_caller]
    pub fn start_pods(&self) {
        self.set_phase_of_pods("Running", SignedDuration::ZERO);
    }

    /// Restarts a container of the youngest pod, whose name it gives.
    #[track_caller]
    pub fn crash_a_pod(&self) -> String {
        let mut pods = self.pods();
        pods.sort_by_key(|pod| pod["metadata"]["creationTimestamp"].to_string());
        let pod = pods
            .iter()
            .rfind(|it| it["status"]["phase"] == "Pending")
            .or(pods.last())
            .unwrap();
        let now = Timestamp::now();
        let mut status = pod_status(pod, "Running", now);
        let container = &mut status["containerStatuses"][0];
        container["restartCount"] = 1.into();
        container["lastState"] = json!({"terminated": {"exitCode": 1, "finishedAt": now.strftime("%FT%TZ").to_string()}});
        let name = pod["metadata"]["name"].as_str().unwrap();
        self.ns.object(POD, name).patch_status(status);
        name.to_owned()
    }

    /// Lets a Deployment's rollout run into `ProgressDeadlineExceeded`, without the usual wait.
    #[track_caller]
    pub fn miss_deadline(&self) {
        let failing = self.template();
        self.patch(json!({"spec": {"progressDeadlineSeconds": 1}}));
        let generation = self.get()["metadata"]["generation"].as_u64();
        let began = std::time::Instant::now();
        self.await_some("the deadline to pass", || {
            // The Deployment controller waits for so near a deadline through a rate limit that all
            // tests share. A new label makes it look at once, and leaves the generation alone.
            if let seconds @ 3.. = began.elapsed().as_secs() {
                self.label("overdue", seconds.to_string().as_str());
            }
            let mut deployment = self.get();
            // An undo can follow the failure so soon that no poll sees the condition.
            let is_undone = record_in(&deployment)["last"]["outcome"] == "reverted";
            if is_undone && deployment["spec"]["template"] != failing {
                return Some(());
            }
            let status = deployment["status"].take();
            // Until then, a failure is that of the rollout before.
            if status["observedGeneration"].as_u64() < generation {
                return None;
            }
            let sets = self.replica_sets();
            let newest = sets.last()?["metadata"]["name"].as_str()?;
            let wanted = sets.iter().filter_map(|it| it["spec"]["replicas"].as_u64());
            // A pod that is counted later is progress, which would withdraw the failure.
            let has_all_pods = status["replicas"].as_u64() == Some(wanted.sum())
                && status["updatedReplicas"].as_u64() > Some(0);
            let conditions = status["conditions"].to_string();
            let has_failed = conditions.contains("ProgressDeadlineExceeded");
            // After a conflict at the start of a rollout, Kubernetes keeps the last rollout's
            // condition, be it success or failure, and never starts the clock.
            let is_left_over = conditions.contains("NewReplicaSetAvailable")
                || (has_failed && !conditions.contains(newest));
            if is_left_over {
                self.patch_status(json!({"conditions": null}));
            }
            (has_all_pods && has_failed && !is_left_over).then_some(())
        });
        self.patch(json!({"spec": {"progressDeadlineSeconds": 600}}));
    }

    /// A Deployment's ReplicaSets, the newest revision last.
    fn replica_sets(&self) -> Vec<Value> {
        let mut sets = self.ns.list(REPLICA_SET);
        sets.retain(|set| set["metadata"]["ownerReferences"][0]["name"] == self.name);
        sets.sort_by_key(|set| {
            let revision = &set["metadata"]["annotations"]["deployment.kubernetes.io/revision"];
            revision.as_str().and_then(|it| it.parse::<u64>().ok())
        });
        sets
    }

    /// Ends a Job's pods with success, until the Job is complete.
    #[track_caller]
    pub fn complete(&self) {
        self.end_job("Succeeded", "Complete");
    }

    /// Fails a Job's pods until the Job has failed. Give it `backoffLimit: 0`.
    #[track_caller]
    pub fn fail(&self) {
        self.end_job("Failed", "Failed");
    }

    #[track_caller]
    fn roll_out_as_of(&self, age: SignedDuration) {
        assert!([DEPLOYMENT, STATEFUL_SET, DAEMON_SET].contains(&self.kind));
        self.await_some("the end of the rollout", || {
            self.set_phase_of_pods("Running", age);
            is_rolled_out(&self.get()).then_some(())
        });
    }

    #[track_caller]
    fn end_job(&self, phase: &str, condition: &str) {
        self.await_some("the end", || {
            self.set_phase_of_pods(phase, SignedDuration::ZERO);
            let job = self.get();
            let mut conditions = job["status"]["conditions"].as_array()?.iter();
            conditions.any(|it| it["type"] == condition).then_some(())
        });
    }

    fn set_phase_of_pods(&self, phase: &str, age: SignedDuration) {
        self.ns.set_phase(self.pods(), phase, age);
    }
}

impl Namespace {
    /// Makes every pod that exists now ready, whoever owns it.
    pub fn start_all_pods(&self) {
        self.set_phase(self.list(POD), "Running", SignedDuration::ZERO);
    }

    fn set_phase(&self, pods: Vec<Value>, phase: &str, age: SignedDuration) {
        for pod in pods {
            let present = pod["status"]["phase"].as_str().unwrap_or_default();
            if [phase, "Succeeded", "Failed"].contains(&present) {
                continue;
            }
            let name = pod["metadata"]["name"].as_str().unwrap();
            let path = format!("{}/status", self.object(POD, name).path());
            let status = pod_status(&pod, phase, Timestamp::now() - age);
            // The pod may have been deleted or replaced since the list; the next round sees that.
            let patch = json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": status});
            self.api().patch(&path, &patch);
        }
    }
}

fn pod_status(pod: &Value, phase: &str, since: Timestamp) -> Value {
    let since = since.strftime("%FT%TZ").to_string();
    let ready = phase == "Running";
    let state = match phase {
        "Running" => json!({"running": {"startedAt": since}}),
        _ => json!({"terminated": {"exitCode": u8::from(phase == "Failed"), "finishedAt": since}}),
    };
    let containers = pod["spec"]["containers"].as_array().unwrap().iter();
    let containers = containers.map(|container| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": ready, "restartCount": 0, "state": state,
        })
    });
    let status = if ready { "True" } else { "False" };
    json!({
        "phase": phase, "startTime": since,
        "conditions": [{"type": "Ready", "status": status, "lastTransitionTime": since}],
        "containerStatuses": containers.collect::<Vec<_>>(),
    })
}

fn is_rolled_out(workload: &Value) -> bool {
    let (spec, status) = (&workload["spec"], &workload["status"]);
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    let wanted = number(&spec["replicas"]);
    let partition = number(&spec["updateStrategy"]["rollingUpdate"]["partition"]);
    let updates_itself = spec["updateStrategy"]["type"] != "OnDelete";
    status["observedGeneration"] == workload["metadata"]["generation"]
        && number(&status["replicas"]) == wanted
        && number(&status["availableReplicas"]) == wanted
        && (!updates_itself || number(&status["updatedReplicas"]) + partition >= wanted)
}
