//! The commands for a developer who has rights in one namespace, and none on Secrets.

use super::*;

struct Developer {
    user: String,
    kubeconfig: std::path::PathBuf,
}

impl Developer {
    fn with_verbs(ns: &Namespace, name: &str, verbs: &str) -> Self {
        let account = ns.create(manifest(SERVICE_ACCOUNT, name));
        let user = format!("system:serviceaccount:{}:{name}", ns.name());
        ns.kubectl(&[
            "create",
            "role",
            name,
            "--verb",
            verbs,
            "--resource=deployments.apps,configmaps",
        ]);
        ns.kubectl(&[
            "create",
            "rolebinding",
            name,
            "--role",
            name,
            "--user",
            &user,
        ]);
        let token = ns
            .api()
            .post(&format!("{}/token", account.path()), &json!({"spec": {}}))
            .ok();
        let kubeconfig = ns.cluster().dir().join(format!("{}-{name}", ns.name()));
        let config = json!({
            "current-context": "other",
            "contexts": [{"name": "dev", "context": {"cluster": "test", "user": name, "namespace": ns.name()}}],
            "clusters": [{"name": "test", "cluster": ns.cluster().connection()}],
            "users": [{"name": name, "user": {"token": token["status"]["token"]}}],
        });
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let developer = Self { user, kubeconfig };
        eventually("the rights to be in force", || {
            developer.command(&["status"]).run().code == Some(0)
        });
        developer
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = reroll_command();
        command
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .args(args)
            .args(["--context", "dev"]);
        command
    }
}

#[test]
fn each_command_does_what_it_can_and_says_what_it_could_not_see() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let password = ns.create(secret("db").data("password", "hunter2"));
    let web = ns.create(
        deployment("web")
            .auto()
            .replicas(0)
            .env_from(&config)
            .env_key(&password, "password")
            .annotate("reroll/hold", "true"),
    );
    let _reroll = start(ns.reroll());
    web.await_adoption();
    let position = ns.cluster().audit_position();
    let developer = Developer::with_verbs(&ns, "developer", "get,list,watch,patch");
    let requests = || ns.cluster().requests_of(&developer.user, position);

    let status = developer.command(&["status"]).run();
    assert_says(
        &status.stderr,
        &["you may not list statefulsets, daemonsets, jobs, cronjobs"],
    );
    assert_says(&status.ok(), &["deployment/web", "current"]);
    assert_fails(
        developer.command(&["status", "-A"]).run(),
        1,
        &["may not list", "all namespaces"],
    );
    eventually("the audit log", || {
        requests()
            .iter()
            .any(|request| request.is("list", "deployments") && request.namespace.is_empty())
    });
    assert!(
        requests()
            .iter()
            .all(|request| request.resource != "secrets")
    );

    let explain = developer.command(&["explain", "deploy/web"]).run();
    assert_says(
        &explain.stderr,
        &["assuming the default settings", "you may not read secrets"],
    );
    let tree = explain.ok();
    assert_says(
        &tree,
        &[
            "configmap/app counts",
            "secret/db (you may not read it) counts",
            "+ key password",
        ],
    );
    assert!(
        !tree.contains("missing") && !tree.contains("no controller"),
        "{tree}"
    );

    let input = documents(&[secret("db").data("password", "swordfish")]);
    let answer = developer
        .command(&["plan", "-f", "-", "-o", "json"])
        .run_with_input(&input)
        .json();
    assert_eq!(
        column(&answer["items"], &["name", "certain"]),
        ["web false"]
    );
    assert_says(&answer["notes"].to_string(), &["you may not read secrets"]);
    eventually("the audit log", || {
        requests()
            .iter()
            .filter(|request| request.is("get", "secrets"))
            .count()
            == 2
    });
    assert!(!requests().iter().any(Request::is_write));

    password.set("password", "swordfish");
    assert_says(
        &developer.command(&["release", "secret/db"]).run().ok(),
        &["deployment/web released"],
    );
    developer.command(&["wait", "secret/db"]).run().ok();
    web.assert_restarts(1);
}

#[test]
fn a_reader_can_wait_but_not_release() {
    let ns = Namespace::new();
    let web = ns.create(deployment("web").auto());
    let _reroll = start(ns.reroll());
    web.await_adoption();
    let reader = Developer::with_verbs(&ns, "reader", "get,list");

    assert_fails(
        reader.command(&["release", "deploy/web"]).run(),
        1,
        &["cannot annotate deployment/web", "403"],
    );
    let mut wait = Running::spawn(&mut reader.command(&["wait", "deploy/web"]));
    wait.await_line(&["rolling"]);
    web.roll_out();
    let output = wait.finish();
    assert_says(&output.stderr, &["you may not patch deployments"]);
    output.ok();
}

#[test]
fn a_reader_does_not_take_the_record_from_before_a_change_for_its_outcome() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate("reroll/debounce", "2s"));
    let _reroll = start(ns.reroll());
    web.await_adoption();
    web.roll_out();
    let reader = Developer::with_verbs(&ns, "reader", "get,list");

    config.set("mode", "bad");
    let wait = Running::spawn(&mut reader.command(&["wait", "deploy/web"]));
    web.await_restarts(1);
    web.miss_deadline();

    assert_fails(wait.finish(), 1, &["deployment/web failed"]);
}

#[test]
fn a_gate_does_not_pass_for_kinds_that_its_user_cannot_list() {
    let ns = Namespace::new();
    let (_, web) = config_and_user(&ns);
    let _reroll = start(ns.reroll());
    web.await_adoption();
    web.roll_out();
    let developer = Developer::with_verbs(&ns, "deployer", "get,list,watch,patch");

    let blind = developer.command(&["wait", "--all"]).run();

    assert_fails(
        blind,
        1,
        &["you may not list", "statefulsets", "cannot be vouched for"],
    );
    developer.command(&["wait", "deploy/web"]).run().ok();
}
