//! `wait -f` and `wait --all`.

use super::*;

#[test]
fn wait_follows_what_manifests_hold_or_feed_and_nothing_else() {
    let ns = Namespace::new();
    let config = |mode| config_map("app").data("mode", mode);
    let manifests = |mode| {
        [
            config(mode),
            deployment("held").auto(),
            deployment("plain"),
            manifest(SERVICE_ACCOUNT, "app"),
        ]
    };
    let applied = apply(&ns, &manifests("a"));
    let fed = ns.create(deployment("fed").auto().env_from(&config("a")));
    let unrelated = ns.create(deployment("unrelated").auto());
    let _reroll = start(ns.reroll());
    fed.await_adoption();
    apply(&ns, &manifests("b"));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, documents(&manifests("b"))).unwrap();

    let mut wait = Running::spawn(ns.cli_command().args(["wait", "-f"]).arg(file.path()));
    wait.await_line(&["deployment/fed rolling", "key mode"]);
    fed.roll_out();
    wait.await_line(&["deployment/fed current"]);
    assert_eq!(wait.child.try_wait().unwrap(), None);
    applied[1].roll_out();
    let output = wait.finish();
    assert_says(&output.stderr, &["deployment/plain has not opted in"]);
    assert_says(&output.ok(), &["deployment/held current"]);
    for other in [&unrelated, &applied[2]] {
        assert_eq!(other.annotation("reroll/request"), None);
    }

    assert_fails(
        ns.ask(&["wait", "--all", "--timeout=3s"], ""),
        1,
        &["timed out", "deployment/unrelated"],
    );
    unrelated.roll_out();
    let all = ns.ask(&["wait", "--all", "-o", "json"], "").json();
    assert_eq!(
        column(&all["items"], &["name"]),
        ["fed", "held", "unrelated"]
    );
}

#[test]
fn input_that_proves_nothing_does_not_pass() {
    let ns = Namespace::new();
    let _reroll = start(ns.reroll());
    let wait = |manifests: &[Manifest]| ns.ask(&["wait", "-f", "-"], &documents(manifests));

    assert_fails(wait(&[]), 1, &["no objects"]);
    assert_fails(
        wait(&[deployment("web").auto()]),
        1,
        &["there is no deployment/web", "-n"],
    );
    let idle = wait(&[
        secret("db").data("password", "hunter2"),
        job("ended").auto(),
        deployment("plain"),
    ]);
    assert_says(
        &idle.stderr,
        &["there is no job/ended", "hold or feed no workload"],
    );
    assert_eq!(idle.ok(), "");

    for args in [
        &["wait"][..],
        &["release"],
        &["wait", "deploy/web", "-f", "-"],
        &["release", "--all"],
    ] {
        assert_eq!(ns.cli(args).code, Some(2), "{args:?}");
    }
    assert_fails(
        ns.cli(&["wait", "deploy/web", "--all"]),
        1,
        &["cannot be combined"],
    );
}
