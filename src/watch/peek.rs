//! Reads one field of a JSON object, and nothing after it.

use std::fmt;

use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The server sends an event's type and an object's metadata before the bulk, which only the
/// object's own decoder then has to read.
pub(super) fn peek<'a, T: Deserialize<'a>>(json: &'a [u8], key: &str) -> serde_json::Result<T> {
    let mut found = None;
    let field = Field {
        key,
        found: &mut found,
    };
    // serde_json counts it as an error that we stop early.
    let ending = serde_json::Deserializer::from_slice(json).deserialize_map(field);
    found.ok_or_else(|| {
        ending
            .err()
            .unwrap_or_else(|| Error::custom(format!("it has no {key}")))
    })
}

struct Field<'a, T> {
    key: &'a str,
    found: &'a mut Option<T>,
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Field<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == self.key {
                *self.found = Some(map.next_value()?);
                break;
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

#[test]
fn only_the_objects_own_field_counts_wherever_it_stands() {
    let read = |json: &str| peek::<u8>(json.as_bytes(), "a").ok();
    assert_eq!(read(r#"{"a":1,"b":not read"#), Some(1));
    assert_eq!(read(r#"{"\"b":{"a":2},"c":"\"a\":3","a":1}"#), Some(1));
    for json in [r#"{"b":{"a":2}}"#, r#"{"a":"x"}"#, r#"{"b":"#, "[1]", ""] {
        assert_eq!(read(json), None, "{json}");
    }
}
