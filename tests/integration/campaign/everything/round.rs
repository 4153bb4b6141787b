//! One round: the plan's steps under a few faults, then two calms. In the first, all stays as the
//! plan left it. Before the second, the users mend what they have broken and lift their holds.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;
use tokio::sync::RwLock;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Grounds;
use super::ending::{self, Row};
use super::journal::{self, Entry, Event, Journal, Moment};
use super::manifests::{self, DATABASE, number_of};
use super::observer::Observer;
use super::oracle::{Breach, Oracle};
use super::plan::{Bar, FIRST_MEND, Plan, Shape, Slot, Step, Version};
use super::sightings::digest;
use super::upsets::Upset;
use super::world::World;
use crate::campaign::faults::{Scene, storm};
use crate::campaign::objects;
use crate::campaign::plan::EDITS_PER_ROUND;
use crate::campaign::site::Site;
use crate::campaign::tally::Tally;
use crate::harness::{DEPLOYMENT, POD, SECRET, STATEFUL_SET};

/// `reroll status` is asked only when nothing has happened for this long.
const LULL: Duration = Duration::from_secs(1);

type Endings = Vec<Result<String, (Breach, String)>>;

pub struct Round {
    pub site: Site,
    pub plan: Plan,
    pub journal: Journal,
    pub mutator: Value,
    /// Every key that the controller has had.
    pub keys: Mutex<BTreeSet<Vec<u8>>>,
    /// Keeps an edit from falling between a pod's reading and the status that dates its start.
    pub editing: RwLock<()>,
    /// The first pods run, and the steps have begun.
    pub has_begun: AtomicBool,
}

impl Scene for Round {
    const WATCHED: &[&str] = &[
        "configmaps",
        "secrets",
        "deployments",
        "statefulsets",
        "pods",
    ];
    const WRITTEN: &[&str] = &[
        "deployments",
        "statefulsets",
        "databases",
        "pods",
        "configmaps",
        "secrets",
    ];

    fn site(&self) -> &Site {
        &self.site
    }

    fn revision(&self) -> u64 {
        self.now().revision.max(1)
    }

    fn note(&self, what: String) {
        self.journal.add(self.now(), Event::Fault(what));
    }
}

impl Round {
    pub async fn play(grounds: Grounds, number: usize) -> Tally {
        let Grounds {
            server,
            options,
            can_pin,
            mutator,
        } = grounds;
        let mut rng = options.rng_of_round(number);
        let upsets = Upset::dealt(&options).skip(number * options.faults_per_round());
        let upsets = Vec::from_iter(upsets.take(options.faults_per_round()));
        let previous = options
            .previous
            .clone()
            .filter(|_| upsets.contains(&Upset::Upgrade));
        let plan = Plan::draw(&mut rng, can_pin, previous.is_some());
        let has_two = rng.u8(..4) == 0 || upsets.iter().any(|it| it.needs_two_replicas());
        let settings = manifests::settings(&plan);
        let site = Site::new(server, options, number, 1 + usize::from(has_two), &settings);
        if let Some(previous) = previous {
            site.replicas
                .iter()
                .for_each(|it| it.replace_program(&previous));
        }
        let round = Arc::new(Self {
            site,
            plan,
            mutator,
            journal: Journal::default(),
            keys: Mutex::default(),
            editing: RwLock::default(),
            has_begun: AtomicBool::default(),
        });

        let lasting = round.site.server.keep_writes().await;
        round.site.create_namespaces().await;
        // Before the controller starts: it may restart a workload whose source it hears of late.
        round.furnish().await;
        let mut observers = JoinSet::new();
        for kind in [DEPLOYMENT, STATEFUL_SET, DATABASE, POD, SECRET] {
            observers.spawn(Observer::run(Arc::clone(&round), kind));
        }
        let story = async {
            round.await_adoption().await;
            drop(lasting);
            let round = &*round;
            let steps = round.plan.steps.iter().map(|&(pause, step)| async move {
                sleep(pause).await;
                round.perform(step).await
            });
            let struck = storm(
                steps.collect(),
                &upsets,
                |it, rng| it.strike(round, rng),
                &mut rng,
            )
            .await;
            (struck, round.calm_down().await)
        };
        let (struck, (first, last)) = tokio::select! {
            told = story => told,
            () = round.site.tend_replicas() => unreachable!(),
            ended = observers.join_next() => panic!("an observer has ended: {ended:?}"),
        };
        round.judge(number, struck, first, last)
    }

    /// The place in the journal for what has no revision of its own.
    pub fn now(&self) -> Moment {
        let outages = self.site.server.outages().len();
        self.journal.latest().max(Moment {
            outages,
            revision: 0,
        })
    }

    fn entries(&self) -> Vec<Arc<Entry>> {
        self.journal.entries(&self.site.server.outages())
    }

