//! Lists, then watches for ever, and lists again when it must.

use std::time::Duration;

use bytes::Bytes;
use kube::runtime::utils::Backoff;
use kube::runtime::watcher::{DefaultBackoff, Event};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::list::ReplyBody;
use super::{List, Query, Splitter};
use crate::api::{Api, ApiError, Positioned, escape};

/// The server ends a watch after this long. One that stays silent for longer has lost its
/// connection, and nothing else would tell us.
const WATCH_SECONDS: u64 = 60;
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 5);
/// A watch that ends sooner than this is not renewed at once.
const SHORTEST_HEALTHY_WATCH: Duration = Duration::from_secs(1);

enum Phase {
    Start,
    Listing(Box<List>),
    Disconnected,
    Watching {
        reply: Box<ReplyBody>,
        since: Instant,
    },
}

pub struct Watcher {
    api: Api,
    query: Query,
    state: Phase,
    /// Where the watch resumes.
    version: String,
    backoff: DefaultBackoff,
    pause_until: Option<Instant>,
}

impl Watcher {
    pub fn new(api: &Api, query: Query) -> Self {
        Self {
            api: api.clone(),
            query,
            state: Phase::Start,
            version: String::new(),
            backoff: DefaultBackoff::default(),
            pause_until: None,
        }
    }

    /// The next event, with the object's JSON; `None` each time that a watch has been opened. After
    /// an error, call it again: it pauses and retries. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Option<Event<Bytes>>, ApiError> {
        let next = self.advance().await;
        if let Err(error) = &next {
            // 410: our version has been compacted. 504: it is ahead of the server's. After a 403 or
            // a 404, readers wait for a new list.
            let must_list = matches!(self.state, Phase::Listing(_))
                || matches!(error.code(), Some(403 | 404 | 410 | 504));
            self.state = if must_list {
                Phase::Start
            } else {
                Phase::Disconnected
            };
            self.pause();
        }
        next
    }

    fn pause(&mut self) {
        self.pause_until = self.backoff.next().map(|delay| Instant::now() + delay);
    }

    async fn advance(&mut self) -> Result<Option<Event<Bytes>>, ApiError> {
        loop {
            if let Some(until) = self.pause_until {
                tokio::time::sleep_until(until).await;
                self.pause_until = None;
            }
            match &mut self.state {
                Phase::Start => {
                    self.state = Phase::Listing(Box::new(List::new(&self.api, self.query.clone())));
                    return Ok(Some(Event::Init));
                }
                Phase::Listing(list) => {
                    if let Some(object) = list.next().await? {
                        return Ok(Some(Event::InitApply(object)));
                    }
                    self.version = list.version().into();
                    self.state = Phase::Disconnected;
                    return Ok(Some(Event::InitDone));
                }
                Phase::Disconnected => {
                    let version = escape(&self.version);
                    let parameters = format!(
                        "watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}"
                    );
                    let body = self.api.stream(&self.query.path(&parameters)).await?;
                    let reply = Box::new(ReplyBody::new(body, Splitter::events()));
                    self.state = Phase::Watching {
                        reply,
                        since: Instant::now(),
                    };
                    return Ok(None);
                }
                Phase::Watching { reply, since } => {
                    let next = reply.next(LONGEST_SILENCE).await;
                    let is_healthy = since.elapsed() >= SHORTEST_HEALTHY_WATCH;
                    if is_healthy {
                        self.backoff.reset();
                    }
                    let Some(line) = next? else {
                        self.state = Phase::Disconnected;
                        if !is_healthy {
                            self.pause();
                        }
                        continue;
                    };
                    if let Some(event) = self.read_event(&line)? {
                        return Ok(Some(event));
                    }
                }
            }
        }
    }

    fn read_event(&mut self, line: &Bytes) -> Result<Option<Event<Bytes>>, ApiError> {
        #[derive(Deserialize)]
        struct EventLine<'a> {
            #[serde(rename = "type")]
            kind: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let unreadable = |error| ApiError::unreadable(&error);
        let event: EventLine = serde_json::from_slice(line).map_err(unreadable)?;
        let object = event.object.get().as_bytes();
        if event.kind == "ERROR" {
            return Err(ApiError::from_status(500, object));
        }
        if let Ok(Positioned { metadata }) = serde_json::from_slice(object)
            && !metadata.resource_version.is_empty()
        {
            self.version = metadata.resource_version;
        }
        Ok(match event.kind {
            "ADDED" | "MODIFIED" => Some(Event::Apply(line.slice_ref(object))),
            "DELETED" => Some(Event::Delete(line.slice_ref(object))),
            _ => None,
        })
    }
}
