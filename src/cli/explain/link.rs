//! Puts the verdict on one workload and one source into words, key by key.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use crate::cli::cluster::{Inventory, Session};
use crate::cli::state::{ObjectRef, Standing};
use crate::decide::{Skip, Use, authors, usage};
use crate::engine::Delivery;
use crate::fingerprint::policy::{self, Rule, annotation_names};
use crate::fingerprint::{Author, Name, Selection, SourceId, SourceKind, Workload};
use crate::settings::Settings;

/// One end of a pairing, seen from the other.
#[derive(Serialize)]
pub struct Link {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// A change to the source restarts the workload.
    pub counts: bool,
    /// Stable, for scripts.
    pub rule: &'static str,
    pub why: String,
    /// Whether the source exists; `None` if the user may not read it.
    pub exists: Option<bool>,
    /// Every key counts, including those added later.
    #[serde(rename = "allKeys")]
    pub all_keys: bool,
    pub keys: Vec<KeyVerdict>,
    /// Each revision of the workload keeps a snapshot of the source.
    pub pinned: bool,
    /// Who last wrote a key that counts.
    #[serde(rename = "lastWrite")]
    pub last_write: Option<Arc<Author>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Standing>,
    #[serde(skip)]
    pub delivery: Delivery,
}

#[derive(Serialize)]
pub struct KeyVerdict {
    pub name: Name,
    pub counts: bool,
    pub why: &'static str,
}

impl Link {
    pub fn new(
        session: &Session,
        inventory: &Inventory,
        workload: &Workload,
        id: &SourceId,
        object: ObjectRef,
    ) -> Self {
        let facts = inventory.facts(id);
        let skipped = |rule, why: String| Self {
            object: object.clone(),
            counts: false,
            rule,
            why,
            exists: facts.exists,
            all_keys: false,
            keys: Vec::new(),
            pinned: workload.template.pins(id),
            last_write: None,
            status: None,
            delivery: Delivery::choose(workload, None),
        };
        let used = match usage(workload, id, inventory.sources.lookup(id)) {
            Ok(used) => used,
            Err(skip) => return skipped(skip_code(skip), skip.to_string()),
        };
        if session.out_of_scope(&workload.id).is_some() {
            return skipped(
                "out-of-scope",
                "the controller does not watch the workload".into(),
            );
        }
        if let Some(unwatched) = facts.unwatched {
            return skipped("out-of-scope", unwatched.why().into());
        }
        let (rule, why) = rule_in_words(session.settings(), used.rule, id.kind);
        Self {
            counts: true,
            all_keys: used.selection.is_all(),
            keys: keys(workload, &used),
            last_write: last_write(session, inventory, id, &used.selection),
            ..skipped(rule, why)
        }
    }
}

/// Who last wrote one of the selected keys.
pub(super) fn last_write(
    session: &Session,
    inventory: &Inventory,
    id: &SourceId,
    selection: &Selection,
) -> Option<Arc<Author>> {
    let source = inventory.sources.lookup(id).source()?;
    let selected = source.content.selected(selection);
    let keys: Vec<Name> = selected.map(|(key, _)| key.clone()).collect();
    let (fields, kinds) = (
        source.managed_fields.as_deref(),
        &session.fingerprinter.kinds,
    );
    authors(id, Some(&source.content), fields, kinds)(&keys).filter(|_| !keys.is_empty())
}

fn rule_in_words(settings: &Settings, rule: Rule, kind: SourceKind) -> (&'static str, String) {
    let [named, typed_auto, _] = annotation_names(settings, kind);
    match rule {
        Rule::NamedList => ("named", format!("listed in {named}")),
        Rule::Search => (
            "search",
            format!("by {} and match", settings.auto_search_annotation),
        ),
        Rule::Auto => ("auto", format!("by {}", settings.auto_annotation)),
        Rule::TypedAuto => ("typed-auto", format!("by {typed_auto}")),
        Rule::AutoReloadAll => ("auto-reload-all", "by --auto-reload-all".into()),
        Rule::Listed => ("sources", format!("listed in {}", policy::SOURCES)),
        Rule::Wave => ("wave", format!("by {}", policy::WAVE_OPT_IN)),
        Rule::WaveExtra if kind == SourceKind::Secret => {
            ("wave-extra", format!("listed in {}", policy::WAVE_SECRETS))
        }
        Rule::WaveExtra => (
            "wave-extra",
            format!("listed in {}", policy::WAVE_CONFIGMAPS),
        ),
    }
}

fn skip_code(skip: Skip) -> &'static str {
    match skip {
        Skip::Exempt(_) => "exempt",
        Skip::OtherNamespace => "other-namespace",
        Skip::SourceIgnored => "ignored",
        Skip::Excluded => "excluded",
        Skip::NotReferenced => "not-referenced",
        Skip::NoMatchAnnotation => "no-match",
        Skip::OptedOut => "opted-out",
        Skip::MadeByOperator => "made-by-operator",
        Skip::NotOptedIn => "not-opted-in",
    }
}

/// The source's keys, and those that the workload asks for by name.
fn keys(workload: &Workload, used: &Use) -> Vec<KeyVerdict> {
    use crate::fingerprint::Selection::Only;
    let source = used.lookup.source();
    let present = source
        .into_iter()
        .flat_map(|source| source.content.entries())
        .map(|(key, _)| key);
    let asked_for = if let Only(keys) = &used.selection {
        &keys[..]
    } else {
        &[]
    };
    let verdict = |key: &Name| {
        let counts = used.selection.includes(key);
        let why = match counts {
            true if source.is_some_and(|source| source.content.get(key).is_none()) => {
                "not in the source"
            }
            true => "",
            false if workload.policy.ignored_keys.contains(key) => {
                "in the workload's reroll/ignore-keys"
            }
            false if source.is_some_and(|source| source.ignored_keys.contains(key)) => {
                "in the source's reroll/ignore-keys"
            }
            false => "not visible to any container",
        };
        KeyVerdict {
            name: key.clone(),
            counts,
            why,
        }
    };
    present
        .chain(asked_for)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(verdict)
        .collect()
}
