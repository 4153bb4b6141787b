//! The commands under the chart's roles for a viewer and for CI, bound in one namespace.

use std::path::PathBuf;

use super::kubeconfig_of;
use super::release::Release;
use super::rendering::render;
use crate::harness::*;

struct User {
    name: String,
    kubeconfig: PathBuf,
}

impl User {
    /// `kind` is `clusterrole` or `role`.
    fn with_role(release: &Release, ns: &Namespace, kind: &str, role: &str) -> Self {
        let account = ns.create(manifest(SERVICE_ACCOUNT, role));
        let name = format!("system:serviceaccount:{}:{role}", ns.name());
        let granted = format!("--{kind}={}-reroll-{role}", release.home.name());
        ns.kubectl(&["create", "rolebinding", role, &granted, "--user", &name]);
        let kubeconfig = kubeconfig_of(&account);
        let client = Client::new(&kubeconfig);
        eventually("the role to be in force", || {
            client.get(&DEPLOYMENT.collection(ns.name())).is_ok()
        });
        Self { name, kubeconfig }
    }

    fn run(&self, args: &[&str], input: &str) -> Output {
        let mut reroll = reroll_command();
        reroll.env("KUBECONFIG", &self.kubeconfig);
        reroll.args(args).run_with_input(input)
    }
}

/// With `autoReloadAll`, so that a command which assumes the defaults gives the wrong answer.
fn install(home: &Namespace, ns: &Namespace, mut config: Value) -> (Release, Controller, Object) {
    config["autoReloadAll"] = true.into();
    let values = json!({"userRoles": {"enabled": true}, "config": config});
    let release = Release::install(home, &values.to_string());
    let config = ns.create(config_map("app").data("mode", "a"));
    let web = deployment("web").replicas(0).annotate(HOLD, "true");
    let web = ns.create(web.env_from(&config));
    let controller = release.start();
    web.await_adoption();
    let published = home.object(CONFIG_MAP, "reroll-settings");
    eventually("the settings", || published.find().is_some());
    (release, controller, web)
}

fn changed_config() -> String {
    config_map("app").data("mode", "b").json.to_string()
}

#[test]
fn a_viewer_can_ask_and_ci_can_wait_and_release() {
    // The commands would find other tests' settings on the shared cluster.
    let cluster = Cluster::private();
    let (home, ns) = (Namespace::on(&cluster), Namespace::on(&cluster));
    let (release, _controller, web) = install(&home, &ns, json!({}));
    let [viewer, ci] = ["viewer", "ci"].map(|it| User::with_role(&release, &ns, "clusterrole", it));
    let position = cluster.audit_position();

    for args in [
        &["status"][..],
        &["explain", "deploy/web"],
        &["explain", "cm/app"],
        &["plan", "-f", "-", "-o", "json"],
    ] {
        let output = viewer.run(args, &changed_config());
        assert_eq!(output.stderr, "", "{args:?}");
        assert!(output.ok().contains("web"), "{args:?}");
    }
    ns.object(CONFIG_MAP, "app").set("mode", "b");
    web.await_event("RestartWaiting");
    for args in [["release", "deploy/web"], ["wait", "cm/app"]] {
        ci.run(&args, "").ok();
    }
    ci.run(&["wait", "-f", "-"], &changed_config()).ok();
    web.await_restarts(1);

    for (user, may_patch) in [(&viewer, false), (&ci, true)] {
        let mut requests = cluster.requests_of(&user.name, position);
        assert!(!requests.is_empty(), "the audit log does not show it");
        requests.retain(|it| it.status == 403 && it.resource != "secrets");
        assert_eq!(requests, [], "{}", user.name);

        let client = Client::new(&user.kubeconfig);
        assert_eq!(client.patch(&web.path(), &json!({})).is_ok(), may_patch);
        let config = ns.object(CONFIG_MAP, "app").path();
        assert_eq!(client.patch(&config, &json!({})).status, 403);
        for path in [
            SECRET.collection(ns.name()),
            CONFIG_MAP.collection(home.name()),
            DEPLOYMENT.collection(home.name()),
        ] {
            assert_eq!(client.get(&path).status, 403, "{path}");
        }
    }
}

#[test]
fn with_roles_only_the_settings_are_read_where_the_user_says() {
    let (home, ns) = (Namespace::new(), Namespace::new());
    let (release, _controller, _) = install(&home, &ns, json!({"namespaces": [ns.name()]}));
    assert!(release.objects.all("ClusterRole").is_empty());
    let viewer = User::with_role(&release, &ns, "role", "viewer");

    let args = [
        "plan",
        "-f-",
        "-ojson",
        "--controller-namespace",
        home.name(),
    ];
    let plan = viewer.run(&args, &changed_config());

    assert_eq!(plan.stderr, "");
    assert_eq!(plan.json()["items"][0]["name"], "web");
}

#[test]
fn ci_gets_a_presets_kinds_but_not_its_right_to_patch_pods() {
    let objects = render("{userRoles: {enabled: true}, config: {operators: [strimzi]}}");
    let roles = objects.all("ClusterRole");
    let ci = roles
        .iter()
        .find(|it| it["metadata"]["name"] == "prod-reroll-ci");
    let rules = super::items(&ci.unwrap()["rules"]);
    let patches = |resource: &str| {
        let has = |list: &Value, item: &str| super::items(list).contains(&item.into());
        rules
            .iter()
            .any(|it| has(&it["resources"], resource) && has(&it["verbs"], "patch"))
    };
    assert!(patches("kafkas"));
    assert!(!patches("pods"));
}
