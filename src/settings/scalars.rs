//! Single values as people type them, in settings and in annotations alike.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use url::Url;

/// Go's limit, about 292 years. It keeps every deadline that we compute representable.
const LONGEST: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a duration such as 30s, 5m or 1h30m (the largest unit is h)")]
pub struct DurationError;

/// Reads Go's duration syntax, in any case and with spaces. Refuses empty and negative ones.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let text = text.to_lowercase();
    let words: Vec<&str> = text.split_whitespace().collect();
    let digit = |c: char| c.is_ascii_digit();
    // Dropping the space from `1 30s` would make it 130 seconds.
    let joins_numbers =
        |pair: &[&str]| matches!(pair, [a, b] if a.ends_with(digit) && b.starts_with(digit));
    let parsed: kube::core::Duration = words.concat().parse().map_err(|_| DurationError)?;
    let well_formed = text.contains(digit) && !words.windows(2).any(joins_numbers);
    if !well_formed || parsed.is_negative() || Duration::from(parsed) > LONGEST {
        return Err(DurationError);
    }
    Ok(parsed.into())
}

/// Writes what [`parse_duration`] reads: `1h30m`, `250ms`, `0s`.
pub fn format_duration(duration: Duration) -> String {
    let (seconds, nanos) = (duration.as_secs(), u64::from(duration.subsec_nanos()));
    let parts = [
        (seconds / 3600, "h"),
        (seconds / 60 % 60, "m"),
        (seconds % 60, "s"),
        (nanos / 1_000_000, "ms"),
        (nanos % 1_000_000, "ns"),
    ];
    let parts = parts.iter().filter(|(count, _)| *count > 0);
    let text: String = parts
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    if text.is_empty() { "0s".into() } else { text }
}

/// Reads Go's spellings of a boolean, in any case and with surrounding spaces.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Some(true),
        "0" | "f" | "false" => Some(false),
        _ => None,
    }
}

/// Whether `name` can name a namespace.
pub fn is_dns_label(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len())
        && name.bytes().all(allowed)
        && !name.starts_with('-')
        && !name.ends_with('-')
}

/// Whether `name` can name an API group, or prefix a label or annotation.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_label)
}

/// Whether `value` can be a label's value. The empty one can.
pub fn is_label_value(value: &str) -> bool {
    let punctuation = ['-', '_', '.'];
    let allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(&c);
    value.len() <= 63 && value.chars().all(allowed) && value.trim_matches(punctuation) == value
}

/// Whether `key` can be the key of a label or an annotation.
pub fn is_qualified_name(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("none", key));
    is_dns_subdomain(prefix) && !name.is_empty() && is_label_value(name)
}

/// A URL that is a credential, as a Slack hook's is. Only [`SecretUrl::expose`] reveals it.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretUrl(Url);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a URL that starts with http:// or https://")]
pub struct UrlError;

impl SecretUrl {
    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl FromStr for SecretUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let url = Url::parse(text.trim()).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or(UrlError)
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<redacted>")
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl serde::Serialize for SecretUrl {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
