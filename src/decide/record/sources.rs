//! Fits a baseline into the record, whatever its size, by giving up detail in steps: a digest per
//! key, then one per source, then one for all the sources that are left.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::to_json;
use crate::decide::{Baseline, Entry, Overflow, Seen};
use crate::fingerprint::{Digest, Name, Selection, SourceId, SourceKind};

const MAX_BYTES: usize = 2400;
const MAX_KEYS_PER_SOURCE: usize = 32;
/// Tells a custom source from one of a kind that only a later release knows.
const CUSTOM_PREFIX: &str = "custom:";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Stored {
    State(Presence),
    /// Every key counts but those in `except`.
    Whole {
        keys: BTreeMap<Name, Digest>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        except: Vec<Name>,
    },
    /// Only these keys count; null marks one that the source lacked.
    Only {
        only: BTreeMap<Name, Option<Digest>>,
    },
    Summary {
        sum: Digest,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        part: Option<(Digest, Digest)>,
    },
    /// Written by a later release.
    Other(serde_json::Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Presence {
    Absent,
}

type StoredSources = BTreeMap<String, Stored>;

pub(super) fn encode(baseline: &Baseline, home: &str) -> (StoredSources, Option<Overflow>) {
    let (detailed, left_out) = fit(baseline.entries().iter(), home, by_key);
    if left_out.is_empty() {
        return (detailed, baseline.overflow);
    }
    // A digest over sources that exist cannot speak for those that do not, so they go first.
    let (absent, present): (Vec<&Entry>, Vec<&Entry>) = baseline
        .entries()
        .iter()
        .partition(|entry| entry.created.is_none());
    let (summarised, left_out) = fit(absent.into_iter().chain(present), home, summary);
    let overflow = (!left_out.is_empty()).then(|| Overflow::of(left_out));
    (summarised, baseline.overflow.or(overflow))
}

/// Stores entries until the room is used up, and returns the others too.
fn fit<'a>(
    mut entries: impl Iterator<Item = &'a Entry>,
    home: &str,
    store: fn(&Seen) -> Stored,
) -> (StoredSources, Vec<&'a Entry>) {
    let (mut sources, mut bytes) = (StoredSources::new(), 0);
    while let Some(entry) = entries.next() {
        let (name, stored) = (stored_name(&entry.id, home), store(&entry.seen));
        bytes += name.len() + to_json(&stored).len() + r#""":,"#.len();
        if bytes > MAX_BYTES {
            return (sources, [entry].into_iter().chain(entries).collect());
        }
        sources.insert(name, stored);
    }
    (sources, Vec::new())
}

fn stored_name(id: &SourceId, home: &str) -> String {
    match id.kind {
        SourceKind::Custom => format!("{CUSTOM_PREFIX}{}", id.relative_to(home)),
        _ => id.relative_to(home),
    }
}

pub(super) fn parse_name(name: &str, home: &Name) -> Option<SourceId> {
    match name.strip_prefix(CUSTOM_PREFIX) {
        Some(custom) => SourceId::parse_any(custom, home),
        None => SourceId::parse(name, home),
    }
}

fn by_key(seen: &Seen) -> Stored {
    match seen {
        Seen::Keys { selection, content }
            if content.selected(selection).count() <= MAX_KEYS_PER_SOURCE =>
        {
            match selection {
                Selection::AllExcept(except) => Stored::Whole {
                    keys: content.selected(selection).cloned().collect(),
                    except: except.to_vec(),
                },
                Selection::Only(keys) => Stored::Only {
                    only: keys
                        .iter()
                        .map(|key| (key.clone(), content.get(key)))
                        .collect(),
                },
            }
        }
        _ => summary(seen),
    }
}

fn summary(seen: &Seen) -> Stored {
    match seen {
        Seen::Absent => Stored::State(Presence::Absent),
        Seen::Summary { whole, part } => Stored::Summary {
            sum: *whole,
            part: *part,
        },
        Seen::Keys { selection, content } => Stored::Summary {
            sum: content.digest(&Selection::all()),
            part: (!selection.is_all()).then(|| (selection.digest(), content.digest(selection))),
        },
    }
}

pub(super) fn decode(sources: &StoredSources, home: &Name) -> Baseline {
    let entry = |(name, stored): (&String, &Stored)| {
        let seen = match stored.clone() {
            Stored::State(Presence::Absent) => Seen::Absent,
            Stored::Other(_) => return None,
            Stored::Summary { sum, part } => Seen::Summary { whole: sum, part },
            Stored::Whole { keys, except } => Seen::Keys {
                selection: Selection::all_except(except),
                content: keys.into_iter().collect(),
            },
            Stored::Only { only } => Seen::Keys {
                selection: Selection::only(only.keys().cloned()),
                content: only
                    .into_iter()
                    .filter_map(|(key, digest)| Some((key, digest?)))
                    .collect(),
            },
        };
        Some(Entry {
            id: parse_name(name, home)?,
            seen,
            created: None,
        })
    };
    sources.iter().filter_map(entry).collect()
}
