//! Digests, and the key that keeps them from being guessed.

use std::fmt;

use ring::hmac;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

use super::SourceId;

/// The first 64 bits of a hash. Enough to notice a change: without the key nobody can search for
/// a collision.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 8]);

impl Digest {
    pub(crate) const ONES: Self = Self([0xff; 8]);

    /// Hashes parts that are public or already keyed. Never pass it a value.
    pub fn of<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Self {
        let mut hasher = Hasher::default();
        for part in parts {
            hasher.add(part.as_ref());
        }
        hasher.finish()
    }

    /// Identifies the text of a record, to the controller and to the command line.
    pub(crate) fn of_record(text: &str) -> Self {
        Self::of([text])
    }

    fn as_hex<'a>(&self, buffer: &'a mut [u8; 16]) -> &'a str {
        let written = hex::encode_to_slice(self.0, buffer).ok();
        written
            .and_then(|()| str::from_utf8(buffer).ok())
            .unwrap_or_default()
    }

    fn truncating(sha256: &[u8]) -> Self {
        Self(std::array::from_fn(|index| sha256[index]))
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_hex(&mut [0; 16]))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_hex(&mut [0; 16]))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = hex::FromHex::from_hex(String::deserialize(deserializer)?);
        bytes.map(Self).map_err(serde::de::Error::custom)
    }
}

/// Builds a [`Digest::of`] part by part. Most parts are a few bytes, so they are hashed in one go.
pub(super) struct Hasher(Vec<u8>);

impl Default for Hasher {
    fn default() -> Self {
        Self(Vec::with_capacity(1024))
    }
}

impl Hasher {
    pub(super) fn add(&mut self, part: &[u8]) {
        self.0.extend_from_slice(&length_prefix(part));
        self.0.extend_from_slice(part);
    }

    pub(super) fn finish(self) -> Digest {
        Digest::truncating(&Sha256::digest(self.0))
    }
}

/// Keeps `a` = `1;b=2` apart from `a` = `1`, `b` = `2`.
fn length_prefix(part: &[u8]) -> [u8; 8] {
    (part.len() as u64).to_be_bytes()
}

/// The installation's HMAC key. Every value goes through it, and on a processor without SHA
/// instructions ring's assembly is much quicker than sha2.
#[derive(Clone)]
pub struct Key(hmac::Key);

impl Key {
    pub const LENGTH: usize = 32;

    pub fn new(bytes: &[u8; Self::LENGTH]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, bytes))
    }

    /// Names the key in records without revealing it.
    pub fn id(&self) -> Digest {
        self.sign(&[b"reroll key id"])
    }

    /// The digest of one entry. It covers the source's identity, or a tenant could test guesses
    /// at a value by storing them in a Secret of their own.
    pub fn entry(&self, source: &SourceId, key: &str, value: &[u8]) -> Digest {
        self.sign(&[
            source.kind.name().as_bytes(),
            source.namespace.as_bytes(),
            source.name.as_bytes(),
            key.as_bytes(),
            value,
        ])
    }

    fn sign(&self, parts: &[&[u8]]) -> Digest {
        let mut mac = hmac::Context::with_key(&self.0);
        for part in parts {
            mac.update(&length_prefix(part));
            mac.update(part);
        }
        Digest::truncating(mac.sign().as_ref())
    }
}
