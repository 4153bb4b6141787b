//! The faults that matter only where there are pods and pacing, dealt together with the others.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::journal::Event;
use super::manifests::{self, WORKLOAD_LABEL};
use super::plan::Shape;
use super::round::Round;
use crate::campaign::faults::{Scene, Trouble};
use crate::campaign::options::Options;
use crate::campaign::replica::Replica;
use crate::campaign::server::unless;

const GRACE: Duration = Duration::from_secs(1);
const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

/// An outage stops all rounds for many seconds, so only every so many decks hold one of each kind.
/// The first has none, which keeps a short run short.
const DECKS_PER_OUTAGE: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Upset {
    Common(Trouble),
    EtcdRestore,
    WebhookDown,
    WebhookMutates,
    /// A GitOps tool puts every pod template back to what Git has.
    TemplatesReset,
    /// The leader is restarted with a clock that is ahead or behind.
    WrongClock,
    /// The round begins on an earlier release.
    Upgrade,
}

impl fmt::Debug for Upset {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Common(trouble) => return trouble.fmt(out),
            Self::EtcdRestore => "EtcdRestore",
            Self::WebhookDown => "WebhookDown",
            Self::WebhookMutates => "WebhookMutates",
            Self::TemplatesReset => "TemplatesReset",
            Self::WrongClock => "WrongClock",
            Self::Upgrade => "Upgrade",
        })
    }
}

impl Upset {
    /// As [`Trouble::dealt`].
    pub fn dealt(options: &Options) -> impl Iterator<Item = Self> {
        let mut rng = Rng::with_seed(options.seed);
        (0..).flat_map(move |deck_number| {
            let mut deck = Vec::from(Trouble::ALL.map(Self::Common));
            deck.retain(|it| {
                !matches!(
                    it,
                    Self::Common(Trouble::KillDuringJob | Trouble::ServerRestart)
                )
            });
            deck.extend([
                Self::WebhookDown,
                Self::WebhookMutates,
                Self::TemplatesReset,
            ]);
            deck.extend(options.faketime.as_ref().map(|_| Self::WrongClock));
            deck.extend(options.previous.as_ref().map(|_| Self::Upgrade));
            match deck_number % DECKS_PER_OUTAGE {
                1 => deck.push(Self::EtcdRestore),
                4 => deck.push(Self::Common(Trouble::ServerRestart)),
                _ => {}
            }
            rng.shuffle(&mut deck);
            deck
        })
    }

    pub fn needs_two_replicas(self) -> bool {
        matches!(
            self,
            Self::Common(Trouble::ChangeOfLeader) | Self::WrongClock
        )
    }

    /// Returns when it is over. False if it met nothing.
    pub async fn strike(self, round: &Round, mut rng: Rng) -> bool {
        if let Self::Common(trouble) = self {
            return trouble.strike(round, rng).await;
        }
        let (site, lasts) = (&round.site, Duration::from_millis(rng.u64(1000..4000)));
        round.note(format!("{self:?} begins"));
        match self {
            Self::Common(_) => unreachable!(),
            Self::EtcdRestore => site.server.restore_after(sleep(lasts)).await,
            Self::WebhookDown => {
                let nobody = json!({"service": {"namespace": site.namespace, "name": "absent"}});
                round.admit_through(&nobody, lasts).await;
            }
            Self::WebhookMutates => round.admit_through(&round.mutator, lasts).await,
            Self::TemplatesReset => {
                for (number, workload) in round.plan.workloads.iter().enumerate() {
                    if workload.shape != Shape::Database && rng.bool() {
                        round
                            .patch_workload(number, &manifests::reset(workload))
                            .await;
                    }
                }
            }
            Self::WrongClock => {
                let offset = ["-30", "-3", "+3", "+30"][rng.usize(..4)];
                let leader = site.leader().await;
                round.note(format!("{} is {offset} s off", leader.name));
                leader.reconfigure(|command| {
                    let library = site.options.faketime.as_ref().expect("libfaketime");
                    command.env("LD_PRELOAD", library).env("FAKETIME", offset);
                    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
                });
                // The Lease goes to the true clock, and then to the wrong one.
                for replica in [leader]
                    .into_iter()
                    .chain(site.replicas.iter().filter(|it| it.name != leader.name))
                {
                    hand_over(round, replica).await;
                    sleep(lasts).await;
                }
            }
            Self::Upgrade => {
                for replica in &site.replicas {
                    replica.replace_program(&site.options.controller);
                    // As the kubelet does after the grace period.
                    replica.take_down(Signal::TERM, sleep(GRACE)).await;
                    replica.signal(Signal::KILL);
                }
                round.journal.add(round.now(), Event::Upgraded);
            }
        }
        round.note(format!("{self:?} ends"));
        true
    }
}

async fn hand_over(round: &Round, replica: &Replica) {
    replica
        .take_down(Signal::TERM, round.site.succession(replica))
        .await;
}

impl Round {
    /// Sends the updates of this round's workloads through a webhook, for a while.
    async fn admit_through(&self, client: &Value, lasts: Duration) {
        let (server, namespace) = (&self.site.server, &self.site.namespace);
        let webhook = json!({
            "name": "campaign.example.com", "clientConfig": client,
            "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "objectSelector": {"matchExpressions": [{"key": WORKLOAD_LABEL, "operator": "Exists"}]},
            "rules": [{
                "apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"],
                "resources": ["deployments", "statefulsets"],
            }],
        });
        let configuration = json!({"metadata": {"name": namespace}, "webhooks": [webhook]});
        let up = server.keep_up().await;
        unless(409, server.create(WEBHOOKS, &configuration).await);
        drop(up);
        sleep(lasts).await;
        self.remove_webhook().await;
    }

    pub async fn remove_webhook(&self) {
        let _up = self.site.server.keep_up().await;
        let path = format!("{WEBHOOKS}/{}", self.site.namespace);
        unless(404, self.site.server.delete(&path).await);
    }
}
