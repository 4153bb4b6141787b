//! How workloads stand, as `reroll status` tells a user.

use serde_json::Value;

use super::{Namespace, Object, Output, Run};

impl Namespace {
    /// As [`Self::cli`], with the settings of the controller that was last started for this
    /// namespace. That spares the command a search through those of all other tests.
    pub fn ask(&self, args: &[&str], input: &str) -> Output {
        let home = self.controller_home.lock().unwrap().clone();
        let home = home.map(|home| format!("--controller-namespace={home}"));
        let mut command = self.cli_command();
        command.args(args).args(home).run_with_input(input)
    }

    /// The items of `reroll status`.
    #[track_caller]
    pub fn statuses(&self) -> Vec<Value> {
        let mut answer = self.ask(&["status", "-o", "json"], "").json();
        serde_json::from_value(answer["items"].take()).unwrap()
    }
}

impl Object {
    /// Waits until `reroll status` gives this state and reason, and gives the item.
    #[track_caller]
    pub fn await_status(&self, state: &str, reason: &str) -> Value {
        let mut shown = Value::Null;
        let found = super::wait::poll(|| {
            shown = self.item_in(&self.ns.statuses()).clone();
            (shown["state"] == state && shown["reason"] == reason).then_some(())
        });
        assert!(
            found.is_some(),
            "timed out waiting for the status {state} ({reason}), which is {shown}, of {}",
            self.describe()
        );
        shown
    }

    /// Waits until a wait is recorded and its reason is or was `reason`, and gives the record.
    ///
    /// The record has the reason for which the wait began, so the command runs only if that is
    /// another. To see a wait return to its first reason, use [`Self::await_status`].
    #[track_caller]
    pub fn await_waiting(&self, reason: &str) -> Value {
        await_all_waiting(std::slice::from_ref(self), reason);
        self.record()
    }

    fn item_in<'a>(&self, statuses: &'a [Value]) -> &'a Value {
        let is_own = |it: &&Value| it["kind"] == self.kind.name && it["name"] == self.name;
        statuses.iter().find(is_own).unwrap_or(&Value::Null)
    }
}

/// [`Object::await_waiting`] for workloads of one namespace, which share each run of the command.
#[track_caller]
pub fn await_all_waiting(workloads: &[Object], reason: &str) {
    let mut statuses = Vec::new();
    for workload in workloads {
        workload.await_some(&format!("the wait reason {reason}"), || {
            let wait = workload.record()["wait"].take();
            let is_shown = |statuses: &[Value]| workload.item_in(statuses)["reason"] == reason;
            if wait.is_null() {
                return None;
            }
            if wait["reason"] == reason || is_shown(&statuses) {
                return Some(());
            }
            statuses = workload.ns.statuses();
            is_shown(&statuses).then_some(())
        });
    }
}
