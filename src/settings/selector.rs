//! Reads Kubernetes label selectors, which kube can match and print but not parse.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use kube::core::{Expression, SelectorExt};

use super::scalars::{is_label_value, is_qualified_name};
use crate::text::quoted;

/// Also reads Reloader's older forms: `key:value`, `key:*` and `key=*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(kube::core::Selector);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a requirement such as team=a, tier!=db, !legacy or env in (dev,test)", quoted(.0))]
pub struct SelectorError(String);

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.matches(labels)
    }

    /// Whether no labels at all can match it, as with `team=a,team=b`.
    pub(crate) fn is_contradictory(&self) -> bool {
        let mut by_key = BTreeMap::<String, Vec<Expression>>::new();
        for expression in self.0.clone() {
            let (key, _) = operands(&expression);
            by_key.entry(key.clone()).or_default().push(expression);
        }
        by_key.iter().any(|(key, expressions)| {
            let named = expressions.iter().flat_map(|it| operands(it).1);
            // No requirement can name this, so it stands for every other value.
            let values = named.cloned().chain(["*".into()]);
            let labelled = values.map(|value| BTreeMap::from([(key.clone(), value)]));
            let mut candidates = labelled.chain([BTreeMap::new()]);
            !candidates.any(|labels| expressions.iter().all(|it| it.matches(&labels)))
        })
    }
}

fn operands(expression: &Expression) -> (&String, Vec<&String>) {
    match expression {
        Expression::In(key, values) | Expression::NotIn(key, values) => {
            (key, values.iter().collect())
        }
        Expression::Equal(key, value) | Expression::NotEqual(key, value) => (key, vec![value]),
        Expression::Exists(key) | Expression::DoesNotExist(key) => (key, Vec::new()),
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut in_set = false;
        let requirements = text.split(|character| {
            in_set = (in_set || character == '(') && character != ')';
            character == ',' && !in_set
        });
        let expressions = requirements
            .map(str::trim)
            .map(|text| parse_requirement(text).ok_or_else(|| SelectorError(text.into())));
        expressions.collect::<Result<_, _>>().map(Self)
    }
}

fn parse_requirement(text: &str) -> Option<Expression> {
    if let Some(absent) = text.strip_prefix('!') {
        return Some(Expression::DoesNotExist(key(absent)?));
    }
    if let Some((head, set)) = text.split_once('(') {
        let values = set.strip_suffix(')')?.split(',').map(value);
        let values = values.collect::<Option<BTreeSet<_>>>()?;
        return match head.trim().rsplit_once(char::is_whitespace)? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, unwanted)) = text.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, value(unwanted)?));
    }
    match text.split_once("==").or(text.split_once(['=', ':'])) {
        Some((name, wanted)) if wanted.trim() == "*" => Some(Expression::Exists(key(name)?)),
        Some((name, wanted)) => Some(Expression::Equal(key(name)?, value(wanted)?)),
        None => Some(Expression::Exists(key(text)?)),
    }
}

fn key(text: &str) -> Option<String> {
    is_qualified_name(text.trim()).then(|| text.trim().into())
}

fn value(text: &str) -> Option<String> {
    is_label_value(text.trim()).then(|| text.trim().into())
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_selector_that_no_labels_match_is_contradictory() {
        for (text, expected) in [
            ("team=a,team=b", true),
            ("team,!team", true),
            ("team=a,team!=a", true),
            ("team in (a,b),tier=db,team notin (a,b)", true),
            ("team in (a,b),team!=a", false),
            ("team,team!=a", false),
            ("!team,team!=a", false),
            ("team=a,tier=b", false),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.is_contradictory(), expected, "{text}");
        }
    }
}
