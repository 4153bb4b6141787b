//! A manifest reads the same as JSON and as Windows saves it, and no error quotes a Secret's value.
#![no_main]

// Private to the library, and finds `text` at the root of this crate as it does there.
#[allow(dead_code)]
#[path = "../../src/cli/manifest/mod.rs"]
mod manifest;

use reroll::text;
use serde_json::Value;

const SECRET: &str =
    "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  password: ";
/// The seeds hold this word in many places.
const VALUE: &str = "hunter2";

fn decode(text: &str) -> anyhow::Result<Vec<Value>> {
    manifest::decode("input", text.as_bytes(), &mut Default::default())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let objects = manifest::decode("input", bytes, &mut Default::default()).ok();
    if let Some(objects) = &objects {
        let is_typed = |it: &Value| it["apiVersion"].is_string() && it["kind"].is_string();
        assert!(objects.iter().all(is_typed));
        // serde_json does not read every fraction back exactly, so both sides take the same path.
        let lines: Vec<String> = objects.iter().map(Value::to_string).collect();
        let expected = lines
            .iter()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        assert!(decode(&lines.join("\n")).unwrap().into_iter().eq(expected));
    }

    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    if text.contains(['\r', '\u{feff}']) {
        return;
    }
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(decode(&windows).ok(), objects);

    if let Err(error) = decode(&format!("{SECRET}{}", text.replace('\n', "\n    "))) {
        assert!(!format!("{error:#}").contains(VALUE), "{error:#}");
    }
});
