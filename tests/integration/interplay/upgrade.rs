//! An upgrade in the middle of waits, a halt and a Job's recreation restarts nothing and loses nothing.
//!
//! The sample holds the key, the records and the saved Job that the build of commit 5dae42c wrote.
//! With `REROLL_TEST_CAPTURE` set to the path of a build, the test first writes it again from that.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::proxy::{Fault, Match, Verb};

const SAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/integration/interplay/written-by-5dae42c.json"
);

struct Scene {
    ns: Namespace,
    /// The sources that change.
    configs: [Object; 3],
    canary: Object,
    halted: Object,
    held: Object,
    after: Object,
    current: Object,
    job: Object,
}

impl Scene {
    fn on(cluster: &Cluster) -> Self {
        let ns = Namespace::named(cluster, "upgrade");
        let (shared, canary) = running_app(&ns, deployment("canary"));
        let (db_config, held) = running_app(&ns, stateful_set("held").annotate(HOLD, "true"));
        let user = |manifest: Manifest, config| {
            let user = ns.create(manifest.auto().env_from(config));
            user.roll_out_long_ago();
            user
        };
        let halted = user(deployment("halted"), &shared);
        let after = deployment("after").annotate(AFTER, "statefulset/held");
        let after = user(after, &db_config);
        let (_, current) = running_app(&ns, deployment("current"));
        let (job_config, job) = ns.app(job("migrate"));
        let configs = [shared, db_config, job_config];
        Self {
            ns,
            configs,
            canary,
            halted,
            held,
            after,
            current,
            job,
        }
    }

    /// All but the Job.
    fn workloads(&self) -> [&Object; 5] {
        [
            &self.canary,
            &self.halted,
            &self.held,
            &self.after,
            &self.current,
        ]
    }

    fn change_sources(&self) {
        self.configs
            .iter()
            .for_each(|config| config.set("mode", "b"));
    }

    /// Takes `program` to the middle of everything, and gives what it has written.
    fn capture(&self, program: &str) -> Value {
        let launch = self.ns.reroll().program(program).arg(HALT).proxied();
        let mut reroll = launch.adopting(self.workloads().into_iter().chain([&self.job]));
        let creation = Match::verb(Verb::Create).on("jobs").for_real();
        let refusal = reroll.proxy().inject(creation, Fault::Refuse(503));
        self.change_sources();
        refusal.await_strike();
        self.canary.await_restarts(1);
        self.canary.miss_deadline();
        self.canary.await_outcome("failed");
        for (workload, reason) in self.waits() {
            workload.await_waiting(reason);
        }
        reroll.kill();

        let workloads = self.workloads().map(|it| {
            let marker = it.template()["metadata"]["annotations"][MARKER].take();
            let written =
                json!({"uid": it.uid(), "record": it.annotation(RECORD), "marker": marker});
            (it.name.clone(), written)
        });
        let saved = reroll.saved_jobs().remove(0);
        let job = BASE64_STANDARD.decode(saved["data"]["job.json"].as_str().unwrap());
        let metadata = &saved["metadata"];
        json!({
            "key": reroll.home().object(SECRET, "reroll-key").get()["data"],
            "workloads": Value::from_iter(workloads),
            "savedJob": {
                "metadata": {
                    "name": metadata["name"],
                    "labels": metadata["labels"],
                    "annotations": metadata["annotations"],
                },
                "stringData": {"job.json": String::from_utf8(job.unwrap()).unwrap()},
            },
        })
    }

    /// Brings the cluster to the state of the sample, with this cluster's UIDs and the present time.
    fn restore(&self, sample: &str, home: &Namespace) {
        await_clock(1);
        self.change_sources();
        let times = regex_lite::Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap();
        let now = format!("{:.0}", jiff::Timestamp::now());
        let sample: Value = serde_json::from_str(&times.replace_all(sample, now)).unwrap();

        home.create(secret("reroll-key").with(json!({"data": sample["key"]})));
        home.create(secret("saved").with(sample["savedJob"].clone()));
        self.job.delete();
        for workload in self.workloads() {
            let written = &sample["workloads"][&workload.name];
            let [uid, record] = ["uid", "record"].map(|field| written[field].as_str().unwrap());
            let record = record.replace(uid, &workload.uid());
            workload.edit(|it| match written["marker"].as_str() {
                Some(marker) => it
                    .annotate(RECORD, &record)
                    .annotate_template(MARKER, marker),
                None => it.annotate(RECORD, &record),
            });
        }
        self.canary.miss_deadline();
    }

    fn waits(&self) -> [(&Object, &str); 3] {
        [
            (&self.halted, "halted"),
            (&self.held, "hold"),
            (&self.after, "after"),
        ]
    }

    /// In the order of [`Self::workloads`].
    #[track_caller]
    fn assert_restarts(&self, counts: [usize; 5]) {
        for (workload, count) in self.workloads().into_iter().zip(counts) {
            workload.assert_restarts(count);
        }
    }
}

#[test]
fn an_upgrade_amid_waits_a_halt_and_a_saved_job_restarts_nothing_and_loses_nothing() {
    if let Ok(program) = std::env::var("REROLL_TEST_CAPTURE") {
        let sample = Scene::on(&Cluster::private()).capture(&program);
        std::fs::write(SAMPLE, format!("{sample:#}\n")).unwrap();
    }
    let scene = Scene::on(&Cluster::shared());
    let launch = scene.ns.reroll().arg(HALT);
    scene.restore(&std::fs::read_to_string(SAMPLE).unwrap(), launch.home());

    let reroll = launch.start();

    scene.job.assert_restarts(1);
    reroll.await_no_saved_jobs();
    // The canary's one restart is the old build's.
    scene.assert_restarts([1, 0, 0, 0, 0]);
    scene.canary.await_status("failed", "rollout-failed");
    scene.current.await_status("current", "");
    for (workload, reason) in scene.waits() {
        workload.await_status("waiting", reason);
    }

    scene.held.annotate(HOLD, None);
    scene.assert_restarts([1, 0, 1, 0, 0]);
    scene.held.roll_out();
    scene.canary.roll_out();
    scene.assert_restarts([1, 1, 1, 1, 0]);
    scene.job.assert_restarts(1);
}
