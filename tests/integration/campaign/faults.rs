//! The faults, and how each is brought about and ended.

use std::fmt::Debug;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use rustix::process::Signal;
use tokio::sync::watch;
use tokio::time::sleep;

use super::objects;
use super::replica::Replica;
use super::server::unless;
use super::site::Site;
use crate::proxy::{Fault, Injection, Match, Verb};

/// How long a fault that needs a request waits for one.
const AMBUSH: Duration = Duration::from_secs(4);

/// A restart stops all rounds for many seconds, so only every so many decks hold one.
const DECKS_PER_SERVER_RESTART: usize = 8;

/// A round, as the faults see it.
pub trait Scene {
    /// The plurals whose watches, and whose writes, are worth breaking.
    const WATCHED: &[&str];
    const WRITTEN: &[&str];

    fn site(&self) -> &Site;
    /// The latest revision of etcd that the round knows.
    fn revision(&self) -> u64;
    /// Adds a line to the round's story.
    fn note(&self, what: String);
    fn note_key_deleted(&self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Kill,
    /// Between a write's being applied and its reply.
    KillDuringWrite,
    /// Between a Job's deletion or creation and its reply.
    KillDuringJob,
    Freeze,
    /// The leader of two is killed, stopped, or frozen past its lease and woken again.
    ChangeOfLeader,
    CutConnections,
    SilentConnections,
    LostReply,
    /// A write reaches the server seconds late, after its connection was cut.
    LateWrite,
    LaggingWatch,
    Conflict409,
    Gone410,
    Throttled429,
    ServerError5xx,
    ServerRestart,
    Compaction,
    RightsRevoked,
    KeyDeleted,
}

impl Trouble {
    pub const ALL: [Self; 18] = [
        Self::Kill,
        Self::KillDuringWrite,
        Self::KillDuringJob,
        Self::Freeze,
        Self::ChangeOfLeader,
        Self::CutConnections,
        Self::SilentConnections,
        Self::LostReply,
        Self::LateWrite,
        Self::LaggingWatch,
        Self::Conflict409,
        Self::Gone410,
        Self::Throttled429,
        Self::ServerError5xx,
        Self::ServerRestart,
        Self::Compaction,
        Self::RightsRevoked,
        Self::KeyDeleted,
    ];

    /// Deals from one shuffled deck after another, so that even a short run meets every kind.
    pub fn dealt(seed: u64) -> impl Iterator<Item = Self> {
        let mut rng = Rng::with_seed(seed);
        (0..).flat_map(move |deck_number| {
            let mut deck = Self::ALL;
            rng.shuffle(&mut deck);
            deck.map(|trouble| match trouble {
                Self::ServerRestart if deck_number % DECKS_PER_SERVER_RESTART != 0 => {
                    Self::LaggingWatch
                }
                trouble => trouble,
            })
        })
    }

