//! One item of a named list.

use regex_lite::{Regex, RegexBuilder};

use super::Name;

const MAX_LENGTH: usize = 1024;
const MAX_COMPILED_BYTES: usize = 64 * 1024;

/// A regular expression that must match a whole name.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: Name,
    /// Absent for the commonest item by far, a plain name.
    expression: Option<Box<Regex>>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("it is longer than {MAX_LENGTH} bytes"));
        }
        let compile = |expression: &str| {
            let compiled = RegexBuilder::new(expression)
                .size_limit(MAX_COMPILED_BYTES)
                .build();
            compiled.map_err(|error| error.to_string())
        };
        let expression = if text.chars().all(is_plain) {
            None
        } else {
            // Alone first, or `a)|(b` would break out of the group and lose an anchor.
            compile(text)?;
            Some(Box::new(compile(&format!("^(?:{text})$"))?))
        };
        Ok(Self {
            text: text.into(),
            expression,
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, name: &str) -> bool {
        match &self.expression {
            Some(expression) => expression.is_match(name),
            None => &*self.text == name,
        }
    }

    /// The source that the item names, if it reads as a name. Its dots still match any character.
    pub fn name(&self) -> Option<&Name> {
        self.text
            .chars()
            .all(|c| is_plain(c) || c == '.')
            .then_some(&self.text)
    }

    /// Whether it can match more than one name.
    pub fn is_expression(&self) -> bool {
        self.expression.is_some()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-'
}
