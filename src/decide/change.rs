//! What counts as a change to one source.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Seen, Use};
use crate::fingerprint::{Author, Digest, Name, Selection, SourceId};
use crate::index::Lookup;
use crate::settings::Settings;

const MAX_NAMED_SOURCES: usize = 8;
const MAX_NAMED_KEYS: usize = 8;

/// Whether a source's coming or going is a change.
#[derive(Clone, Copy, Debug, Default)]
pub struct Triggers {
    pub on_create: bool,
    pub on_delete: bool,
}

impl From<&Settings> for Triggers {
    fn from(settings: &Settings) -> Self {
        Self {
            on_create: settings.reload_on_create,
            on_delete: settings.reload_on_delete,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    #[default]
    Changed,
    Created,
    Deleted,
    /// It is back at the recorded content, but pods may have started on what it held in between.
    Returned,
}

impl ChangeKind {
    pub(crate) const ALL: [Self; 4] = [Self::Changed, Self::Created, Self::Deleted, Self::Returned];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Created => "created",
            Self::Deleted => "deleted",
            Self::Returned => "returned",
        }
    }
}

#[derive(Clone, Debug, Eq)]
pub struct Change {
    pub source: SourceId,
    pub kind: ChangeKind,
    /// Empty when it is not known which.
    pub keys: Vec<Name>,
    /// A digest of all that the source now holds.
    pub content: Digest,
    /// Who last wrote those keys, if that is known.
    pub author: Option<Arc<Author>>,
}

/// The author is only told. Learning it later must not make a change a new one.
impl PartialEq for Change {
    fn eq(&self, other: &Self) -> bool {
        (&self.source, self.kind, &self.keys, self.content)
            == (&other.source, other.kind, &other.keys, other.content)
    }
}

impl Change {
    pub fn new(used: &Use, kind: ChangeKind, keys: Vec<Name>) -> Self {
        let content = used
            .lookup
            .source()
            .map(|source| source.content.digest(&Selection::all()));
        Self {
            source: used.id.clone(),
            kind,
            keys,
            content: content.unwrap_or_default(),
            author: None,
        }
    }

    /// A change of which only the source is known.
    pub(crate) fn of_unknown_keys(source: SourceId) -> Self {
        Self {
            source,
            kind: ChangeKind::Changed,
            keys: Vec::new(),
            content: Digest::default(),
            author: None,
        }
    }

    /// Whether the two lead to the same content of one source. Workloads may see other keys of it.
    pub(crate) fn has_content_of(&self, other: &Self) -> bool {
        self.content == other.content && self.source == other.source
    }

    pub(crate) fn any_shared(these: &[Self], those: &[Self]) -> bool {
        these
            .iter()
            .any(|it| those.iter().any(|other| it.has_content_of(other)))
    }

    /// Whether the two may concern the same key.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.keys.is_empty()
            || other.keys.is_empty()
            || self.keys.iter().any(|key| other.keys.contains(key))
    }

    /// As [`Self::overlaps`], for changes that may be to different sources.
    pub(crate) fn touches_same_content(&self, other: &Self) -> bool {
        self.source == other.source && self.overlaps(other)
    }

    /// Adds an earlier change that is still to be proven to what a rollout puts to the test. Where
    /// that has newer content of the same source, it takes on the earlier keys.
    pub(crate) fn carry_into(self, causes: &mut Vec<Self>) {
        match causes.iter_mut().find(|it| it.source == self.source) {
            None => causes.push(self),
            Some(newer) if newer.keys.is_empty() => {}
            Some(newer) => {
                newer.keys.extend(self.keys);
                newer.keys.sort_unstable();
                newer.keys.dedup();
            }
        }
    }
}

/// The change, if any, between what pods have `seen` of a source and what it holds now.
pub fn compare(seen: &Seen, now: &Use, triggers: Triggers) -> Option<Change> {
    let content = match (now.lookup, seen) {
        (Lookup::Unknown, _) | (Lookup::Missing, Seen::Absent) => return None,
        (Lookup::Missing, _) if triggers.on_delete => {
            return Some(Change::new(now, ChangeKind::Deleted, Vec::new()));
        }
        (Lookup::Missing, _) => return None,
        (Lookup::Present(source), _) if source.provisional => return None,
        (Lookup::Present(source), _) => &source.content,
    };
    match seen {
        Seen::Absent if now.optional || triggers.on_create => {
            let keys: Vec<Name> = content
                .selected(&now.selection)
                .map(|(key, _)| key.clone())
                .collect();
            let is_visible = !keys.is_empty() || triggers.on_create;
            is_visible.then(|| Change::new(now, ChangeKind::Created, keys))
        }
        Seen::Absent => None,
        Seen::Keys {
            selection,
            content: old,
        } => {
            // A key that only one of the selections holds is a change of policy, not of content.
            let mut keys = old.changed_keys(content);
            keys.retain(|key| selection.includes(key) && now.selection.includes(key));
            (!keys.is_empty()).then(|| Change::new(now, ChangeKind::Changed, keys))
        }
        Seen::Summary { whole, part } => {
            let same_part =
                || *part == Some((now.selection.digest(), content.digest(&now.selection)));
            let is_same = *whole == content.digest(&Selection::all()) || same_part();
            (!is_same).then(|| Change::new(now, ChangeKind::Changed, Vec::new()))
        }
    }
}

/// For people: `configmap/app changed (keys a, b); secret/db was created`.
pub fn describe(changes: &[Change], home: &str) -> String {
    let sentences = changes.iter().map(|change| sentence(change, home));
    abridge(sentences, MAX_NAMED_SOURCES, "; ")
}

/// As [`describe`], with `by helm at 2026-03-01T10:00:00Z` after each change whose author is known.
pub(crate) fn describe_with_authors(changes: &[Change], home: &str) -> String {
    let sentences = changes.iter().map(|change| match &change.author {
        Some(author) => format!("{} {author}", sentence(change, home)),
        None => sentence(change, home),
    });
    abridge(sentences, MAX_NAMED_SOURCES, "; ")
}

fn sentence(change: &Change, home: &str) -> String {
    let source = change.source.shown_in(home);
    let verb = match change.kind {
        ChangeKind::Changed => "changed",
        ChangeKind::Created => "was created",
        ChangeKind::Deleted => "was deleted",
        ChangeKind::Returned => "changed and changed back",
    };
    let keys = abridge(
        change.keys.iter().map(Name::to_string),
        MAX_NAMED_KEYS,
        ", ",
    );
    match change.keys.len() {
        0 => format!("{source} {verb}"),
        1 => format!("{source} {verb} (key {keys})"),
        _ => format!("{source} {verb} (keys {keys})"),
    }
}

fn abridge(parts: impl ExactSizeIterator<Item = String>, most: usize, separator: &str) -> String {
    let more = parts.len().saturating_sub(most);
    let more = (more > 0).then(|| format!("and {more} more"));
    parts
        .take(most)
        .chain(more)
        .collect::<Vec<_>>()
        .join(separator)
}
