//! A handle on one object: reading it, editing it, and its Events.

use std::fmt;

use serde_json::{Value, json};

use super::fixtures::encode;
use super::wait::poll;
use super::{EVENT, Kind, Manifest, Namespace, Source};

#[derive(Clone)]
pub struct Object {
    pub ns: Namespace,
    pub kind: Kind,
    pub name: String,
}

/// An Event that reroll wrote.
#[derive(Clone, Debug)]
pub struct Event {
    pub reason: String,
    pub note: String,
    pub warning: bool,
}

pub fn is_being_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

impl Source for Object {
    fn kind_and_name(&self) -> (Kind, &str) {
        (self.kind, &self.name)
    }
}

/// As kubectl names it: `deployment/web`.
impl fmt::Display for Object {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.kind.name.to_lowercase(), self.name)
    }
}

impl Object {
    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.collection(self.ns.name()), self.name)
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.ns.api().get(&self.path()).ok()
    }

    /// `None` if it does not exist.
    #[track_caller]
    pub fn find(&self) -> Option<Value> {
        let reply = self.ns.api().get(&self.path());
        if reply.status == 404 {
            return None;
        }
        Some(reply.ok())
    }

    #[track_caller]
    pub fn uid(&self) -> String {
        self.get()["metadata"]["uid"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn annotation(&self, key: &str) -> Option<String> {
        let object = self.get();
        Some(object["metadata"]["annotations"][key].as_str()?.to_owned())
    }

    /// Counts restarts from now on, of an object that kubectl or helm has just made.
    #[track_caller]
    pub fn track(&self) -> Self {
        self.ns.track(self.kind, self.get())
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, patch: Value) {
        self.ns.api().patch(&self.path(), &patch).ok();
    }

    /// Merges into the status. For pods and custom resources: Kubernetes overwrites the others'.
    #[track_caller]
    pub fn patch_status(&self, status: Value) {
        let path = format!("{}/status", self.path());
        self.ns.api().patch(&path, &json!({"status": status})).ok();
    }

    /// Reads, changes and writes the whole object, again after a conflict.
    #[track_caller]
    pub fn edit(&self, change: impl Fn(Manifest) -> Manifest) {
        loop {
            let (kind, json) = (self.kind, self.get());
            let changed = change(Manifest { kind, json });
            let reply = self.ns.api().put(&self.path(), &changed.json);
            if reply.status != 409 {
                reply.ok();
                return;
            }
        }
    }

    /// Sets a key of a ConfigMap or Secret, or with `None` removes it.
    #[track_caller]
    pub fn set<'a>(&self, key: &str, value: impl Into<Option<&'a str>>) {
        let value = value.into().map(|value| encode(self.kind, value));
        self.patch(json!({"data": {key: value}}));
    }

    /// As [`Self::set`], under the name of this field manager.
    #[track_caller]
    pub fn set_as<'a>(&self, manager: &str, key: &str, value: impl Into<Option<&'a str>>) {
        let value = value.into().map(|value| encode(self.kind, value));
        self.patch_as(manager, json!({"data": {key: value}}));
    }

    #[track_caller]
    pub fn patch_as(&self, manager: &str, patch: Value) {
        let manager = reroll::api::escape(manager);
        let path = format!("{}?fieldManager={manager}", self.path());
        self.ns.api().patch(&path, &patch).ok();
    }

    /// Sets an annotation, or with `None` removes it.
    #[track_caller]
    pub fn annotate<'a>(&self, key: &str, value: impl Into<Option<&'a str>>) {
        self.patch(json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    /// Sets a label, or with `None` removes it.
    #[track_caller]
    pub fn label<'a>(&self, key: &str, value: impl Into<Option<&'a str>>) {
        self.patch(json!({"metadata": {"labels": {key: value.into()}}}));
    }

    #[track_caller]
    pub fn delete(&self) {
        self.ns.api().delete(&self.path()).ok();
    }

    /// Waits until the object exists and meets `condition`, and gives it as it was then.
    #[track_caller]
    pub fn await_that(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        self.await_some(what, || self.find().filter(&condition))
    }

    /// reroll's Events about this object, oldest first.
    #[track_caller]
    pub fn events(&self) -> Vec<Event> {
        let mut events = self.ns.list(EVENT);
        events.retain(|event| {
            event["reportingController"] == "reroll"
                && event["regarding"]["kind"] == self.kind.name
                && event["regarding"]["name"] == self.name
        });
        events.sort_by_key(|event| event["eventTime"].to_string());
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let reduce = |event: &Value| Event {
            reason: text(&event["reason"]),
            note: text(&event["note"]),
            warning: event["type"] == "Warning",
        };
        events.iter().map(reduce).collect()
    }

    #[track_caller]
    pub fn events_of(&self, reason: &str) -> Vec<Event> {
        let mut events = self.events();
        events.retain(|event| event.reason == reason);
        events
    }

    /// Waits for an Event with this reason, and gives the newest.
    #[track_caller]
    pub fn await_event(&self, reason: &str) -> Event {
        self.await_event_saying(reason, "")
    }

    #[track_caller]
    pub fn await_event_saying(&self, reason: &str, text: &str) -> Event {
        self.await_some(&format!("an Event {reason} saying {text:?}"), || {
            let mut events = self.events_of(reason).into_iter();
            events.rfind(|event| event.note.contains(text))
        })
    }

    /// A wait whose failure shows the state of this object.
    #[track_caller]
    pub fn await_some<T>(&self, what: &str, probe: impl FnMut() -> Option<T>) -> T {
        match poll(probe) {
            Some(value) => value,
            None => panic!("timed out waiting for {what} of {}", self.describe()),
        }
    }

    pub(super) fn describe(&self) -> String {
        let object = self.find().unwrap_or_default();
        let (annotations, status) = (&object["metadata"]["annotations"], &object["status"]);
        let events = self.events();
        format!("{self}\n annotations: {annotations}\n status: {status}\n events: {events:?}")
    }
}
