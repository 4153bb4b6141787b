//! Finds the waits that the controller could not write into a record, and told of in an Event.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;

use super::Session;
use crate::accessor::collection;
use crate::engine::{Notice, record_of};
use crate::fingerprint::Workload;

/// By the workload's UID: the counter at which its record is stuck, and what the Event says.
#[derive(Default)]
pub struct UnrecordedWaits(BTreeMap<String, (u64, String)>);

impl UnrecordedWaits {
    /// A user who may not list Events learns of none.
    pub async fn find(session: &Session, scope: Option<&str>) -> Self {
        #[derive(serde::Deserialize)]
        struct EventList {
            items: Vec<Event>,
        }
        let (events, reason) = (collection("v1", "events", scope), Notice::UNRECORDED_REASON);
        let path = format!("{events}?fieldSelector=reason%3D{reason}");
        let events = session.api.get::<EventList>(&path).await;
        let mut events = events.map(|list| list.items).unwrap_or_default();
        events.sort_by(|a, b| a.event_time.cmp(&b.event_time));
        Self(events.into_iter().filter_map(read).collect())
    }

    /// What is said of `workload`, unless its record has been written since.
    pub fn of(&self, workload: &Workload) -> Option<&str> {
        let (counter, message) = self.0.get(&*workload.uid)?;
        (*counter == record_of(workload).map_or(0, |record| record.counter)).then_some(message)
    }
}

/// The controller repeats the Event while the wait lasts, so an old one is of a wait that has ended.
fn read(event: Event) -> Option<(String, (u64, String))> {
    let age = Timestamp::now().as_second() - event.event_time?.0.as_second();
    let annotations = event.metadata.annotations?;
    let counter = annotations
        .get(Notice::UNRECORDED_COUNTER_ANNOTATION)?
        .parse()
        .ok()?;
    (age < Notice::UNRECORDED_REPEAT_SECONDS * 3 / 2)
        .then_some((event.involved_object.uid?, (counter, event.message?)))
}
