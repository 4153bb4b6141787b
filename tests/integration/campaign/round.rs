//! One round: fresh namespaces and controllers, the plan's steps under a few faults, then calm
//! until the controller has done all that it owes.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::faults::Trouble;
use super::ledger::Ledger;
use super::objects::{self, SECRET_PREFIX};
use super::observer::Observer;
use super::options::Options;
use super::oracle::{History, Verdict};
use super::plan::{EDITS_PER_ROUND, Kind, Plan, SENTINEL, Step};
use super::replica::Replica;
use super::server::{Server, unless};
use super::tally::Tally;
use crate::proxy::{Fault, Match, Verb};

const POLL: Duration = Duration::from_millis(200);
const RESPAWN: Duration = Duration::from_secs(1);

/// A needless restart has this long to show, after the last one that was owed.
const AFTERMATH: Duration = Duration::from_secs(2);

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces";

pub struct Round {
    pub server: Server,
    pub options: Arc<Options>,
    pub namespace: String,
    /// The controller's own namespace, and the name of its user.
    pub home: String,
    pub plan: Plan,
    pub ledger: Ledger,
    replicas: Vec<Replica>,
}

impl Round {
    pub async fn play(server: Server, options: Arc<Options>, number: usize) -> Tally {
        let mut rng = Rng::with_seed(options.seed.wrapping_mul(1_000_003) ^ number as u64);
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
        background.spawn(Arc::clone(&round).tend_replicas());
        let story = async {
            round.await_adoption().await;
            let struck = round.storm(&troubles, &mut rng).await;
            round.settle().await;
            struck
        };
        let struck = tokio::select! {
            struck = story => struck,
            ended = background.join_next() => panic!("a helper task has ended: {ended:?}"),
        };
        let tally = round.judge(number, struck);
        round.replicas.iter().for_each(Replica::stop);
        tally
    }

    fn new(
        server: Server,
        options: Arc<Options>,
        number: usize,
        replica_count: usize,
        rng: &mut Rng,
    ) -> Self {
        let (namespace, home) = (format!("round-{number}"), format!("round-{number}-home"));
        let plan = Plan::draw(rng);
        let debounce = ["0s", "0s", "100ms", "500ms"][rng.usize(..4)];
        let strategy = ["annotations", "annotations", "env-vars"][rng.usize(..3)];
        let mut replicas = Vec::new();
        for letter in ["a", "b"].iter().take(replica_count) {
            let mut command = Command::new(&options.controller);
            // In the environment, a controller that does not know a setting ignores it.
            command.args(&options.arguments).env_clear().envs([
                ("KUBERNETES_NAMESPACE", namespace.as_str()),
                ("POD_NAMESPACE", &home),
                ("REROLL_METRICS_ADDR", "0"),
                ("REROLL_LOG_LEVEL", "debug"),
                ("REROLL_DEBOUNCE", debounce),
                ("REROLL_RELOAD_STRATEGY", strategy),
                ("REROLL_ENABLE_HA", &(replica_count > 1).to_string()),
                ("REROLL_LEADER_ELECTION_LEASE_DURATION", "10s"),
                ("REROLL_LEADER_ELECTION_RENEW_DEADLINE", "8s"),
                ("REROLL_LEADER_ELECTION_RETRY_PERIOD", "2s"),
            ]);
            let name = format!("{namespace}-{letter}");
            replicas.push(Replica::new(name, command, &server, &home, &options.logs));
        }
        Self {
            server,
            options,
            namespace,
            home,
            plan,
            ledger: Ledger::default(),
            replicas,
        }
    }

    async fn furnish(&self) {
        for namespace in [&self.namespace, &self.home] {
            let _up = self.server.keep_up().await;
            let (role, binding) = (objects::role(None), objects::role_binding(&self.home));
            let named = json!({"metadata": {"name": namespace}});
            for (collection, object) in [
                ("/api/v1/namespaces".to_owned(), named),
                (format!("{RBAC}/{namespace}/roles"), role),
                (format!("{RBAC}/{namespace}/rolebindings"), binding),
            ] {
                let created = self.server.create(&collection, &object).await;
                created.expect("a namespace with rights");
            }
        }
        for source in 0..self.plan.sources {
            self.perform(Step::Furnish(source)).await;
        }
        for workload in 0..self.plan.first_workloads {
            self.perform(Step::Create(workload)).await;
        }
    }

    async fn tend_replicas(self: Arc<Self>) {
        loop {
            self.replicas.iter().for_each(Replica::tend);
            sleep(RESPAWN).await;
        }
    }

