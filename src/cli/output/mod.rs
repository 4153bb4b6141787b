//! Everything that the commands print. Text becomes printable here, so no caller can forget it.

mod line;
mod table;

use std::io::{ErrorKind, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::Value;

pub use line::{Line, Page, Tree, width_of};
pub use table::Table;

use super::args::DataFormat;
use crate::text::printable;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const PENDING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

/// Whether anyone still reads what we print.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pipe {
    Open,
    Closed,
}

/// The columns and rows of the terminal, if standard output is one.
pub fn terminal() -> Option<(usize, usize)> {
    let (width, height) = terminal_size::terminal_size_of(std::io::stdout())?;
    Some((width.0.into(), height.0.into()))
}

/// An empty page as wide as the terminal; in a pipe nothing is wrapped.
pub fn page() -> Page {
    Page::new(terminal().map(|(columns, _)| columns))
}

/// Writes to standard output, without colour unless the terminal and `NO_COLOR` allow it.
pub fn print(text: &str) -> std::io::Result<Pipe> {
    print_raw(&coloured(text)?)
}

/// `text` with its colours, or stripped of them, as standard output calls for.
pub fn coloured(text: &str) -> std::io::Result<Vec<u8>> {
    let mut buffer =
        anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&std::io::stdout()));
    buffer.write_all(text.as_bytes())?;
    Ok(buffer.into_inner())
}

/// Writes to standard output as is.
pub fn print_raw(bytes: &[u8]) -> std::io::Result<Pipe> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Pipe::Closed),
        result => result.map(|()| Pipe::Open),
    }
}

pub fn note(message: &str) {
    tell(Line::styled(ACCENT, "note: ").plain(message));
}

pub fn error(message: &str) {
    tell(Line::styled(BAD.bold(), "error: ").plain(message));
}

/// Asks for a yes or a no; `None` unless a person is there to answer.
pub(super) fn confirm(question: &str) -> std::io::Result<Option<bool>> {
    if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
        return Ok(None);
    }
    write!(anstream::stderr(), "{} [y/N] ", printable(question))?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(Some(matches!(
        answer.trim().to_lowercase().as_str(),
        "y" | "yes"
    )))
}

fn tell(line: Line) {
    let width = terminal_size::terminal_size_of(std::io::stderr());
    let mut page = Page::new(width.map(|(columns, _)| columns.0.into()));
    page.wrapped("", "  ", &line);
    // With standard error gone there is nobody left to tell.
    let _ = anstream::stderr().write_all(page.text().as_bytes());
}

pub fn print_data(format: DataFormat, data: &impl Serialize) -> anyhow::Result<()> {
    print(&match format {
        DataFormat::Json => json(data)?,
        DataFormat::Yaml => yaml(data)?,
    })?;
    Ok(())
}

pub fn json(data: &impl Serialize) -> anyhow::Result<String> {
    Ok(format!("{:#}\n", printable_value(data)?))
}

pub fn json_line(data: &impl Serialize) -> anyhow::Result<String> {
    Ok(format!("{}\n", printable_value(data)?))
}

pub fn yaml(data: &impl Serialize) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(&printable_value(data)?)?)
}

/// JSON escapes only some control characters, and `jq -r` would hand the rest to a terminal.
fn printable_value(data: &impl Serialize) -> serde_json::Result<Value> {
    fn escape(value: &mut Value) {
        match value {
            Value::String(text) => *text = printable(text).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(escape),
            Value::Object(fields) => fields.values_mut().for_each(escape),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(data)?;
    escape(&mut value);
    Ok(value)
}

/// `1 workload`, `2 workloads`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
