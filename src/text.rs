//! Makes text from a cluster or a file safe to show, and guesses what a misspelt name meant.

use std::borrow::Cow;

const ELLIPSIS: &str = "...";

/// Escapes whatever could move a terminal's cursor, forge a log line or reorder what is displayed.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_disruptive) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_disruptive(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

pub fn is_disruptive(character: char) -> bool {
    // Line and paragraph separators, the bidirectional overrides and isolates, and the BOM.
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// Cuts `text` to at most `max_bytes`, including the `...` that marks the cut.
pub fn truncate(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let (room, mark) = match max_bytes.checked_sub(ELLIPSIS.len()) {
        Some(room) => (room, ELLIPSIS),
        None => (max_bytes, ""),
    };
    let kept = text.get(..text.floor_char_boundary(room));
    Cow::Owned(format!("{}{mark}", kept.unwrap_or_default()))
}

/// A user's value as a message shows it: in quotes, printable and short.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&truncate(text, 120)))
}

/// The candidate that `name` is most likely a slip for, if any is close. Case does not count.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let tolerance = (name.len() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= tolerance)
        .map(|candidate| {
            let distance = strsim::osa_distance(&name, &candidate.to_lowercase());
            (distance, candidate)
        })
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}

/// `; did you mean X?` to end a message with, or nothing.
pub fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, candidates)
        .map(|near| format!("; did you mean {}?", printable(near)))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_other_text_is_kept() {
        assert_eq!(printable("a\x1b[2J\r\nb"), r"a\u{1b}[2J\r\nb");
        assert_eq!(printable("\u{9b}\u{202e}"), r"\u{9b}\u{202e}");
        assert_eq!(printable("größe \"日本\" \\"), "größe \"日本\" \\");
    }

    #[test]
    fn truncation_never_exceeds_the_limit_or_splits_a_character() {
        let text = "aé日😀z😀日éa";
        for limit in 0..text.len() {
            let cut = truncate(text, limit);
            assert!(cut.len() <= limit, "{cut} exceeds {limit}");
            assert!(text.starts_with(cut.trim_end_matches('.')));
        }
        assert_eq!(truncate("abcdefgh", 6), "abc...");
        assert_eq!(truncate(text, text.len()), text);
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        let names = ["web", "worker", "app-config"];
        assert_eq!(nearest("wbe", names), Some("web"));
        assert_eq!(nearest("APP_CONFIG", names), Some("app-config"));
        assert_eq!(nearest("db", names), None);
    }
}
