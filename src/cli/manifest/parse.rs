//! Splits a file's text into documents, within limits.

use std::cell::Cell;
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, Spanned, UserMessageFormatter,
};

use super::allowance::{Allowance, MAX_BYTES, MAX_OBJECTS, too_many_objects, too_many_values};
use super::{Fault, locate};

const MAX_DEPTH: usize = 64;
/// Helm leaves an empty document for each template that renders nothing.
const MAX_DOCUMENTS: usize = 2 * MAX_OBJECTS;
const MAX_ALIAS_EXPANSION: usize = 250_000;

pub(super) struct Document {
    pub line: usize,
    pub value: Value,
}

pub(super) fn documents(text: &str, allowance: &mut Allowance) -> Result<Vec<Document>, Fault> {
    // kubectl also takes JSON objects one after another, which YAML cannot express.
    let mut stream = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    if stream.all(|document| document.is_ok()) {
        let values = count_json_values(text, allowance.values)?;
        if let Some(documents) = json_documents(text) {
            allowance.values -= values;
            return Ok(documents);
        }
    }
    yaml_documents(text, allowance)
}

/// Counts without building anything. Each key and value inside a document follows one of `{[,:`.
fn count_json_values(text: &str, limit: usize) -> Result<usize, Fault> {
    let (mut values, mut line, mut in_string) = (0, 1, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'\n' => line += 1,
            b'{' | b'[' | b',' | b':' if !in_string => values += 1,
            _ => {}
        }
        if values > limit {
            return Err(Fault::at(line, too_many_values()));
        }
    }
    Ok(values)
}

fn json_documents(text: &str) -> Option<Vec<Document>> {
    let mut stream = Deserializer::from_str(text).into_iter::<Value>();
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

fn yaml_documents(text: &str, allowance: &mut Allowance) -> Result<Vec<Document>, Fault> {
    // Parsing up to the limit takes seconds. A line of `---` starts a document wherever it stands.
    let mut starts = (1..).zip(text.lines()).filter(|(_, line)| *line == "---");
    if let Some((line, _)) = starts.nth(MAX_DOCUMENTS) {
        return Err(Fault::at(line, too_many_objects()));
    }
    // kubectl reads YAML 1.1: `no` is a boolean, `0644` is octal, and the last duplicate wins.
    let options = serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIAS_EXPANSION },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: allowance.values,
            // The limits on nodes and documents bound the events too.
            max_events: usize::MAX,
            max_documents: MAX_DOCUMENTS,
            max_total_scalar_bytes: allowance.expanded_bytes,
            max_aliases: MAX_ALIAS_EXPANSION,
            max_anchors: MAX_ALIAS_EXPANSION,
            max_merge_keys: MAX_ALIAS_EXPANSION,
            enforce_alias_anchor_ratio: false,
        },
    };
    let used = Rc::new(Cell::new((0, 0)));
    let options = options.with_budget_report({
        let used = Rc::clone(&used);
        move |report| used.set((report.nodes, report.total_scalar_bytes))
    });
    let documents = serde_saphyr::from_multiple_with_options::<Spanned<Value>>(text, options);
    let documents = documents.map_err(|error| {
        let (line, column) = error
            .location()
            .map_or((1, 1), |at| (at.line(), at.column()));
        let problem = describe(&error);
        if [too_many_values(), too_many_objects()].contains(&problem) {
            // No key is to blame, and finding one would read the whole text again.
            return Fault::at(line as usize, problem);
        }
        let place = locate::key_at(text, line as usize, column as usize);
        Fault { place, problem }
    })?;
    let (values, bytes) = used.get();
    allowance.values = allowance.values.saturating_sub(values);
    allowance.expanded_bytes = allowance.expanded_bytes.saturating_sub(bytes);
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
            BudgetBreach::Nodes { .. } => too_many_values(),
            BudgetBreach::Documents { .. } => too_many_objects(),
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