    /// Returns when the trouble is over. False if it met nothing, such as no write to lose.
    pub async fn strike<S: Scene>(self, scene: &S, mut rng: Rng) -> bool {
        let site = scene.site();
        let leader = site.leader().await;
        let proxy = &leader.proxy;
        let lasts = Duration::from_millis(rng.u64(300..3000));
        let resource = S::WATCHED[rng.usize(..S::WATCHED.len())];
        let writes = S::WRITTEN.iter().copied().fold(Match::writes(), Match::on);
        let note = |what: String| scene.note(what);
        note(format!("{self:?} begins for {}", leader.name));

        let struck = match self {
            Self::Kill => leader.take_down(Signal::KILL, sleep(lasts)).await,
            Self::KillDuringWrite => kill_during(leader, writes, lasts).await,
            Self::KillDuringJob => {
                let verb = if rng.bool() {
                    Verb::Create
                } else {
                    Verb::Delete
                };
                kill_during(leader, Match::verb(verb).on("jobs").for_real(), lasts).await
            }
            Self::Freeze => freeze(leader, sleep(lasts)).await,
            Self::ChangeOfLeader => {
                let succession = site.succession(leader);
                match rng.u8(..4) {
                    0 => leader.take_down(Signal::KILL, succession).await,
                    1 => leader.take_down(Signal::TERM, succession).await,
                    _ => freeze(leader, succession).await,
                }
            }
            Self::CutConnections => {
                let _unreachable = rng.bool().then(|| proxy.inject(Match::any(), Fault::Drop));
                proxy.cut();
                sleep(lasts).await;
                true
            }
            Self::SilentConnections => {
                proxy.silence();
                if !site.options.leave_silent {
                    sleep(lasts).await;
                    proxy.cut();
                }
                true
            }
            Self::LostReply => {
                let faults = [Fault::LoseReply, Fault::ReplaceReply(504)];
                endure(proxy.inject(writes, faults[rng.usize(..2)]), lasts).await
            }
            Self::LateWrite => {
                let held = proxy.inject(writes.once(), Fault::HoldRequest);
                let struck = held.struck_within(AMBUSH).await;
                proxy.cut();
                sleep(lasts).await;
                struck
            }
            Self::LaggingWatch => {
                note(format!("of {resource}"));
                endure(proxy.lag(resource), lasts).await
            }
            Self::Conflict409 => endure(proxy.inject(writes, Fault::Refuse(409)), lasts).await,
            Self::Gone410 => {
                note(format!("of {resource}"));
                // The events held back until then are never delivered.
                let _missed = proxy.lag(resource);
                sleep(lasts).await;
                let watches = Match::verb(Verb::Watch).on(resource).once();
                let refused = rng
                    .bool()
                    .then(|| proxy.inject(watches, Fault::Refuse(410)));
                match refused {
                    Some(refused) => {
                        proxy.cut();
                        refused.struck_within(AMBUSH).await
                    }
                    None => {
                        proxy.expire(resource);
                        true
                    }
                }
            }
            Self::Throttled429 | Self::ServerError5xx => {
                let code = match self {
                    Self::Throttled429 => 429,
                    _ => [500, 502, 503, 504][rng.usize(..4)],
                };
                let refusals = proxy.inject(Match::any(), Fault::Refuse(code));
                if rng.bool() {
                    proxy.expire(resource);
                }
                endure(refusals, lasts).await
            }
            Self::ServerRestart => {
                site.server.restart().await;
                true
            }
            Self::Compaction => {
                let _missed = proxy.lag(resource);
                sleep(lasts).await;
                site.server.compact(scene.revision()).await;
                proxy.cut();
                true
            }
            Self::RightsRevoked => {
                let reads: &[&str] = &["get", "list", "watch"];
                let no_create: &[&str] = &["get", "list", "watch", "patch", "delete"];
                let left = [reads, no_create, &["deletecollection"]][rng.usize(..3)];
                note(format!("{resource}: only {left:?}"));
                site.set_role(&objects::role(Some((resource, left)))).await;
                // Rights are checked only when a watch begins.
                proxy.cut();
                sleep(lasts).await;
                site.set_role(&objects::role(None)).await;
                true
            }
            // A running controller still has the key, so half of the time it dies with it.
            Self::KeyDeleted if rng.bool() => delete_key(scene).await,
            Self::KeyDeleted => {
                let down = leader.take_down(Signal::KILL, sleep(lasts));
                tokio::join!(down, delete_key(scene)).1
            }
        };
        note(format!("{self:?} ends"));
        struck
    }
}

/// Takes `steps` while each of `troubles` begins at a random one of them. Returns what met something.
pub async fn storm<T: Copy + Debug, F: Future<Output = bool>>(
    steps: Vec<impl Future>,
    troubles: &[T],
    strike: impl Fn(T, Rng) -> F,
    rng: &mut Rng,
) -> Vec<String> {
    let (progress, count, strike) = (watch::Sender::new(0), steps.len(), &strike);
    let steps = async {
        for step in steps {
            step.await;
            progress.send_modify(|taken| *taken += 1);
        }
    };
    let mut strikes = Vec::new();
    for &trouble in troubles {
        let (due, rng) = (rng.usize(..count * 4 / 5), rng.fork());
        let mut progress = progress.subscribe();
        strikes.push(async move {
            let _ = progress.wait_for(|taken| *taken >= due).await;
            strike(trouble, rng).await.then(|| format!("{trouble:?}"))
        });
    }
    let ((), struck) = tokio::join!(steps, join_all(strikes));
    struck.into_iter().flatten().collect()
}

/// Keeps a fault up for `lasts` from its first strike.
async fn endure(fault: Injection, lasts: Duration) -> bool {
    let struck = fault.struck_within(AMBUSH).await;
    sleep(lasts).await;
    struck
}

async fn kill_during(replica: &Replica, requests: Match, lasts: Duration) -> bool {
    let held = replica.proxy.inject(requests.once(), Fault::HoldReply);
    held.struck_within(AMBUSH).await && replica.take_down(Signal::KILL, sleep(lasts)).await
}

async fn freeze(replica: &Replica, until: impl Future) -> bool {
    let ran = replica.signal(Signal::STOP);
    until.await;
    replica.signal(Signal::CONT);
    ran
}

async fn delete_key(scene: &impl Scene) -> bool {
    let site = scene.site();
    let _up = site.server.keep_up().await;
    scene.note_key_deleted();
    let key = format!("/api/v1/namespaces/{}/secrets/reroll-key", site.home);
    unless(404, site.server.delete(&key).await).is_some()
}
