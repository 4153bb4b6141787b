//! Splits a file's text into documents, within limits.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, Spanned, UserMessageFormatter,
};

use super::{Fault, MAX_BYTES, locate};

const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 4_000_000;
const MAX_ALIAS_EXPANSION: usize = 250_000;

pub(super) struct Document {
    pub line: usize,
    pub value: Value,
}

pub(super) fn documents(text: &str) -> Result<Vec<Document>, Fault> {
    // kubectl also takes JSON objects one after another, which YAML cannot express.
    match json_documents(text) {
        Some(documents) => Ok(documents),
        None => yaml_documents(text),
    }
}

fn json_documents(text: &str) -> Option<Vec<Document>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut documents, mut start, mut line) = (Vec::new(), 0, 1);
    while let Some(value) = stream.next() {
        let value = value.ok().filter(Value::is_object)?;
        let source = text.get(start..stream.byte_offset())?;
        let (gap, object) = source.split_once('{')?;
        line += gap.matches('\n').count();
        documents.push(Document { line, value });
        line += object.matches('\n').count();
        start = stream.byte_offset();
    }
    Some(documents)
}

fn yaml_documents(text: &str) -> Result<Vec<Document>, Fault> {
    // kubectl reads YAML 1.1: `no` is a boolean, `0644` is octal, and the last duplicate wins.
    let options = serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIAS_EXPANSION },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            max_documents: MAX_VALUES,
            max_total_scalar_bytes: MAX_BYTES,
            max_aliases: MAX_ALIAS_EXPANSION,
            max_anchors: MAX_ALIAS_EXPANSION,
            max_merge_keys: MAX_ALIAS_EXPANSION,
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents = serde_saphyr::from_multiple_with_options::<Spanned<Value>>(text, options);
    let documents = documents.map_err(|error| {
        let (line, column) = error
            .location()
            .map_or((1, 1), |at| (at.line(), at.column()));
        Fault {
            place: locate::key_at(text, line as usize, column as usize),
            problem: describe(&error),
        }
    })?;
    let documents = documents.into_iter().map(|document| Document {
        line: document.referenced.line() as usize,
        value: document.value,
    });
    Ok(documents.collect())
}

/// Passes on only those of the parser's messages that are known to quote nothing.
fn describe(error: &Error) -> String {
    let too_deep = || format!("the nesting is deeper than the limit of {MAX_DEPTH} levels");
    let too_many_aliases =
        || format!("aliases expand to more than the limit of {MAX_ALIAS_EXPANSION} values");
    match error {
        Error::AliasError { error, .. } => describe(error),
        Error::AliasReplayLimitExceeded { .. } => too_many_aliases(),
        Error::AliasReplayStackDepthExceeded { .. } => too_deep(),
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => too_deep(),
            BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. } => {
                format!(
                    "aliases expand to more than the limit of {} MiB",
                    MAX_BYTES >> 20
                )
            }
            BudgetBreach::Nodes { .. }
            | BudgetBreach::Events { .. }
            | BudgetBreach::Documents { .. } => {
                format!("the file holds more than the limit of {MAX_VALUES} values")
            }
            _ => too_many_aliases(),
        },
        Error::ExternalMessage { source, .. } => match source.as_ref() {
            ExternalMessageSource::Parser(scan) => match scan.kind() {
                ErrorKind::RecursionLimitExceeded => too_deep(),
                ErrorKind::UnexpectedCharacter { .. } | ErrorKind::Custom(_) => {
                    "bad YAML: a character that is allowed only inside quotes".into()
                }
                _ => format!("bad YAML: {}", scan.info()),
            },
            _ => "bad YAML".into(),
        },
        Error::UnknownAnchor { .. } => {
            "bad YAML: an alias without an anchor; quote a value that starts with *".into()
        }
        Error::MergeValueNotMapOrSeqOfMaps { .. } | Error::InvalidBinaryBase64 { .. } => {
            serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, error)
                .into_owned()
        }
        _ => "a key or value that JSON cannot hold; quote it, or render the template first".into(),
    }
}