    pub fn world(&self) -> World<'_> {
        let mut world = World::new(&self.plan);
        for entry in self.entries() {
            world.apply(&entry);
        }
        world
    }

    async fn await_adoption(&self) {
        let is_ready = || {
            let apps = self.world().apps;
            apps.iter()
                .all(|it| it.is_whole() && it.seen.record.sources.contains('/'))
        };
        let log = self.site.replicas[0].log.display();
        assert!(
            self.site.until(is_ready).await,
            "the workloads did not start, or got no record; see {log}"
        );
        self.has_begun.store(true, Ordering::Relaxed);
    }

    /// How the workloads stand in each of the two calms.
    async fn calm_down(&self) -> (Endings, Endings) {
        // A restore may have brought back a fault that had ended.
        let lasting = self.site.server.keep_writes().await;
        self.site.set_role(&objects::role(None)).await;
        self.remove_webhook().await;
        drop(lasting);

        let first = self.await_rest(false).await;
        if first.iter().any(Result::is_err) {
            return (first, Vec::new());
        }
        self.mend().await;
        (first, self.await_rest(true).await)
    }

    async fn mend(&self) {
        let _lasting = self.site.server.keep_writes().await;
        let (world, mut steps) = (self.world(), Vec::new());
        let fresh = |steps: &Vec<Step>| Version::good(FIRST_MEND + steps.len());
        for slot in Slot::all().filter(|it| world.present(*it).is_bad()) {
            steps.push(Step::Edit(slot, fresh(&steps)));
        }
        for (workload, app) in world.apps.iter().enumerate() {
            if app.release.is_bad() {
                steps.push(Step::Deploy(workload, fresh(&steps)));
            }
            steps.extend(app.seen.is_held.then_some(Step::Open(workload, Bar::Hold)));
            steps.extend(
                app.seen
                    .is_outside_window
                    .then_some(Step::Open(workload, Bar::Window)),
            );
        }
        for step in steps {
            // The API server learns a moment late that the webhook is gone.
            while !self.perform(step).await {
                sleep(LULL).await;
            }
        }
    }

    /// Returns when the oracle is content, or with its complaints when patience has run out.
    async fn await_rest(&self, frees_stateful_sets: bool) -> Endings {
        let mut lulls_left = self.site.options.patience.div_duration_f32(LULL) as u64;
        loop {
            let before = self.journal.len();
            sleep(LULL).await;
            // Time without an API server is not held against the controller.
            drop(self.site.server.keep_up().await);
            lulls_left = lulls_left.saturating_sub(1);
            if frees_stateful_sets && self.free_stateful_sets().await && lulls_left > 0 {
                continue;
            }
            if self.journal.len() != before && lulls_left > 0 {
                continue;
            }
            let (rows, world) = (self.status().await, self.world());
            let endings =
                Vec::from_iter((0..rows.len()).map(|it| ending::judge(&world, &rows, it)));
            if lulls_left == 0
                || (self.journal.len() == before && endings.iter().all(Result::is_ok))
            {
                return endings;
            }
        }
    }

    /// Deletes the broken pods that keep ordered StatefulSets from rolling out a fix, as
    /// `PodBlocksRollout` asks. False if there is none.
    async fn free_stateful_sets(&self) -> bool {
        let mut blocking = Vec::new();
        for app in self
            .world()
            .apps
            .iter()
            .filter(|it| it.plan.shape == Shape::StatefulSet)
        {
            let pods = app.pods.values().map(|it| &it.seen);
            let pods = pods
                .filter(|it| it.is_unwell() && !it.is_ready() && it.template != app.seen.template);
            blocking.extend(pods.map(|it| it.name.clone()));
        }
        for pod in &blocking {
            self.delete_pod(pod).await;
        }
        !blocking.is_empty()
    }

    /// A row for each workload, which is empty if the command gave none.
    async fn status(&self) -> Vec<Row> {
        let Site {
            server,
            options,
            namespace,
            home,
            ..
        } = &self.site;
        let _up = server.keep_up().await;
        let mut command = Command::new(&options.controller);
        command
            .env_clear()
            .env(
                "KUBECONFIG",
                server.file("cluster-state/unaudited.kubeconfig"),
            )
            .args([
                "status",
                "-o",
                "json",
                "-n",
                namespace,
                "--controller-namespace",
                home,
            ]);
        let output = command.output().await.expect("reroll to start");
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let mut rows = vec![Row::default(); self.plan.workloads.len()];
        for item in answer["items"].as_array().into_iter().flatten() {
            let text = |field: &str| item[field].as_str().unwrap_or_default().to_owned();
            rows[number_of(&text("name")).expect("our workload")] = Row {
                state: text("state"),
                reason: text("reason"),
                detail: text("detail"),
            };
        }
        rows
    }

    fn judge(&self, number: usize, struck: Vec<String>, first: Endings, last: Endings) -> Tally {
        let (entries, keys) = (self.entries(), self.keys.lock().unwrap());
        let is_named = |sources: &str, slot, value| {
            let mut digests = keys
                .iter()
                .map(|key| digest(key, &self.site.namespace, slot, value));
            digests.any(|it| sources.contains(&it))
        };
        let mut findings = Oracle::judge(&self.plan, &entries, &is_named);
        let mut tally = Tally::of_round(EDITS_PER_ROUND, struck);
        (tally.changes, tally.restarts) = (findings.changes, findings.restarts);
        tally.occasions = findings
            .occasions
            .iter()
            .map(|it| (*it).to_owned())
            .collect();
        let at_first = first
            .iter()
            .flatten()
            .map(|it| format!("before the mending: {it}"));
        tally.occasions.extend(at_first);
        tally.endings = last.iter().flatten().cloned().collect();
        findings
            .breaches
            .extend(first.into_iter().chain(last).filter_map(Result::err));

        let place = format!("seed {} round {number}", self.site.options.seed);
        for (breach, what) in &findings.breaches {
            tally
                .violations
                .push(format!("{breach:?} in {place}: {what}\n"));
        }
        if !tally.violations.is_empty() {
            let mut story = format!("{}{:?}\n", tally.violations.concat(), self.plan.settings);
            for (number, workload) in self.plan.workloads.iter().enumerate() {
                story += &format!("{} {workload:?}\n", manifests::name(number));
            }
            let file = self
                .site
                .options
                .logs
                .join(format!("{}.story", self.site.namespace));
            std::fs::write(file, story + &journal::story(&entries)).expect("a file for the story");
        }
        self.site.close(&place, &mut tally.violations);
        tally
    }
}
