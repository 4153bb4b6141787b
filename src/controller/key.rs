//! The Secret that holds the HMAC key.

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::runtime::watcher::Event;

use super::Services;
use crate::accessor::collection;
use crate::api::{self, ApiError};
use crate::fingerprint::Key;
use crate::pace::Backoff;
use crate::watch::{Query, Watcher};

pub(crate) const NAME: &str = "reroll-key";
const DATA_KEY: &str = "key";

pub struct KeyBytes([u8; Key::LENGTH]);

impl KeyBytes {
    pub fn key(&self) -> Key {
        Key::new(&self.0)
    }

    fn of(secret: &Secret) -> Option<Self> {
        let ByteString(bytes) = secret.data.as_ref()?.get(DATA_KEY)?;
        bytes.as_slice().try_into().ok().map(Self)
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
    let secrets = shared.api.objects(&shared.namespace);
    let secret = match secrets.get(NAME).await? {
        Some(secret) => secret,
        None => {
            let mut key = KeyBytes([0; Key::LENGTH]);
            getrandom::fill(&mut key.0)
                .map_err(|error| anyhow::anyhow!("no randomness: {error}"))?;
            if shared.settings.dry_run {
                return Ok(key);
            }
            match store(shared, &key).await {
                // Another replica was first.
                Err(error) if error.is_conflict() => secrets
                    .get(NAME)
                    .await?
                    .context("it has just been deleted")?,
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
    let secrets = collection("v1", "secrets", Some(&shared.namespace));
    let mut watcher = Watcher::new(&shared.api, Query::new(secrets).named(NAME));
    let mut exists = false;
    loop {
        match watcher.next().await {
            Ok(Some(Event::Init)) => exists = false,
            Ok(Some(Event::InitApply(json) | Event::Apply(json))) => {
                match api::decode(&json).as_ref().and_then(KeyBytes::of) {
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

async fn store(shared: &Services, key: &KeyBytes) -> Result<Secret, ApiError> {
    let secret = Secret {
        metadata: ObjectMeta {
            name: Some(NAME.into()),
            ..ObjectMeta::default()
        },
        data: Some([(DATA_KEY.into(), ByteString(key.0.into()))].into()),
        ..Secret::default()
    };
    shared.api.objects(&shared.namespace).create(&secret).await
}
