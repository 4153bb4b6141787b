//! What a person on call is told of a failure, in each alert mode, and the commands that it suggests.

mod commands;
mod modes;
mod story;

use crate::harness::*;

const VALUE: &str = "correct-horse-battery";

pub fn alerting(launch: Launch, receiver: &Receiver) -> Launch {
    let launch = launch.env("ALERT_ON_RELOAD", "true");
    launch.env("ALERT_WEBHOOK_URL", receiver.url().as_str())
}

/// Gives a pod the status that a kubelet writes for a crash loop, with messages that quote a Secret.
#[track_caller]
pub fn crash_loop(pod: &Object) {
    let container = pod.get()["spec"]["containers"][0].take();
    let message = format!("cannot log in with {VALUE}");
    let now = format!("{:.0}", jiff::Timestamp::now());
    let exit = json!({"exitCode": 3, "reason": "Error", "message": message, "finishedAt": now});
    pod.patch_status(json!({
        "phase": "Running", "message": message,
        "conditions": [{"type": "Ready", "status": "False", "message": message}],
        "containerStatuses": [{
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": false, "restartCount": 2, "lastState": {"terminated": exit},
            "state": {"waiting": {"reason": "CrashLoopBackOff", "message": message}},
        }],
    }));
}

/// The pod that a restart has made, and that nobody has started.
#[track_caller]
fn new_pod(workload: &Object) -> Object {
    workload.await_some("a new pod", || {
        let mut pods = workload.pods().into_iter();
        let pod = pods.find(|it| it["status"]["phase"] == "Pending")?;
        Some(workload.ns.object(POD, pod["metadata"]["name"].as_str()?))
    })
}

/// Runs the last command in `text`, which must succeed, from a context in another namespace.
#[track_caller]
pub fn paste(ns: &Namespace, text: &str) -> String {
    let command = text.rsplit('`').nth(1).expect(text);
    let words: Vec<&str> = command.split(' ').collect();
    let mut program = match words[0] {
        "kubectl" => ns.cluster().kubectl(),
        "reroll" => reroll_command(),
        other => panic!("{other} is no program"),
    };
    program.env("KUBECONFIG", ns.cluster().kubeconfig());
    program.args(&words[1..]).run().ok()
}

/// Every structured alert that the controller has had to send. It is ended to make sure of that.
#[track_caller]
fn all_alerts(reroll: &mut Controller, receiver: &Receiver) -> Vec<Value> {
    assert_eq!(reroll.terminate(), Some(0));
    receiver.posts_with("").iter().map(|it| it.json()).collect()
}

fn events(alerts: &[Value]) -> Vec<&str> {
    alerts
        .iter()
        .map(|it| it["event"].as_str().unwrap())
        .collect()
}