    async fn await_adoption(&self) {
        let log = self.replicas[0].log.display();
        if self.options.peer {
            // A peer leaves no sign that it is ready, other than its watches.
            let watches = Match::verb(Verb::Watch).on("secrets");
            let watching = self.replicas[0].proxy.inject(watches, Fault::None);
            let started = watching.struck_within(self.options.patience).await;
            assert!(started, "the peer watches no Secrets; see {log}");
            return sleep(AFTERMATH).await;
        }
        let has_record = |life| self.history(life).has_record();
        let adopted = self.until(|| (0..self.plan.first_workloads).all(has_record));
        assert!(adopted.await, "the controller adopted nothing; see {log}");
    }

    /// Takes the plan's steps while the troubles strike. Returns those that met something.
    async fn storm(&self, troubles: &[Trouble], rng: &mut Rng) -> Vec<Trouble> {
        let progress = watch::Sender::new(0);
        let steps = async {
            for (pause, step) in &self.plan.steps {
                sleep(*pause).await;
                self.perform(*step).await;
                progress.send_modify(|taken| *taken += 1);
            }
        };
        let strikes = troubles.iter().map(|&trouble| {
            let (due, rng) = (rng.usize(..self.plan.steps.len() * 4 / 5), rng.fork());
            let mut progress = progress.subscribe();
            async move {
                let _ = progress.wait_for(|taken| *taken >= due).await;
                trouble.strike(self, rng).await.then_some(trouble)
            }
        });
        let ((), struck) = tokio::join!(steps, join_all(strikes));
        struck.into_iter().flatten().collect()
    }

    /// Returns when nothing is owed, or patience has run out.
    async fn settle(&self) {
        // A change that the limits excuse shows nothing, so edit until one is acted on.
        for value in 1..=3 {
            self.perform(Step::Edit(SENTINEL, [value, 0])).await;
            let verdict = || self.history(SENTINEL).verdict();
            if !self.until(|| !verdict().is_owed()).await {
                return;
            }
            if verdict() == Verdict::Current {
                break;
            }
        }
        let lives = || 0..self.plan.workloads.len();
        let settled = || !lives().any(|life| self.history(life).verdict().is_owed());
        while self.until(settled).await {
            sleep(AFTERMATH).await;
            if settled() {
                return;
            }
        }
    }

    async fn until(&self, condition: impl Fn() -> bool) -> bool {
        for _ in 0..=self.options.patience.div_duration_f32(POLL) as u64 {
            if condition() {
                return true;
            }
            // Time without an API server is not held against the controller.
            drop(self.server.keep_up().await);
            sleep(POLL).await;
        }
        false
    }

    fn history(&self, life: usize) -> History {
        self.ledger.history(life, &self.plan.workloads[life])
    }

    fn judge(&self, number: usize, struck: Vec<Trouble>) -> Tally {
        let place = format!("seed {} round {number}", self.options.seed);
        let mut tally = Tally::of_round(EDITS_PER_ROUND, struck);
        for (life, workload) in self.plan.workloads.iter().enumerate() {
            let title = format!("{place}: {:?} {}", workload.kind, workload.name);
            tally.count(&title, &self.history(life));
        }
        let mut keep_logs = !tally.violations.is_empty();
        for replica in &self.replicas {
            let log = std::fs::read_to_string(&replica.log).expect("the controller's log");
            for forbidden in ["panicked", SECRET_PREFIX] {
                if log.contains(forbidden) {
                    let log = replica.log.display();
                    let violation = format!("{place}: `{forbidden}` is in {log}\n");
                    tally.violations.push(violation);
                    keep_logs = true;
                }
            }
        }
        for replica in self.replicas.iter().filter(|_| !keep_logs) {
            std::fs::remove_file(&replica.log).expect("our own file");
        }
        tally
    }

    /// The replica that holds the Lease, or the only one.
    pub async fn leader(&self) -> &Replica {
        if let [only] = self.replicas.as_slice() {
            return only;
        }
        let _up = self.server.keep_up().await;
        let leases = "/apis/coordination.k8s.io/v1/namespaces";
        let lease = format!("{leases}/{}/leases/reroll-leader", self.home);
        let lease = unless(404, self.server.get(&lease).await).unwrap_or_default();
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        let mut replicas = self.replicas.iter();
        let leader = replicas.find(|replica| holder.starts_with(&replica.name));
        leader.unwrap_or(&self.replicas[0])
    }

    /// Waits until another replica than `former` leads and has had a moment to act.
    pub async fn succession(&self, former: &Replica) {
        // Bounded, because another fault may be keeping the successor down too.
        let deadline = Instant::now() + Duration::from_secs(30);
        while self.leader().await.name == former.name && Instant::now() < deadline {
            sleep(POLL).await;
        }
        sleep(POLL).await;
    }

    pub async fn set_role(&self, role: &Value) {
        let _up = self.server.keep_up().await;
        let path = format!("{RBAC}/{}/roles/controller", self.namespace);
        self.server.patch(&path, role).await.expect("our role");
    }
}
