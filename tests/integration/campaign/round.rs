//! One round: fresh namespaces and controllers, the plan's steps under a few faults, then calm
//! until the controller has done all that it owes.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::faults::{Scene, Trouble, storm};
use super::ledger::Ledger;
use super::observer::Observer;
use super::options::Options;
use super::oracle::{Fact, History, Verdict};
use super::plan::{EDITS_PER_ROUND, Kind, Plan, SENTINEL, Step};
use super::server::Server;
use super::site::Site;
use super::tally::Tally;
use crate::proxy::{Fault, Match, Verb};

/// A needless restart has this long to show, after the last one that was owed.
const AFTERMATH: Duration = Duration::from_secs(2);

pub struct Round {
    pub site: Site,
    pub plan: Plan,
    pub ledger: Ledger,
}

impl Scene for Round {
    const WATCHED: &[&str] = &[
        "configmaps",
        "secrets",
        "deployments",
        "statefulsets",
        "jobs",
        "cronjobs",
    ];
    const WRITTEN: &[&str] = &["deployments", "statefulsets", "jobs", "cronjobs", "secrets"];

    fn site(&self) -> &Site {
        &self.site
    }

    fn revision(&self) -> u64 {
        self.ledger.revision()
    }

    fn note(&self, what: String) {
        self.ledger.everyone(Fact::Note(what));
    }

    fn note_key_deleted(&self) {
        self.ledger.everyone(Fact::KeyDeleted);
    }
}

impl Round {
    pub async fn play(server: Server, options: Arc<Options>, number: usize) -> Tally {
        let mut rng = options.rng_of_round(number);
        let troubles = Trouble::dealt(options.seed).skip(number * options.faults_per_round());
        let mut troubles: Vec<Trouble> = troubles.take(options.faults_per_round()).collect();
        if options.peer {
            troubles.retain(|trouble| *trouble != Trouble::ChangeOfLeader);
        }
        let two_replicas = rng.u8(..5) == 0 || troubles.contains(&Trouble::ChangeOfLeader);
        let replicas = if two_replicas && !options.peer { 2 } else { 1 };
        let round = Arc::new(Self::new(server, options, number, replicas, &mut rng));

        round.furnish().await;
        let mut background = JoinSet::new();
        for kind in Kind::ALL {
            background.spawn(Observer::run(Arc::clone(&round), kind));
        }
        let story = async {
            round.await_adoption().await;
            let struck = round.storm(&troubles, &mut rng).await;
            round.settle().await;
            struck
        };
        let struck = tokio::select! {
            struck = story => struck,
            () = round.site.tend_replicas() => unreachable!(),
            ended = background.join_next() => panic!("a helper task has ended: {ended:?}"),
        };
        round.judge(number, struck)
    }

    fn new(
        server: Server,
        options: Arc<Options>,
        number: usize,
        replica_count: usize,
        rng: &mut Rng,
    ) -> Self {
        let plan = Plan::draw(rng);
        let debounce = ["0s", "0s", "100ms", "500ms"][rng.usize(..4)];
        let strategy = ["annotations", "annotations", "env-vars"][rng.usize(..3)];
        let settings = [
            ("REROLL_DEBOUNCE", debounce.into()),
            ("REROLL_RELOAD_STRATEGY", strategy.into()),
        ];
        Self {
            site: Site::new(server, options, number, replica_count, &settings),
            plan,
            ledger: Ledger::default(),
        }
    }

    async fn furnish(&self) {
        self.site.create_namespaces().await;
        for source in 0..self.plan.sources {
            self.perform(Step::Furnish(source)).await;
        }
        for workload in 0..self.plan.first_workloads {
            self.perform(Step::Create(workload)).await;
        }
    }

    async fn await_adoption(&self) {
        let log = self.site.replicas[0].log.display();
        if self.site.options.peer {
            // A peer leaves no sign that it is ready, other than its watches.
            let watches = Match::verb(Verb::Watch).on("secrets");
            let watching = self.site.replicas[0].proxy.inject(watches, Fault::None);
            let started = watching.struck_within(self.site.options.patience).await;
            assert!(started, "the peer watches no Secrets; see {log}");
            return sleep(AFTERMATH).await;
        }
        let has_record = |life| self.history(life).has_record();
        let adopted = self
            .site
            .until(|| (0..self.plan.first_workloads).all(has_record));
        assert!(adopted.await, "the controller adopted nothing; see {log}");
    }

    async fn storm(&self, troubles: &[Trouble], rng: &mut Rng) -> Vec<String> {
        let steps = self.plan.steps.iter().map(|&(pause, step)| async move {
            sleep(pause).await;
            self.perform(step).await;
        });
        storm(
            steps.collect(),
            troubles,
            |it, rng| it.strike(self, rng),
            rng,
        )
        .await
    }

    /// Returns when nothing is owed, or patience has run out.
    async fn settle(&self) {
        // A change that the limits excuse shows nothing, so edit until one is acted on.
        for value in 1..=3 {
            self.perform(Step::Edit(SENTINEL, [value, 0])).await;
            let verdict = || self.history(SENTINEL).verdict();
            if !self.site.until(|| !verdict().is_owed()).await {
                return;
            }
            if verdict() == Verdict::Current {
                break;
            }
        }
        let lives = || 0..self.plan.workloads.len();
        let settled = || !lives().any(|life| self.history(life).verdict().is_owed());
        while self.site.until(settled).await {
            sleep(AFTERMATH).await;
            if settled() {
                return;
            }
        }
    }

    fn history(&self, life: usize) -> History {
        self.ledger.history(life, &self.plan.workloads[life])
    }

    fn judge(&self, number: usize, struck: Vec<String>) -> Tally {
        let place = format!("seed {} round {number}", self.site.options.seed);
        let mut tally = Tally::of_round(EDITS_PER_ROUND, struck);
        for (life, workload) in self.plan.workloads.iter().enumerate() {
            let history = self.history(life);
            let verdict = history.verdict();
            tally.changes += history.changes();
            tally.restarts += history.restarts();
            tally.endings.push(format!("{verdict:?}"));
            if verdict.is_violation() {
                let title = format!("{place}: {:?} {}", workload.kind, workload.name);
                let violation = format!("{verdict:?} in {title}\n  revision\n{history}");
                tally.violations.push(violation);
            }
        }
        self.site.close(&place, &mut tally.violations);
        tally
    }
}
