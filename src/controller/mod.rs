//! The running controller: wires the watches, the engine, the writes and the reports together.

mod admission;
mod event_loop;
mod exposure;
mod key;
pub mod leader;
mod lookups;
mod pager;
mod publish;
mod readiness;
mod reporter;
mod rewind;
mod siblings;
mod storage;
mod traffic;
mod watches;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

pub(crate) use admission::{GROUP as ADMISSION_GROUP, POLICY_VERSIONS};
pub(crate) use key::NAME as KEY_SECRET;
pub(crate) use publish::{ApiUser, HEARTBEAT_ANNOTATION, Heartbeat, PROCESS_ANNOTATION};
pub use publish::{SETTINGS_CONFIGMAP, SETTINGS_KEY, SETTINGS_LABEL};

use self::event_loop::EventLoop;
use self::leader::{Election, Leadership};
use self::reporter::Reporter;
use crate::api::Api;
use crate::report::metrics::Metrics;
use crate::report::server::{self, Health};
use crate::settings::Settings;

/// At shutdown: how long writes get before the Lease is given up, and how long they get in all.
/// With the reports' share, that fits in a pod's default 30 s.
const HANDOVER_GRACE: Duration = Duration::from_secs(1);
const WRITE_GRACE: Duration = Duration::from_secs(20);

/// What every part of the running controller shares.
#[derive(Clone)]
struct Services {
    api: Api,
    settings: Arc<Settings>,
    /// The controller's own namespace.
    namespace: Arc<str>,
    metrics: Metrics,
    health: Health,
    publisher: publish::Publisher,
}

/// Runs until SIGTERM or SIGINT. Only a fault in the settings or the kubeconfig is an error;
/// whatever the cluster does is retried.
pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let shutdown = shutdown_signal().context("cannot listen for signals")?;
    let api = Api::connect(settings.kubeconfig.as_deref(), settings.context.as_deref()).await?;
    let metrics = Metrics::new(&settings);
    let observer = metrics.api_observer(api.server());
    let shared = Services {
        namespace: settings
            .pod_namespace
            .as_deref()
            .unwrap_or(api.default_namespace())
            .into(),
        api: api.observed_by(observer),
        settings: Arc::new(settings),
        metrics,
        health: Health::default(),
        publisher: publish::Publisher::default(),
    };
    let Services {
        api,
        settings,
        namespace,
        ..
    } = &shared;
    let mut reporter = Reporter::start(&shared)?;
    server::serve(settings, shared.metrics.clone(), shared.health.clone()).await?;
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(
        version,
        server = api.server(),
        namespace = &**namespace,
        dry_run = settings.dry_run,
        "starting"
    );

    let mut election: Option<Election> = None;
    // A session lasts as long as its key, with which every digest in memory was made, and as long
    // as etcd's history, in which every version in memory stands.
    while let Some(key) = shutdown.run_until_cancelled(key::obtain(&shared)).await {
        if settings.enable_ha && !settings.dry_run && election.is_none() {
            election = Some(Election::start(api.clone(), settings, namespace));
        }
        let leadership = election
            .as_ref()
            .map_or_else(Leadership::always, Election::leadership);
        let mut session = EventLoop::new(&shared, &key, leadership, &mut reporter);
        let rewind = session.rewind();
        tokio::select! {
            () = session.run() => {}
            () = rewind.noticed() => {}
            () = key::guard(&shared, &key) => {}
            () = shutdown.cancelled() => tracing::info!("shutting down"),
        }
        session.drain(HANDOVER_GRACE).await;
        session.interrupt_waits();
        if let Some(election) = election.take_if(|_| shutdown.is_cancelled()) {
            election.resign().await;
        }
        session.drain(WRITE_GRACE).await;
    }
    if let Some(election) = election {
        election.resign().await;
    }
    publish::farewell(&shared).await;
    reporter.flush().await;
    Ok(())
}

fn shutdown_signal() -> std::io::Result<CancellationToken> {
    let termination = crate::signal::termination()?;
    let token = CancellationToken::new();
    let trigger = token.clone();
    tokio::spawn(async move {
        termination.await;
        trigger.cancel();
    });
    Ok(token)
}
