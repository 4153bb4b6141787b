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
    let db = secret("db").data("password", "hunter2");
    let unused = [db.clone(), job("ended").auto(), deployment("plain")];
    assert_fails(wait(&unused), 1, &["there is no secret/db", "-n"]);
    ns.create(db);
    let mistyped = ns.ask(&["wait", "-f", "-", "-l", "app=wbe"], &documents(&unused));
    assert_fails(mistyped, 1, &["matches none"]);
    let idle = wait(&unused);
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

#[test]
fn settings_that_someone_else_has_published_cannot_open_the_gate() {
    let (ns, tenant) = (Namespace::new(), Namespace::new());
    let (_, web) = config_and_user(&ns);
    let reroll = start(ns.reroll());
    web.await_adoption();
    web.roll_out();
    let mut forged = settings_of(&reroll).get();
    forged["metadata"] = json!({"name": "reroll-settings", "labels": forged["metadata"]["labels"]});
    tenant.create(Manifest {
        kind: CONFIG_MAP,
        json: forged,
    });

    let doubt = eventually_some("the server's cache to show them", || {
        Some(ns.cli(&["wait", "--all"])).filter(|it| it.code != Some(0))
    });
    assert_fails(doubt, 1, &[tenant.name(), "--controller-namespace"]);
    let home = reroll.home().name();
    ns.cli(&["wait", "--all", "--controller-namespace", home])
        .ok();
}
