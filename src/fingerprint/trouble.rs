//! What is wrong with a pod, in reasons and exit codes. No message is read: a container's
//! termination message, and so the pod's, can quote a Secret.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Pod;
use crate::accessor::json::{condition, items, text};
use crate::settings::is_dns_label;

const MAX_REASON_BYTES: usize = 64;
/// A container waits with these on its way to any start.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FailingPod {
    pub name: String,
    pub container: Option<String>,
    /// One word, such as `CrashLoopBackOff`.
    pub reason: String,
    pub exit_code: Option<i64>,
    /// The reason of the run that ended, such as `OOMKilled`.
    pub exit_reason: Option<String>,
    #[serde(skip)]
    pub log: TellingLog,
}

/// Which log of the container shows what went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TellingLog {
    /// It has not run.
    None,
    Present,
    Previous,
}

impl FailingPod {
    /// `None` for a pod that is well, and has not crashed since `began`.
    pub fn of(pod: &Pod, json: &[u8], began: Timestamp) -> Option<Self> {
        #[derive(Deserialize)]
        struct WithStatus {
            status: Value,
        }
        let WithStatus { status } = serde_json::from_slice(json).ok()?;
        if status["phase"] == "Succeeded" {
            return None;
        }
        let lists = ["initContainerStatuses", "containerStatuses"].iter();
        let containers = lists.flat_map(|list| items(&status[list]));
        let troubles = containers.filter_map(|it| Self::of_container(pod, it, began));
        let whole = || {
            let scheduled = condition(&status, "PodScheduled");
            let reason = word(&status["reason"])
                .or_else(|| word(&scheduled["reason"]).filter(|_| scheduled["status"] == "False"))
                .or_else(|| word(&status["phase"]).filter(|it| it != "Running"));
            Self::new(pod, reason.unwrap_or_else(|| "NotReady".into()))
        };
        // Of equals, the first.
        let worst = troubles.rev().max_by_key(Self::weight);
        worst.or_else(|| (!pod.ready).then(whole))
    }

    /// An exit says more than a refusal to start, and that more than a pod which is merely not ready.
    pub fn weight(&self) -> (bool, bool) {
        let has_not_started = self.container.is_some() && self.log == TellingLog::None;
        (self.exit_code.is_some(), has_not_started)
    }

    fn new(pod: &Pod, reason: String) -> Self {
        Self {
            name: pod.name.to_string(),
            container: None,
            reason,
            exit_code: None,
            exit_reason: None,
            log: TellingLog::None,
        }
    }

    fn of_container(pod: &Pod, container: &Value, began: Timestamp) -> Option<Self> {
        let (state, before) = (&container["state"], &container["lastState"]["terminated"]);
        let waiting = word(&state["waiting"]["reason"]).filter(|it| !STARTING.contains(&&**it));
        let ended = text(&before["finishedAt"]).parse::<Timestamp>();
        let has_crashed = ended.is_ok_and(|it| it.as_second() >= began.as_second());
        let (reason, exit, log) = match (&state["terminated"], waiting) {
            (exit, _) if exit.is_object() && exit["exitCode"] != 0 => {
                ("Terminated".into(), exit, TellingLog::Present)
            }
            (exit, _) if exit.is_object() && !has_crashed => return None,
            (_, Some(reason)) if before.is_object() => (reason, before, TellingLog::Previous),
            (_, Some(reason)) => (reason, &Value::Null, TellingLog::None),
            _ if has_crashed => ("Restarted".into(), before, TellingLog::Previous),
            _ if state["running"].is_object() && container["ready"] == false => {
                ("NotReady".into(), &Value::Null, TellingLog::Present)
            }
            _ => return None,
        };
        // The name goes into a command, and the server does not check those in a status.
        let name = Some(text(&container["name"])).filter(|it| is_dns_label(it));
        Some(Self {
            container: name.map(str::to_owned),
            exit_code: exit["exitCode"].as_i64(),
            exit_reason: word(&exit["reason"]),
            log,
            ..Self::new(pod, reason)
        })
    }
}

/// A reason is one word by convention alone. Anything else is treated as a message.
fn word(reason: &Value) -> Option<String> {
    let reason = text(reason);
    let is_word = (1..=MAX_REASON_BYTES).contains(&reason.len())
        && reason.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_word.then(|| reason.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn trouble(status: &Value) -> Option<FailingPod> {
        let json = json!({"metadata": {"name": "web-0"}, "status": status}).to_string();
        let pod = Pod::decode(json.as_bytes()).unwrap();
        FailingPod::of(
            &pod,
            json.as_bytes(),
            "2026-03-01T10:00:00Z".parse().unwrap(),
        )
    }

    fn exit(code: u8, hour: u8) -> Value {
        let at = format!("2026-03-01T{hour:02}:00:00Z");
        json!({"terminated": {"exitCode": code, "finishedAt": at, "message": "hunter2"}})
    }

    #[test]
    fn each_trouble_has_its_reason_and_its_log() {
        use TellingLog::{Present, Previous};
        let waiting = |reason| json!({"waiting": {"reason": reason, "message": "hunter2"}});
        let (running, never) = (json!({"running": {}}), json!({}));
        for (state, before, reason, code, log) in [
            (
                waiting("CrashLoopBackOff"),
                exit(3, 11),
                "CrashLoopBackOff",
                Some(3),
                Previous,
            ),
            (
                waiting("ErrImagePull"),
                never.clone(),
                "ErrImagePull",
                None,
                TellingLog::None,
            ),
            (
                waiting("say hunter2"),
                never.clone(),
                "Pending",
                None,
                TellingLog::None,
            ),
            (exit(4, 11), never.clone(), "Terminated", Some(4), Present),
            (running.clone(), exit(5, 11), "Restarted", Some(5), Previous),
            (running, exit(5, 9), "NotReady", None, Present),
        ] {
            let done = json!({"name": "init", "state": exit(0, 11)});
            let app = json!({"name": "app", "ready": false, "state": state, "lastState": before});
            let status = json!({"phase": "Pending", "message": "hunter2", "initContainerStatuses": [done], "containerStatuses": [app]});
            let found = trouble(&status).unwrap();
            assert_eq!(
                (&*found.reason, found.exit_code, found.log),
                (reason, code, log)
            );
            assert!(!format!("{found:?}").contains("hunter2"));
        }
    }

    #[test]
    fn a_ready_pod_whose_crash_is_older_than_the_rollout_is_well() {
        let app = json!({"name": "app", "ready": true, "state": {"running": {}}, "lastState": exit(1, 9)});
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let status = json!({"conditions": conditions, "containerStatuses": [app]});
        assert_eq!(trouble(&status), None);
    }

    #[test]
    fn a_name_that_a_shell_would_read_is_left_out() {
        let status = json!({"containerStatuses": [{"name": "a; rm", "state": exit(1, 11)}]});
        assert_eq!(trouble(&status).unwrap().container, None);
    }
}
