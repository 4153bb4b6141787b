//! Whether a source counts for a workload, by which rule, and with which keys.

use std::fmt;

use crate::fingerprint::policy::Rule;
use crate::fingerprint::{Name, Pattern, Selection, SourceId, SourceKind, Workload};
use crate::index::{Lookup, Sources};
use crate::settings::KeyScope;

/// A source that counts for a workload.
#[derive(Clone, Debug)]
pub struct Use<'a> {
    pub id: SourceId,
    pub lookup: Lookup<'a>,
    pub rule: Rule,
    pub selection: Selection,
    /// Pods start without it, so they may be running without it.
    pub optional: bool,
    /// Only a regular expression ties it to the workload.
    pub by_pattern: bool,
}

/// Why a source does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Skip {
    #[error("{0}")]
    Exempt(&'static str),
    #[error("the source is in another namespace")]
    OtherNamespace,
    #[error("the source carries the ignore annotation")]
    SourceIgnored,
    #[error("the workload's exclude list names it")]
    Excluded,
    #[error("no container uses it, and no named list matches it")]
    NotReferenced,
    #[error("the workload has the search annotation, but the source lacks match")]
    NoMatchAnnotation,
    #[error("the workload's auto annotation is not true")]
    OptedOut,
    #[error("no annotation of the workload covers it")]
    NotOptedIn,
    #[error("the workload's operator has made it, and restarts for it by itself")]
    MadeByOperator,
}

/// The verdict on one source. The first step that gives an answer wins, in Reloader's order.
pub fn usage<'a>(workload: &Workload, id: &SourceId, lookup: Lookup<'a>) -> Result<Use<'a>, Skip> {
    let (policy, source) = (&workload.policy, lookup.source());
    let rules = policy.rules(id.kind);
    let extra_rule = policy.extra_rule(id);
    let is_extra = extra_rule.is_some();
    let is_local = id.namespace == workload.id.namespace;
    if let Some(why) = workload.exempt {
        return Err(Skip::Exempt(why));
    }
    if !is_local && !is_extra {
        return Err(Skip::OtherNamespace);
    }
    if source.is_some_and(|source| source.ignored) {
        return Err(Skip::SourceIgnored);
    }
    if rules.excluded.contains(&id.name) {
        return Err(Skip::Excluded);
    }

    let reference = workload.template.reference(id);
    let rule = if is_local && rules.named.iter().any(|pattern| pattern.matches(&id.name)) {
        Rule::NamedList
    } else if let Some(rule) = extra_rule {
        rule
    } else if reference.is_none() {
        return Err(Skip::NotReferenced);
    } else if source.is_some_and(|it| workload.template.owners.binary_search(&it.owner).is_ok()) {
        return Err(Skip::MadeByOperator);
    } else {
        // A source that is not there may come with `match`; its absence is worth recording.
        match (source.map(|source| source.matched), rules.referenced) {
            (Some(true), _) | (None, None) if rules.search => Rule::Search,
            (_, Some(rule)) => rule,
            _ if rules.search => return Err(Skip::NoMatchAnnotation),
            _ if rules.opted_out => return Err(Skip::OptedOut),
            _ => return Err(Skip::NotOptedIn),
        }
    };

    let is_whole = policy.keys == KeyScope::All
        || matches!(rule, Rule::NamedList | Rule::WaveExtra | Rule::Listed);
    let selection = match reference {
        Some(reference) if !is_whole => reference.visible.clone(),
        _ => Selection::all(),
    };
    let is_spelt_out = |pattern: &Pattern| pattern.name() == Some(&id.name);
    Ok(Use {
        id: id.clone(),
        lookup,
        rule,
        selection: selection
            .without(&policy.ignored_keys)
            .without(source.map_or(&[], |source| &source.ignored_keys)),
        optional: reference.map_or(is_extra, |reference| reference.optional),
        by_pattern: reference.is_none() && !is_extra && !rules.named.iter().any(is_spelt_out),
    })
}

