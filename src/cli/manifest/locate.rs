//! Finds the line of a key, and the key at a line. Runs only once something is wrong.

use std::fmt;
use std::ops::ControlFlow;

use serde_saphyr::granit_parser::{Event, Parser};

use crate::text::truncate;

#[derive(Debug, PartialEq)]
pub(super) struct Place {
    line: usize,
    path: Vec<String>,
}

impl Place {
    pub(super) fn line(line: usize) -> Self {
        let path = Vec::new();
        Self { line, path }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.line)?;
        if !self.path.is_empty() {
            write!(f, ", at {}", truncate(&self.path.join("."), 200))?;
        }
        Ok(())
    }
}

/// Where `path` is in the document that starts at `first_line`. A key that came from an alias is
/// placed at the nearest key above it.
pub(super) fn find(text: &str, first_line: usize, path: &[String]) -> Place {
    let skipped = first_line.saturating_sub(1);
    let start: usize = text.split_inclusive('\n').take(skipped).map(str::len).sum();
    let (mut line, mut depth) = (first_line, 0);
    walk(text.get(start..).unwrap_or_default(), |here, (at, _)| {
        if here.is_empty() && depth > 0 {
            return ControlFlow::Break(());
        }
        if here.len() > depth && path.starts_with(here) {
            (line, depth) = (skipped + at, here.len());
        }
        ControlFlow::Continue(())
    });
    Place {
        line,
        path: path.to_vec(),
    }
}

/// The last key that starts before a position.
pub(super) fn key_at(text: &str, line: usize, column: usize) -> Place {
    let mut path = Vec::new();
    walk(text, |here, position| {
        if position >= (line, column) {
            return ControlFlow::Break(());
        }
        // Only the last step is new, and copying long keys for each node below them would be slow.
        path.truncate(here.len().saturating_sub(1));
        path.extend(here.last().cloned());
        ControlFlow::Continue(())
    });
    // What looks like a key inside a Secret's value is part of that value.
    if let Some(data) = path
        .iter()
        .position(|key| key == "data" || key == "stringData")
    {
        path.truncate(data + 2);
    }
    Place { line, path }
}

/// Visits each document's start, each key and each item of a list, up to the first syntax error.
fn walk(text: &str, mut visit: impl FnMut(&[String], (usize, usize)) -> ControlFlow<()>) {
    // For each open collection: whether it is a map, and how many nodes it has had.
    let mut open: Vec<(bool, usize)> = Vec::new();
    let mut path: Vec<String> = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if event.is_node() {
            let step = match open.last_mut() {
                Some((is_map, seen)) => {
                    let index = std::mem::replace(seen, *seen + 1);
                    let key = || event.scalar().map_or("?", |(key, _)| key).to_owned();
                    if *is_map {
                        (index % 2 == 0).then(key)
                    } else {
                        Some(index.to_string())
                    }
                }
                None => None,
            };
            if step.is_some() || open.is_empty() {
                path.truncate(open.len().saturating_sub(1));
                path.extend(step);
                if visit(&path, (span.start.line(), span.start.col() + 1)).is_break() {
                    return;
                }
            }
        }
        match event {
            Event::MappingStart(..) => open.push((true, 0)),
            Event::SequenceStart(..) => open.push((false, 0)),
            Event::MappingEnd | Event::SequenceEnd => drop(open.pop()),
            _ => {}
        }
    }
}
