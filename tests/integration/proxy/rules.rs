//! Which requests meet which fault.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Method;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::harness::eventually;

/// The verbs of Kubernetes' RBAC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Relays the request unharmed, so that a test can count it or wait for it.
    None,
    /// Answers with this status. The server never sees the request.
    Refuse(u16),
    /// Closes the connection. The server never sees the request.
    Drop,
    /// The server applies the request; the connection closes in place of the reply.
    LoseReply,
    /// The server applies the request; the client gets this status, as from a gateway.
    ReplaceReply(u16),
    /// The server gets the request when the fault is lifted, even if its sender is gone by then.
    HoldRequest,
    /// The server applies the request; the reply follows when the fault is lifted.
    HoldReply,
    /// The body of the reply stands still until the fault is lifted.
    Lag,
}

/// A request as RBAC would describe it.
#[derive(Debug)]
pub(super) struct Call {
    pub verb: Verb,
    pub resource: String,
    name: Option<String>,
    dry_run: bool,
    is_later_page: bool,
    is_for_snapshots: bool,
}

impl Call {
    pub fn of(method: &Method, uri: &http::Uri) -> Self {
        let segments: Vec<&str> = uri.path().split('/').skip(1).collect();
        let in_group = match segments.as_slice() {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let target = match in_group {
            ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
            cluster_wide => cluster_wide,
        };
        let mut query = uri.query().unwrap_or_default().split('&');
        let verb = match *method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ if target.len() != 1 => Verb::Get,
            _ if query.clone().any(|p| matches!(p, "watch=true" | "watch=1")) => Verb::Watch,
            _ => Verb::List,
        };
        Self {
            verb,
            resource: target.first().copied().unwrap_or_default().to_owned(),
            name: target.get(1).map(|name| (*name).to_owned()),
            is_later_page: query.clone().any(|pair| pair.starts_with("continue=")),
            is_for_snapshots: (query.clone()).any(|it| it == "labelSelector=reroll%2Fsnapshot"),
            dry_run: query.any(|pair| pair.starts_with("dryRun=")),
        }
    }
}

/// Selects requests. Each condition narrows it.
#[derive(Clone, Debug, Default)]
pub struct Match {
    verbs: Vec<Verb>,
    resources: Vec<String>,
    name: Option<String>,
    skip_dry_runs: bool,
    later_pages: bool,
    skip_snapshots: bool,
    once: bool,
}

impl Match {
    pub fn any() -> Self {
        Self::default()
    }

    pub fn verb(verb: Verb) -> Self {
        Self::verbs(&[verb])
    }

    pub fn verbs(verbs: &[Verb]) -> Self {
        Self {
            verbs: verbs.to_vec(),
            ..Self::default()
        }
    }

    /// Requests that change something: no dry runs.
    pub fn writes() -> Self {
        Self::verbs(&[Verb::Create, Verb::Update, Verb::Patch, Verb::Delete]).for_real()
    }

    /// A plural, such as `deployments`. Call it again to allow another.
    pub fn on(mut self, resource: &str) -> Self {
        self.resources.push(resource.to_owned());
        self
    }

    /// The name in the path, which a create does not have.
    pub fn named(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    pub fn for_real(mut self) -> Self {
        self.skip_dry_runs = true;
        self
    }

    /// The pages of a list after its first.
    pub fn later_pages(mut self) -> Self {
        self.later_pages = true;
        self
    }

    /// Snapshots are ConfigMaps and Secrets too, but have lists and watches of their own.
    pub fn except_snapshots(mut self) -> Self {
        self.skip_snapshots = true;
        self
    }

    /// Only the first such request.
    pub fn once(mut self) -> Self {
        self.once = true;
        self
    }

    fn selects(&self, call: &Call) -> bool {
        (self.verbs.is_empty() || self.verbs.contains(&call.verb))
            && (self.resources.is_empty() || self.resources.contains(&call.resource))
            && (self.name.is_none() || self.name == call.name)
            && !(self.skip_dry_runs && call.dry_run)
            && !(self.skip_snapshots && call.is_for_snapshots)
            && (!self.later_pages || call.is_later_page)
    }
}

pub(super) struct Rule {
    requests: Match,
    pub fault: Fault,
    pub lifted: CancellationToken,
    strikes: watch::Sender<usize>,
}

impl Rule {
    pub fn strike(&self) {
        self.strikes.send_modify(|count| *count += 1);
    }
}

#[derive(Default)]
pub(super) struct Rules(Mutex<Vec<Arc<Rule>>>);

impl Rules {
    pub fn add(&self, requests: Match, fault: Fault) -> Injection {
        let rule = Arc::new(Rule {
            requests,
            fault,
            lifted: CancellationToken::new(),
            strikes: watch::Sender::new(0),
        });
        self.0.lock().unwrap().push(Arc::clone(&rule));
        Injection(rule)
    }

    /// The oldest fault in force for a new request. Rules that only count are served on the way.
    pub fn claim(&self, call: &Call) -> Option<Arc<Rule>> {
        let mut claimed = None;
        self.0.lock().unwrap().retain(|rule| {
            if rule.lifted.is_cancelled() {
                return false;
            }
            match rule.fault {
                _ if !rule.requests.selects(call) => return true,
                Fault::Lag => return true,
                Fault::None => rule.strike(),
                _ if claimed.is_some() => return true,
                _ => claimed = Some(Arc::clone(rule)),
            }
            !rule.requests.once
        });
        claimed
    }

    /// A lag in force. Unlike the other faults it reaches replies that have begun.
    pub fn lagging(&self, call: &Call) -> Option<Arc<Rule>> {
        let rules = self.0.lock().unwrap();
        let applies = |rule: &&Arc<Rule>| {
            rule.fault == Fault::Lag && !rule.lifted.is_cancelled() && rule.requests.selects(call)
        };
        rules.iter().find(applies).cloned()
    }
}

/// A fault in force. Dropping it lifts the fault.
#[must_use = "the fault is lifted when this is dropped"]
pub struct Injection(Arc<Rule>);

impl Injection {
    /// How many requests have met the fault. One that the server is to apply counts once it has.
    pub fn strikes(&self) -> usize {
        *self.0.strikes.borrow()
    }

    #[track_caller]
    pub fn await_strike(&self) {
        let what = format!("a request for {:?}", self.0.requests);
        eventually(&what, || self.strikes() > 0);
    }

    pub async fn struck_within(&self, limit: Duration) -> bool {
        let mut strikes = self.0.strikes.subscribe();
        let first = strikes.wait_for(|count| *count > 0);
        tokio::time::timeout(limit, first).await.is_ok()
    }
}

impl Drop for Injection {
    fn drop(&mut self) {
        self.0.lifted.cancel();
    }
}