/// Every source that the workload references, names or matches, whether or not it counts; sorted.
pub fn candidates(workload: &Workload, sources: &Sources) -> Vec<SourceId> {
    named_and(workload, &pattern_matches(workload, sources))
}

/// The existing sources that the workload's regular expressions match. It tries every name.
pub(crate) fn pattern_matches(workload: &Workload, sources: &Sources) -> Vec<SourceId> {
    let kinds = SourceKind::ALL.into_iter();
    kinds
        .filter(|kind| expressions(workload, *kind).next().is_some())
        .flat_map(|kind| sources.in_namespace(kind, &workload.id.namespace))
        .filter(|id| is_pattern_match(workload, id))
        .cloned()
        .collect()
}

pub(crate) fn is_pattern_match(workload: &Workload, id: &SourceId) -> bool {
    id.namespace == workload.id.namespace
        && expressions(workload, id.kind).any(|pattern| pattern.matches(&id.name))
}

pub(crate) fn expressions(workload: &Workload, kind: SourceKind) -> impl Iterator<Item = &Pattern> {
    let named = workload.policy.rules(kind).named.iter();
    named.filter(|pattern| pattern.is_expression())
}

/// The sources that the workload references or spells out, and `others`; sorted.
pub(crate) fn named_and<'a>(
    workload: &Workload,
    others: impl IntoIterator<Item = &'a SourceId>,
) -> Vec<SourceId> {
    let (policy, namespace) = (&workload.policy, &workload.id.namespace);
    let references = workload.template.references.iter();
    let mut ids: Vec<SourceId> = references
        .map(|reference| reference.source.clone())
        .chain(policy.extras.iter().cloned())
        .chain(others.into_iter().cloned())
        .collect();
    for kind in SourceKind::ALL {
        let names = policy.rules(kind).named.iter().filter_map(Pattern::name);
        ids.extend(names.map(|name| SourceId::new(kind, namespace.clone(), name.clone())));
    }
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// The sources that count, sorted. `remembered` adds those that a pattern matched before they went.
pub fn uses<'a, 'b>(
    workload: &Workload,
    sources: &'a Sources,
    remembered: impl IntoIterator<Item = &'b SourceId>,
) -> Vec<Use<'a>> {
    let mut others = pattern_matches(workload, sources);
    others.extend(remembered.into_iter().cloned());
    uses_among(workload, sources, &others)
}

/// As [`uses`], for a caller that has the patterns' matches among `others` already.
pub(crate) fn uses_among<'a, 'b>(
    workload: &Workload,
    sources: &'a Sources,
    others: impl IntoIterator<Item = &'b SourceId>,
) -> Vec<Use<'a>> {
    named_and(workload, others)
        .iter()
        .filter_map(|id| usage(workload, id, sources.lookup(id)).ok())
        .collect()
}

/// A source, or a key of one, without which new pods cannot start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub source: SourceId,
    pub key: Option<Name>,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => write!(f, "key {key} of {} is missing", self.source),
            None => write!(f, "{} is missing", self.source),
        }
    }
}

/// Everything that the pods require and that is known to be absent, counted or not.
pub fn missing(workload: &Workload, sources: &Sources) -> Vec<Missing> {
    let mut missing = Vec::new();
    for reference in workload
        .template
        .references
        .iter()
        .filter(|reference| !reference.optional)
    {
        let absent = |key: Option<&Name>| Missing {
            source: reference.source.clone(),
            key: key.cloned(),
        };
        match sources.lookup(&reference.source) {
            Lookup::Missing
                if reference.source.kind == SourceKind::Secret
                    && workload.may_await_synced_secret() => {}
            Lookup::Missing => missing.push(absent(None)),
            Lookup::Present(source) => {
                let keys = reference.required_keys.iter();
                missing.extend(
                    keys.filter(|key| source.content.get(key).is_none())
                        .map(Some)
                        .map(absent),
                );
            }
            Lookup::Unknown => {}
        }
    }
    missing.dedup();
    missing
}
