//! Beside the real tools that deploy workloads. kubectl and Helm 4 come with the test cluster. The
//! tests of the others are ignored unless `scripts/test-neighbours.sh` runs them.

mod argo_cd;
mod flux;
mod helm;
mod kubectl;

use std::path::PathBuf;

use crate::harness::*;

trait Tool {
    /// Makes these the desired manifests, and returns once they are applied.
    fn commit(&mut self, manifests: &[Manifest]);

    /// Applies the desired manifests again.
    fn sync(&mut self);

    /// Compares the cluster with them. Gives how often the tool has found a difference so far.
    fn drifts_reported(&mut self) -> usize;
}

fn app(mode: &str) -> [Manifest; 2] {
    let config = config_map("app").data("mode", mode);
    let web = deployment("web").auto().env_from(&config);
    [config, web]
}

/// As the Deployment controller counts them, whoever caused them.
#[track_caller]
fn rollouts(web: &Object) -> u32 {
    web.settle();
    let web = web.await_that("its controller's report", |it| {
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
    });
    let revision = &web["metadata"]["annotations"]["deployment.kubernetes.io/revision"];
    revision.as_str().unwrap().parse::<u32>().unwrap() - 1
}

#[track_caller]
fn assert_sync_changes_nothing(tool: &mut impl Tool, web: &Object, drifts: usize) {
    let before = (rollouts(web), web.template(), web.record());
    assert_eq!(tool.drifts_reported(), drifts, "drift before the sync");
    tool.sync();
    assert_eq!(web.record(), before.2);
    assert_eq!((rollouts(web), web.template()), (before.0, before.1));
    assert_eq!(tool.drifts_reported(), drifts, "drift after the sync");
}

/// An edit gives one rollout. A sync gives none, finds no drift, and in mid-rollout loses nothing.
fn assert_coexists(ns: &Namespace, tool: &mut impl Tool, strategy: &str) {
    let launch = ns.reroll().arg(format!("--reload-strategy={strategy}"));
    let drifts_after = |tool: &mut dyn Tool, reroll: &Controller, mode| {
        // A commit is itself a difference, which must be counted before reroll writes.
        reroll.freeze();
        tool.commit(&app(mode));
        let drifts = tool.drifts_reported();
        reroll.thaw();
        drifts
    };
    tool.commit(&app("a"));
    let mut drifts = tool.drifts_reported();
    let web = ns.object(DEPLOYMENT, "web").track();
    web.roll_out_long_ago();
    let reroll = launch.adopting([&web]);
    assert_sync_changes_nothing(tool, &web, drifts);
    assert_eq!(rollouts(&web), 0);

    for (edits, mode) in [(1, "b"), (2, "c")] {
        drifts = drifts_after(tool, &reroll, mode);
        web.await_outcome("rolling");
        assert_sync_changes_nothing(tool, &web, drifts);
        web.roll_out();
        web.await_outcome("succeeded");
        assert_sync_changes_nothing(tool, &web, drifts);
        assert_eq!(rollouts(&web), edits);
    }

    // The tool does look: real drift is reported.
    web.edit(|it| it.image("app:by-hand"));
    eventually("the tool to report real drift", || {
        tool.drifts_reported() > drifts
    });
}

/// A new folder that goes away with the cluster.
fn folder(ns: &Namespace, name: &str) -> PathBuf {
    let folder = ns.cluster().dir().join(ns.name()).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

fn yaml(manifests: &[Manifest]) -> String {
    let document = |it: &Manifest| format!("---\n{}", serde_saphyr::to_string(&it.json).unwrap());
    manifests.iter().map(document).collect()
}

/// Whether `kubectl diff` finds a difference, or a conflict, between `manifests` and the cluster.
#[track_caller]
fn differs(ns: &Namespace, flags: &[&str], manifests: &str) -> bool {
    let mut kubectl = ns.cluster().kubectl();
    kubectl.env("PATH", "/usr/bin:/bin");
    kubectl.args(["diff", "-n", ns.name(), "-f-"]).args(flags);
    let output = kubectl.run_with_input(manifests);
    let is_conflict = output.stderr.contains("Apply failed with");
    assert!(
        is_conflict || matches!(output.code, Some(0 | 1)),
        "{output:?}"
    );
    output.code != Some(0)
}
