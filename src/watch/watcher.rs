//! Lists, then watches for ever, and lists again when it must.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kube::runtime::utils::Backoff;
use kube::runtime::watcher::{DefaultBackoff, Event};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::list::ReplyBody;
use super::term::WatchTerm;
use super::{List, Query, Splitter};
use crate::api::{Api, ApiError, RESOURCE_VERSION, escape, peek};

/// No restore of etcd, with the restart of the API server, fits into a shorter gap than this.
const LONGEST_SAFE_GAP: Duration = Duration::from_secs(3);

enum Phase {
    Start,
    Listing(Box<List>),
    /// The watch was cut short, and etcd may have been restored since. A watch from a version that
    /// is now in the future would be accepted, and stay silent.
    Checking {
        /// Since when the server has not been heard; `None` if it was out of reach.
        since: Option<Instant>,
    },
    Disconnected,
    Watching {
        reply: Box<ReplyBody>,
        term: WatchTerm,
    },
}

pub struct Watcher {
    api: Api,
    query: Query,
    state: Phase,
    /// Where the watch resumes.
    version: String,
    is_rewound: bool,
    backoff: DefaultBackoff,
    pause_until: Option<Instant>,
    permits: Option<Arc<Semaphore>>,
    /// Held from the first request until the watch is open, or a request fails.
    permit: Option<OwnedSemaphorePermit>,
}

impl Watcher {
    pub fn new(api: &Api, query: Query) -> Self {
        Self {
            api: api.for_watch(),
            query,
            state: Phase::Start,
            version: String::new(),
            is_rewound: false,
            backoff: DefaultBackoff::default(),
            pause_until: None,
            permits: None,
            permit: None,
        }
    }

    /// Lists and opens its watch only with one of `permits`, which it takes before [`Event::Init`].
    pub(crate) fn bounded_by(mut self, permits: Arc<Semaphore>) -> Self {
        self.permits = Some(permits);
        self
    }

    /// Whether the collection's version has ever gone back, as only a restore of etcd makes it.
    pub(crate) fn is_rewound(&self) -> bool {
        self.is_rewound
    }

    /// Drops the present watch, with whatever it has yet to deliver.
    pub(crate) fn list_again(&mut self) {
        self.state = Phase::Start;
    }

    /// The next event, with the object's JSON; `None` each time that a watch has been opened. After
    /// an error, call it again: it pauses and retries. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Option<Event<Bytes>>, ApiError> {
        let next = self.advance().await;
        if let Err(error) = &next {
            self.state = self.after(error);
            self.permit = None;
            self.pause();
        }
        next
    }

    fn after(&self, error: &ApiError) -> Phase {
        let since = match (&self.state, error.code()) {
            // 410: our version has been compacted. 504: it is ahead of the server's. After a 403 or
            // a 404, readers wait for a new list.
            (Phase::Listing(_), _) | (_, Some(403 | 404 | 410 | 504)) => return Phase::Start,
            _ if *error == ApiError::TimedOut => None,
            // An unanswered ping looks like any other break, but follows a long silence.
            (_, None) if self.api.is_pinged() => None,
            (Phase::Watching { term, .. }, _) => Some(term.heard_until()),
            // A busy server is within reach.
            (Phase::Checking { since }, Some(429)) => *since,
            (_, Some(429)) => Some(Instant::now()),
            _ => None,
        };
        Phase::Checking { since }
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
            if let Some(permits) = &self.permits
                && self.permit.is_none()
                && !matches!(self.state, Phase::Watching { .. })
            {
                self.permit = permits.clone().acquire_owned().await.ok();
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
                    self.is_rewound |= is_before(list.version(), &self.version);
                    self.version = list.version().into();
                    self.state = Phase::Disconnected;
                    return Ok(Some(Event::InitDone));
                }
                Phase::Checking { since } => {
                    let present = self
                        .api
                        .list_version(&self.query.first_object_path())
                        .await?;
                    let is_rewound = is_before(&present, &self.version);
                    // After a real gap a higher version proves nothing: a restored etcd may have
                    // passed ours already.
                    let is_brief = since.is_some_and(|since| since.elapsed() < LONGEST_SAFE_GAP);
                    self.is_rewound |= is_rewound;
                    self.state = match is_brief && !is_rewound {
                        true => Phase::Disconnected,
                        false => Phase::Start,
                    };
                }
                Phase::Disconnected => {
                    let (seconds, asked) = (WatchTerm::seconds(&self.api), Instant::now());
                    let version = escape(&self.version);
                    let parameters = format!(
                        "watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={version}"
                    );
                    let body = self.api.stream(&self.query.path(&parameters)).await?;
                    self.state = Phase::Watching {
                        reply: Box::new(ReplyBody::new(body, Splitter::events())),
                        term: WatchTerm::begin(seconds, asked),
                    };
                    self.permit = None;
                    return Ok(None);
                }
                Phase::Watching { reply, term } => {
                    let next = reply.next(term.longest_silence()).await;
                    let is_healthy = term.is_healthy();
                    if is_healthy {
                        self.backoff.reset();
                    }
                    let Some(line) = next? else {
                        self.state = match term.ends_now() {
                            true => Phase::Disconnected,
                            false => Phase::Checking {
                                since: Some(term.heard_until()),
                            },
                        };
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
        let unreadable = |error| ApiError::unreadable(&error);
        let kind = peek(line, &["type"]).map_err(unreadable)?;
        let object = inner_object(line);
        if kind == "ERROR" {
            return Err(ApiError::from_status(500, object));
        }
        // An object without a version must not stall the watch. Its decoder reports it.
        let version = peek(object, RESOURCE_VERSION).unwrap_or_default();
        if !version.is_empty() {
            self.version = version;
        }
        Ok(match kind.as_str() {
            "ADDED" | "MODIFIED" => Some(Event::Apply(line.slice_ref(object))),
            "DELETED" => Some(Event::Delete(line.slice_ref(object))),
            _ => None,
        })
    }
}

/// An event has only its type and its object, so the braces show where that is. This spares
/// reading all of it once more.
fn inner_object(event: &[u8]) -> &[u8] {
    let inside = event
        .get(1..event.len().saturating_sub(1))
        .unwrap_or_default();
    let ends = memchr::memchr(b'{', inside).zip(memchr::memrchr(b'}', inside));
    ends.and_then(|(first, last)| inside.get(first..=last))
        .unwrap_or_default()
}

/// Both must be of one collection, since kinds may be kept in different etcds. Versions that are
/// not numbers have no order.
fn is_before(version: &str, other: &str) -> bool {
    matches!((version.parse::<u64>(), other.parse()), (Ok(version), Ok(other)) if version < other)
}

#[test]
fn the_object_is_found_wherever_it_stands_in_its_event() {
    let object = r#"{"data":{"a":"}{"}}"#;
    for event in [
        format!(r#"{{"type":"ADDED","object":{object}}}"#),
        format!(r#"{{ "object": {object}, "type": "ADDED" }}"#),
    ] {
        assert_eq!(inner_object(event.as_bytes()), object.as_bytes());
    }
    assert_eq!(inner_object(b"{}"), b"");
}
