//! The Secret that holds the HMAC key.

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};

use super::Services;
use crate::accessor::collection;
use crate::accessor::json::text;
use crate::api::ApiError;
use crate::fingerprint::Key;
use crate::pace::Backoff;
use crate::watch::{Query, Watcher};

const NAME: &str = "reroll-key";
const DATA_KEY: &str = "key";

pub struct KeyBytes([u8; Key::LENGTH]);

impl KeyBytes {
    pub fn key(&self) -> Key {
        Key::new(&self.0)
    }

    fn of(secret: &Value) -> Option<Self> {
        let bytes = BASE64_STANDARD
            .decode(text(&secret["data"][DATA_KEY]))
            .ok()?;
        bytes.try_into().ok().map(Self)
    }
}

/// Reads the key, or makes it at the first start. Keeps trying, and says why it is not ready.
pub async fn obtain(shared: &Services) -> KeyBytes {
    let mut backoff = Backoff::default();
    loop {
        match read_or_make(shared).await {
            Ok(key) => return key,
            Err(error) => {
                let why = format!(
                    "cannot get Secret {NAME} in namespace {}: {error:#}",
                    shared.namespace
                );
                tracing::error!(server = shared.api.server(), "{why}; trying again");
                shared.health.set_ready(Err(why));
                tokio::time::sleep(backoff.fail()).await;
            }
        }
    }
}

async fn read_or_make(shared: &Services) -> anyhow::Result<KeyBytes> {
    let path = format!("{}/{NAME}", secrets(shared));
    let secret = match shared.api.get(&path).await {
        Err(error) if error.is_not_found() => {
            let mut key = KeyBytes([0; Key::LENGTH]);
            getrandom::fill(&mut key.0)
                .map_err(|error| anyhow::anyhow!("no randomness: {error}"))?;
            if shared.settings.dry_run {
                return Ok(key);
            }
            match store(shared, &key).await {
                // Another replica was first.
                Err(error) if error.is_conflict() => shared.api.get(&path).await?,
                stored => {
                    tracing::info!(
                        secret = NAME,
                        created = stored.is_ok(),
                        "there is no key yet; making one"
                    );
                    stored?
                }
            }
        }
        secret => secret?,
    };
    KeyBytes::of(&secret).with_context(|| {
        format!(
            "its entry `{DATA_KEY}` is not {} bytes long; delete the Secret to have a new key made",
            Key::LENGTH
        )
    })
}

/// Puts the key back if its Secret is deleted. Returns if the Secret comes to hold another.
pub async fn guard(shared: &Services, key: &KeyBytes) {
    if shared.settings.dry_run {
        return std::future::pending().await;
    }
    let mut watcher = Watcher::new(&shared.api, Query::new(secrets(shared)).named(NAME));
    let mut exists = false;
    loop {
        match watcher.next().await {
            Ok(Some(Event::Init)) => exists = false,
            Ok(Some(Event::InitApply(json) | Event::Apply(json))) => {
                let secret = serde_json::from_slice(&json).unwrap_or_default();
                match KeyBytes::of(&secret) {
                    Some(found) if found.0 != key.0 => {
                        tracing::warn!(
                            secret = NAME,
                            "the key has been replaced; adopting every workload anew"
                        );
                        return;
                    }
                    Some(_) => {}
                    None => tracing::warn!(
                        secret = NAME,
                        "the Secret no longer holds a key; delete it to have it restored"
                    ),
                }
                exists = true;
            }
            Ok(Some(Event::InitDone)) if exists => {}
            Ok(Some(Event::InitDone | Event::Delete(_))) => restore(shared, key).await,
            Ok(None) => {}
            Err(error) => tracing::warn!(secret = NAME, %error, "cannot watch the key"),
        }
    }
}

async fn restore(shared: &Services, key: &KeyBytes) {
    tracing::warn!(
        secret = NAME,
        "the key has been deleted; restoring it from memory"
    );
    let mut backoff = Backoff::default();
    while let Some(error) = store(shared, key)
        .await
        .err()
        .filter(|error| !error.is_conflict())
    {
        tracing::warn!(secret = NAME, %error, "cannot restore the key; trying again");
        tokio::time::sleep(backoff.fail()).await;
    }
}

async fn store(shared: &Services, key: &KeyBytes) -> Result<Value, ApiError> {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": NAME},
        "data": {DATA_KEY: BASE64_STANDARD.encode(key.0)},
    });
    shared.api.create(&secrets(shared), &secret).await
}

fn secrets(shared: &Services) -> String {
    collection("v1", "secrets", Some(&shared.namespace))
}
