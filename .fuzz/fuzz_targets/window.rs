//! A window survives being written and read again, and opens within two weeks of any instant.
#![no_main]

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;
use reroll::pace::window::Window;

const DAY: i64 = 24 * 3600;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(window) = text.parse::<Window>() else {
        return;
    };
    assert_eq!(window.to_string().parse().as_ref(), Ok(&window));

    // The instant comes from the text, so that a seed is a window as a user writes it.
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
    let now = Timestamp::from_second(1_700_000_000 + i64::from(hash as u32 / 8)).unwrap();
    let opening = window.next_open(now).expect("an opening");
    assert!((0..15 * DAY).contains(&(opening.as_second() - now.as_second())));
    assert_eq!(window.next_open(opening), Some(opening));
});
