//! One item of a named list, and the bound on what a list's regular expressions may cost.

use regex_lite::{Regex, RegexBuilder};

use super::Name;

const MAX_LENGTH: usize = 1024;
/// For one list. Compiling it and matching a name both take time in proportion to this.
const MAX_COMPILED_BYTES: usize = 64 * 1024;
/// Enough for an expression without a counted repetition, so that most compile at the first try.
const BYTES_PER_CHARACTER: usize = 40;
const ANCHORING_BYTES: usize = 256;
/// The matcher's memory is the compiled size times the groups, so groups multiply the charge.
const GROUPS_PER_CHARGE: usize = 8;

/// A regular expression that must match a whole name.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: Name,
    /// Absent for the commonest item by far, one that reads as a name.
    expression: Option<Box<Regex>>,
}

/// The bytes that a list's regular expressions may still take.
pub(crate) struct PatternBudget(usize);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum PatternError {
    #[error("{0}; write names or regular expressions, such as app-.*")]
    Invalid(String),
    #[error(
        "the list's regular expressions compile to more than the limit of {} KiB, so this one and \
         those after it are skipped; use fewer, or lower counts such as {{250}}",
        MAX_COMPILED_BYTES >> 10
    )]
    OverBudget,
}

impl Default for PatternBudget {
    fn default() -> Self {
        Self(MAX_COMPILED_BYTES)
    }
}

impl PatternBudget {
    /// One charge that does not fit empties the budget, so failing again and again costs nothing.
    fn charge(&mut self, bytes: usize) -> Result<(), PatternError> {
        let left = self.0.checked_sub(bytes);
        self.0 = left.unwrap_or(0);
        left.map(drop).ok_or(PatternError::OverBudget)
    }

    /// regex-lite does not tell the compiled size, so its limit is raised until the expression fits.
    fn compile(&mut self, text: &str) -> Result<Regex, PatternError> {
        let mut size = ANCHORING_BYTES + BYTES_PER_CHARACTER * text.len();
        self.charge(size)?;
        // Alone first, or `a)|(b` would break out of the group and lose an anchor.
        compile_within(text, 0)?;
        let anchored = format!("^(?:{text})$");
        loop {
            if let Some(regex) = compile_within(&anchored, size)? {
                self.charge(size * (regex.captures_len() / GROUPS_PER_CHARGE))?;
                return Ok(regex);
            }
            let more = (size / 2).min(self.0).max(1);
            self.charge(more)?;
            size += more;
        }
    }
}

/// `None` if the expression is valid, but needs more than `size` bytes.
fn compile_within(expression: &str, size: usize) -> Result<Option<Regex>, PatternError> {
    match RegexBuilder::new(expression).size_limit(size).build() {
        Ok(regex) => Ok(Some(regex)),
        Err(error) if error.to_string().contains("size limit") => Ok(None),
        Err(error) => Err(PatternError::Invalid(error.to_string())),
    }
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        Self::within(text, &mut PatternBudget::default()).map_err(|error| match error {
            PatternError::Invalid(why) => why,
            PatternError::OverBudget => error.to_string(),
        })
    }

    pub(crate) fn within(text: &str, budget: &mut PatternBudget) -> Result<Self, PatternError> {
        if text.len() > MAX_LENGTH {
            let why = format!("it is longer than {MAX_LENGTH} bytes");
            return Err(PatternError::Invalid(why));
        }
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
        let expression = if text.chars().all(is_name) {
            None
        } else {
            Some(Box::new(budget.compile(text)?))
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
        let fits = |(own, other)| own == other || own == b'.';
        match &self.expression {
            Some(expression) => expression.is_match(name),
            None => self.text.len() == name.len() && self.text.bytes().zip(name.bytes()).all(fits),
        }
    }

    /// The source that the item names, if it reads as a name. Its dots still match any character.
    pub fn name(&self) -> Option<&Name> {
        self.expression.is_none().then_some(&self.text)
    }

    /// Whether it can match more than one name.
    pub fn is_expression(&self) -> bool {
        self.expression.is_some() || self.text.contains('.')
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many copies of an item one list takes, up to 1,000.
    fn capacity(text: &str) -> usize {
        let mut budget = PatternBudget::default();
        let is_taken = |_: &usize| Pattern::within(text, &mut budget).is_ok();
        (0..1000).filter(is_taken).count()
    }

    #[test]
    fn a_list_takes_many_ordinary_items_and_few_costly_ones() {
        assert_eq!(capacity("tls.example.com"), 1000);
        assert!(capacity("app-.*-config") >= 64);
        assert!(capacity("payments-(eu|us)-[0-9a-f]{10}") >= 40);
        assert_eq!(capacity("(?:.*a?){250}z1"), 1);
        assert_eq!(capacity("(?:a{99}){99}"), 0);
        assert_eq!(capacity(&"()".repeat(300)), 0);
    }

    #[test]
    fn items_that_fail_use_up_the_budget_too() {
        for (text, copies) in [("(?:a{99}){99}", 1), ("(", 1000)] {
            let mut budget = PatternBudget::default();
            (0..copies).for_each(|_| drop(Pattern::within(text, &mut budget)));
            let next = Pattern::within("a.*", &mut budget);
            assert_eq!(next, Err(PatternError::OverBudget));
        }
    }

    #[test]
    fn a_dot_in_a_name_matches_any_one_character() {
        let pattern = Pattern::new("a.b").unwrap();
        let matches = ["a.b", "a-b", "ab", "a.bc", "a.c"].map(|name| pattern.matches(name));
        assert_eq!(matches, [true, true, false, false, false]);
        assert!(pattern.is_expression());
    }
}
