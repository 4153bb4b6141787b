//! A mistake or a warning, and the line that fixes it.

use std::borrow::Cow;

use serde::Serialize;

use super::output::{ACCENT, Line, PENDING, Page};
use crate::settings::Selector;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// Stable, for scripts.
    pub code: &'static str,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Finding {
    pub fn new(code: &'static str, message: String) -> Self {
        Self {
            code,
            message,
            fix: None,
        }
    }

    pub fn fixed_by(self, fix: String) -> Self {
        Self {
            fix: Some(fix),
            ..self
        }
    }

    pub fn fixed_by_flag(self, flag: &str) -> Self {
        self.fixed_by(format!("start the controller with {flag}"))
    }

    /// `object` is as kubectl takes it. Only a selector of plain `key=value` terms spells its labels.
    pub fn fixed_by_labels(self, object: &str, selector: &Selector) -> Self {
        let terms = selector.to_string();
        match terms
            .split(',')
            .all(|term| term.contains('=') && !term.contains('!'))
        {
            true => self.fixed_by(format!(
                "kubectl label --overwrite {object} {}",
                terms.replace(',', " ")
            )),
            false => self.fixed_by(format!("give {object} labels that match {terms}")),
        }
    }

    pub fn render(&self, page: &mut Page) {
        page.wrapped(
            "",
            "  ",
            &Line::styled(PENDING.bold(), "! ").plain(&self.message),
        );
        if let Some(fix) = &self.fix {
            page.verbatim("  fix: ", &Line::styled(ACCENT, fix));
        }
    }
}

/// Quotes text from the cluster so that it stays one word in a line that the user will paste.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_inert = |c: char| c.is_ascii_alphanumeric() || "-_./=,:".contains(c);
    match !text.is_empty() && text.chars().all(is_inert) {
        true => Cow::Borrowed(text),
        false => Cow::Owned(format!("'{}'", text.replace('\'', r"'\''"))),
    }
}
