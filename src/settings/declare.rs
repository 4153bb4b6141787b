//! Turns one declaration of a setting into its field, its default, its three names and its help.

use serde_json::Value;

use super::Settings;
use super::codec::Shape;

/// What the layers need to know of a setting, whatever its type.
pub(super) struct Spec {
    pub field: &'static str,
    pub group: &'static str,
    pub doc: &'static str,
    pub shape: Shape,
    /// Reloader v2 has this flag too, and so reads it from a variable without a prefix.
    pub from_reloader: bool,
    pub read: fn(&mut Settings, &Value) -> Result<(), String>,
    pub write: fn(&Settings) -> Value,
}

impl Spec {
    /// `maxConcurrentRollouts`
    pub fn key(&self) -> String {
        let mut words = self.field.split('_');
        let mut key = words.next().unwrap_or_default().to_owned();
        for word in words {
            let mut letters = word.chars();
            key.extend(letters.next().map(|first| first.to_ascii_uppercase()));
            key.extend(letters);
        }
        key
    }

    /// `REROLL_MAX_CONCURRENT_ROLLOUTS`
    pub fn variable(&self) -> String {
        format!("REROLL_{}", self.field.to_uppercase())
    }

    /// `max-concurrent-rollouts`
    pub fn flag(&self) -> String {
        self.field.replace('_', "-")
    }
}

/// Each entry reads `[reloader] name: Type = default => codec;` under its doc comment.
macro_rules! settings {
    (@flag) => { false };
    (@flag reloader) => { true };
    ($($group:literal {$(
        $(#[doc = $doc:literal])+
        $([$peer:ident])? $field:ident: $type:ty = $default:expr => $codec:expr;
    )+})+) => {
        /// Everything that can be configured, validated.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $($($(#[doc = $doc])+ pub $field: $type,)+)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($($field: $default,)+)+ }
            }
        }

        pub(super) const SPECS: &[Spec] = &[$($({
            const CODEC: Codec<$type> = $codec;
            Spec {
                field: stringify!($field),
                group: $group,
                doc: concat!($($doc),+),
                shape: CODEC.shape,
                from_reloader: settings!(@flag $($peer)?),
                read: |settings, value| (CODEC.read)(value).map(|read| settings.$field = read),
                write: |settings| (CODEC.write)(&settings.$field),
            }
        },)+)+];
    };
}

pub(super) use settings;
