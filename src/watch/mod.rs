//! Stage 1, I/O: lists and watches, one undecoded object at a time.
//!
//! It speaks kube-runtime's watcher protocol and uses its backoff, but not its `watcher` function.
//! That one holds each page of a list in memory twice, so a few large Secrets would set our peak;
//! it fails a whole page on one bad object, logs the page, and never relists after an HTTP 410.

mod discovery;
mod list;
mod pods;
mod query;
mod split;
mod storage;
mod term;
mod watcher;

pub use discovery::discover;
pub(crate) use discovery::{discover_plural, discover_source, find_served};
pub use list::List;
pub(crate) use pods::pods_started_since;
pub use query::Query;
pub use split::{Malformed, Splitter};
pub(crate) use storage::share_an_etcd;
pub use watcher::Watcher;
