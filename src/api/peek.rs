//! Reads one text out of a JSON object, and nothing after it.

use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub(crate) const RESOURCE_VERSION: &[&str] = &["metadata", "resourceVersion"];

/// The server sends an event's type and an object's version before the bulk, which so is not read.
pub(crate) fn peek(json: &[u8], path: &[&str]) -> serde_json::Result<String> {
    let mut found = None;
    let search = PathToText {
        path,
        found: &mut found,
    };
    // serde_json counts it as an error that we stop early.
    let ending = search.deserialize(&mut serde_json::Deserializer::from_slice(json));
    let absent = || Error::custom(format!("it has no {}", path.join(".")));
    found.ok_or_else(|| ending.err().unwrap_or_else(absent))
}

struct PathToText<'a> {
    path: &'a [&'a str],
    found: &'a mut Option<String>,
}

impl<'de> DeserializeSeed<'de> for PathToText<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.path {
            [] => String::deserialize(deserializer).map(|text| *self.found = Some(text)),
            _ => deserializer.deserialize_map(self),
        }
    }
}

impl<'de> Visitor<'de> for PathToText<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if let [first, path @ ..] = self.path
                && *first == key
            {
                return map.next_value_seed(PathToText { path, ..self });
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

#[test]
fn only_the_text_at_the_path_counts_wherever_it_stands() {
    let read = |json: &str| peek(json.as_bytes(), &["a", "b"]).ok();
    for json in [
        r#"{"a":{"b":"it","c":not read"#,
        r#"{"\"a":{"b":"x"},"c":{"a":{"b":"y"}},"a":{"a":[],"b":"it"}}"#,
    ] {
        assert_eq!(read(json).as_deref(), Some("it"), "{json}");
    }
    for json in [
        r#"{"b":"x"}"#,
        r#"{"a":{"b":1}}"#,
        r#"{"a":{},"b":"x"}"#,
        r#"{"c":"#,
        "[1]",
        "",
    ] {
        assert_eq!(read(json), None, "{json}");
    }
}
