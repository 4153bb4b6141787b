//! `wait` and `release` after a canary has failed.

use super::*;

/// Three users of `configmap/shared`. The last by name has failed with it, and holds the others.
fn halted() -> (Namespace, Vec<Object>, Controller) {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(3);
    users[2].annotate("reroll/canary", "first");
    let reroll = start(ns.reroll().arg("--halt-on-failure"));
    users.iter().for_each(|it| drop(it.await_adoption()));
    config.set("mode", "bad");
    users[2].await_restarts(1);
    users[2].miss_deadline();
    users[2].await_outcome("failed");
    await_all_waiting(&users[..2], "halted");
    (ns, users, reroll)
}

/// Runs reroll on a terminal, at which someone types `answer`.
fn on_a_terminal(ns: &Namespace, args: &str, answer: &str) -> Output {
    let mut script = Command::new("script");
    let line = format!("{} {args} -n {}", env!("CARGO_BIN_EXE_reroll"), ns.name());
    script.env("KUBECONFIG", ns.cluster().kubeconfig());
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    script.run_with_input(answer)
}

#[test]
fn wait_names_the_failed_canary_before_those_that_it_holds() {
    let (ns, _users, _reroll) = halted();

    let wait = ns.ask(&["wait", "cm/shared"], "");
    let mut lines = wait.stdout.lines();
    assert!(
        lines
            .next()
            .unwrap()
            .starts_with("deployment/user-2 failed"),
        "{wait:?}"
    );
    assert_eq!(
        lines.filter(|it| it.contains("waiting (halted)")).count(),
        2
    );
    assert_fails(
        wait,
        1,
        &[
            "error: deployment/user-2 failed",
            "2 other workloads are halted",
        ],
    );

    let wait = ns.ask(&["wait", "cm/shared", "-o", "json"], "");
    let answer: Value = serde_json::from_str(&wait.stdout).unwrap();
    assert_eq!(
        column(&answer["items"], &["name", "state", "reason"]),
        [
            "user-2 failed rollout-failed",
            "user-0 waiting halted",
            "user-1 waiting halted"
        ]
    );
    assert_fails(
        ns.ask(&["wait", "deploy/user-0"], ""),
        1,
        &["deployment/user-0 is waiting (halted)"],
    );
}

#[test]
fn wait_reports_a_canary_whose_restart_was_undone_as_failed() {
    let config = json!({"haltOnFailure": true, "onFailure": "undo", "bake": "1h"});
    let Some((release, ns)) = crate::containing::install(config) else {
        return;
    };
    let _reroll = release.start();
    let config = ns.create(config_map("app").data("mode", "a"));
    let [held, canary] = [
        deployment("a"),
        deployment("b").annotate("reroll/canary", "first"),
    ]
    .map(|it| ns.create(crate::containing::pinned(it).auto().env_from(&config)));
    for workload in [&held, &canary] {
        workload.await_record("its snapshots", |it| it["pinned"]["revision"].is_string());
        workload.roll_out_long_ago();
    }
    config.set("mode", "bad");
    canary.await_restarts(1);
    canary.roll_out();
    canary.crash_a_pod();
    canary.await_waiting("undone");

    for subject in ["cm/app", "deploy/b"] {
        assert_fails(
            ns.ask(&["wait", subject, "--timeout=1m"], ""),
            1,
            &["error: deployment/b failed (undone)"],
        );
    }
}

#[test]
fn a_dry_run_of_release_says_what_would_go_and_writes_nothing() {
    let (ns, users, _reroll) = halted();
    let release = ns.ask(&["release", "cm/shared", "--dry-run"], "");
    assert_says(
        &release.stderr,
        &["2 workloads would get content that has failed"],
    );
    assert_says(
        &release.ok(),
        &[
            "deployment/user-0 would be released: configmap/shared changed (key mode)",
            "deployment/user-2 has no restart waiting",
        ],
    );

    users[0].annotate(STRATEGY, "notify");
    assert_fails(
        ns.ask(&["release", "deploy/user-0", "--dry-run"], ""),
        1,
        &["waiting (notify)"],
    );
    for held in &users[..2] {
        assert_eq!(held.annotation("reroll/request"), None);
        held.assert_restarts(0);
    }
}

#[test]
fn a_person_is_asked_before_failed_content_goes_to_several_workloads() {
    let (ns, users, _reroll) = halted();
    // A hold hides the halt from `status`, and a release passes both.
    users[0].annotate(HOLD, "true");

    for refusal in ["n\n", "\n"] {
        let refused = on_a_terminal(&ns, "release cm/shared", refusal);
        assert_says(
            &refused.stdout,
            &["2 workloads would get", "[y/N]", "nothing was released"],
        );
        assert_eq!(refused.code, Some(1));
    }
    users[..2].iter().for_each(|it| it.assert_restarts(0));

    on_a_terminal(&ns, "release cm/shared", "y\n").ok();
    users[..2].iter().for_each(|it| it.assert_restarts(1));
}

#[test]
fn nobody_is_asked_about_one_workload_in_a_pipe_or_with_yes() {
    let scenes: [fn(&Namespace) -> Output; 3] = [
        |ns| on_a_terminal(ns, "release deploy/user-0 deploy/user-2", "n\n"),
        |ns| on_a_terminal(ns, "release cm/shared --yes", "n\n"),
        |ns| ns.ask(&["release", "cm/shared"], "n\n"),
    ];
    for release in scenes {
        let (ns, users, _reroll) = halted();
        let said = release(&ns).ok();
        assert!(!said.contains("[y/N]"), "{said}");
        users[0].assert_restarts(1);
    }
}
