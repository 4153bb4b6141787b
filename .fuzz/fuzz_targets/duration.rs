//! A duration survives being written and read again, and can be added to the clock.
#![no_main]

use reroll::settings::{format_duration, parse_duration};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(duration) = parse_duration(text) {
        assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        assert!(std::time::Instant::now().checked_add(duration).is_some());
    }
});
