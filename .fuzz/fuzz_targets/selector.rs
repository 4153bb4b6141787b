//! The text that goes to the API server means what the user's text meant.
#![no_main]

use reroll::settings::Selector;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<Selector>() {
        Ok(selector) => assert_eq!(selector.to_string().parse(), Ok(selector)),
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
});
