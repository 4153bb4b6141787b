use std::path::{Path, PathBuf};

use super::{Tool, app, assert_coexists, differs, folder, rollouts, yaml};
use crate::harness::*;

#[derive(Clone, Copy, PartialEq)]
enum Major {
    Three,
    Four,
}

struct Helm {
    ns: Namespace,
    major: Major,
    flags: &'static [&'static str],
    chart: PathBuf,
    drifts: usize,
}

pub(super) fn write_chart(chart: &Path, version: usize, manifests: &[Manifest]) {
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    let about = format!("apiVersion: v2\nname: app\nversion: {version}.0.0\n");
    std::fs::write(chart.join("Chart.yaml"), about).unwrap();
    std::fs::write(chart.join("templates/all.yaml"), yaml(manifests)).unwrap();
}

impl Helm {
    fn new(major: Major, flags: &'static [&'static str]) -> Self {
        let ns = Namespace::new();
        Self {
            chart: folder(&ns, "app"),
            ns,
            major,
            flags,
            drifts: 0,
        }
    }

    fn replacing(major: Major) -> Self {
        match major {
            Major::Three => Self::new(major, &["--force"]),
            Major::Four => Self::new(major, &["--force-replace", "--server-side=false"]),
        }
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> String {
        let mut helm = match self.major {
            Major::Three => self.ns.cluster().neighbour("HELM_3"),
            Major::Four => self.ns.cluster().helm(),
        };
        helm.args(["-n", self.ns.name()]).args(args);
        // A replacement is conditional, so it loses to any write of the Deployment's status.
        let has_lost = |stderr: &str| stderr.contains("the object has been modified");
        eventually_some("a run of Helm without a conflict", || {
            Some(helm.run()).filter(|it| !has_lost(&it.stderr))
        })
        .ok()
    }

    fn install(&mut self, manifests: &[Manifest], launch: Launch) -> (Object, Controller) {
        self.commit(manifests);
        let web = self.ns.object(DEPLOYMENT, "web").track();
        web.roll_out_long_ago();
        let reroll = launch.adopting([&web]);
        (web, reroll)
    }
}

impl Tool for Helm {
    fn commit(&mut self, manifests: &[Manifest]) {
        write_chart(&self.chart, 1, manifests);
        self.sync();
    }

    fn sync(&mut self) {
        let upgrade = ["upgrade", "--install", "app", self.chart.to_str().unwrap()];
        self.run(&[&upgrade, self.flags].concat());
    }

    /// Helm has no comparison of its own.
    fn drifts_reported(&mut self) -> usize {
        let manifests = self.run(&["get", "manifest", "app"]);
        let flags = ["--server-side", "--force-conflicts"];
        self.drifts += usize::from(differs(&self.ns, &flags, &manifests));
        self.drifts
    }
}

fn upgrades_and_rolls_back(major: Major, flags: &'static [&'static str]) {
    let mut helm = Helm::new(major, flags);
    assert_coexists(&helm.ns.clone(), &mut helm, "annotations");

    let mut helm = Helm::new(major, flags);
    let (web, _reroll) = helm.install(&app("a"), helm.ns.reroll());
    helm.commit(&app("b"));
    web.await_restarts(1);
    web.roll_out();
    helm.run(&[&["rollback", "app"], flags].concat());
    web.assert_restarts(2);
    assert_eq!(rollouts(&web), 2);
}

/// A replacement removes the marker and the record.
fn replaces(major: Major) {
    let mut helm = Helm::replacing(major);
    let (web, _reroll) = helm.install(&app("a"), helm.ns.reroll());
    let config = helm.ns.object(CONFIG_MAP, "app");
    helm.sync();
    assert_eq!(rollouts(&web), 0);

    config.set("mode", "b");
    web.await_restarts(1);
    assert_eq!(rollouts(&web), 1);
    helm.commit(&app("b"));

    web.await_event("RestartReverted");
    let wait = helm.ns.ask(&["wait", "deploy/web", "--timeout=30s"], "");
    assert_eq!(wait.code, Some(1), "{wait:?}");
    assert_eq!((rollouts(&web), web.marker()), (2, Value::Null));
}

fn replaces_beside_evict(major: Major) {
    let app = |mode| {
        let [config, web] = app(mode);
        [config, web.replicas(2).annotate(STRATEGY, "evict")]
    };
    let mut helm = Helm::replacing(major);
    let (web, _reroll) = helm.install(&app("a"), helm.ns.reroll());
    let names = || Vec::from_iter(web.pods().iter().map(|it| it["metadata"]["name"].clone()));
    let first = names();
    let left = || names().iter().filter(|it| first.contains(it)).count();

    helm.commit(&app("b"));
    web.await_some("the first eviction", || (left() == 1).then_some(()));
    helm.sync();

    web.await_some("the second eviction", || {
        web.start_pods();
        (web.record()["last"]["outcome"] == "succeeded").then_some(())
    });
    assert_eq!((left(), rollouts(&web)), (0, 0));
}

#[test]
fn helm_4_upgrades_and_rolls_back_on_the_server() {
    upgrades_and_rolls_back(Major::Four, &["--server-side=true"]);
}

#[test]
fn helm_4_upgrades_and_rolls_back_on_the_client() {
    upgrades_and_rolls_back(Major::Four, &["--server-side=false"]);
}

#[test]
fn a_restart_that_helm_4_undoes_by_force_is_reported_and_evict_survives_it() {
    replaces(Major::Four);
    replaces_beside_evict(Major::Four);
}

#[test]
#[ignore = "needs Helm 3"]
fn helm_3_upgrades_and_rolls_back() {
    upgrades_and_rolls_back(Major::Three, &[]);
}

#[test]
#[ignore = "needs Helm 3"]
fn a_restart_that_helm_3_undoes_by_force_is_reported_and_evict_survives_it() {
    replaces(Major::Three);
    replaces_beside_evict(Major::Three);
}
