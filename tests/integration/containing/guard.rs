//! What the controller's own account can do under the chart's policies. `chart::rights` shows that
//! the controller works under them.

use super::*;

const DENIED: &str = "ValidatingAdmissionPolicy";

#[test]
fn its_account_can_restart_a_workload_and_change_nothing_else() {
    const APP: Kind = Kind::new("guard.example.com/v1", "App", "apps");
    let (ns, home) = (namespace(), namespace());
    ns.cluster().install_crd(APP);
    let custom = json!({"group": APP.group(), "version": "v1", "kind": "App", "podTemplate": "/spec/run/pods"});
    let config = json!({"namespaces": [ns.name()], "customWorkloads": [custom]});
    let values = json!({"guard": {"enabled": true}, "config": config}).to_string();
    if ns.cluster().minor_version() < 30 {
        return assert!(
            Release::refusal(&home, &values).contains("needs ValidatingAdmissionPolicies")
        );
    }
    let release = Release::install(&home, &values);
    let web = ns.create(
        deployment("web")
            .annotate("team", "shop")
            .container(json!({"env": [{"name": "A", "value": "1"}]})),
    );
    let app =
        ns.create(manifest(APP, "app").spec(json!({"size": 1, "run": {"pods": web.template()}})));

    for (object, root) in [
        ("deploy/web", "/spec/template"),
        ("apps.guard.example.com/app", "/spec/run/pods"),
    ] {
        let try_to = |op: &str, path: &str, value: Value| {
            let patch =
                json!([{"op": op, "path": path.replace('$', root), "value": value}]).to_string();
            release.attempt(&ns, &["patch", object, "--type=json", "-p", &patch], "")
        };
        let image = || try_to("replace", "$/spec/containers/0/image", json!("other"));
        eventually("the guard to be in force", || {
            image().stderr.contains(DENIED)
        });
        let from_secret = json!({"secretKeyRef": {"name": "root", "key": "key"}});
        for (op, path, value) in [
            ("add", "$/spec/containers/0/command", json!(["sh"])),
            (
                "add",
                "$/spec/containers/-",
                json!({"name": "second", "image": "app:1"}),
            ),
            (
                "add",
                "$/spec/containers/0/env/-",
                json!({"name": "LD_PRELOAD", "value": "x"}),
            ),
            (
                "add",
                "$/spec/containers/0/env/-",
                json!({"name": "STAKATER_A_SECRET", "valueFrom": from_secret}),
            ),
            ("remove", "$/spec/containers/0/env", Value::Null),
            ("add", "$/spec/serviceAccountName", json!("root")),
            (
                "add",
                "$/metadata/annotations",
                json!({"sidecar": "inject"}),
            ),
            ("add", "$/metadata/labels/role", json!("admin")),
            ("add", "/spec/replicas", json!(0)),
            ("add", "/metadata/labels", json!({"a": "b"})),
            (
                "add",
                "/metadata/annotations",
                json!({"reroll/hold": "true"}),
            ),
            ("add", "/metadata/finalizers", json!(["a/b"])),
        ] {
            let output = try_to(op, path, value);
            assert!(
                output.stderr.contains("may change only"),
                "{object} {path}: {output:?}"
            );
        }
        for key in [MARKER, "kubectl.kubernetes.io/restartedAt"] {
            try_to("add", "$/metadata/annotations", json!({key: "{}"})).ok();
        }
        for name in ["STAKATER_A_SECRET", "STAKATER_FLAGS_A_CUSTOMSOURCE"] {
            let variable = json!({"name": name, "value": "1"});
            try_to("add", "$/spec/containers/0/env/0", variable).ok();
        }
    }
    // Nobody else is bound by it.
    web.edit(|it| it.image("app:2"));
    app.patch(json!({"spec": {"size": 2}}));
}

#[test]
fn its_account_can_create_nothing_but_snapshots() {
    let Some((release, ns)) = install(json!({})) else {
        return;
    };
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1"});
    let snapshot = secret("a.b")
        .label("reroll/snapshot", "true")
        .annotate("reroll/source", "a");
    let snapshot =
        snapshot.with(json!({"immutable": true, "metadata": {"ownerReferences": [owner]}}));
    let create = |it: &Manifest| release.attempt(&ns, &["create", "-f-"], &it.json.to_string());
    eventually("the guard to be in force", || {
        create(&config_map("plain")).stderr.contains(DENIED)
    });

    create(&snapshot).ok();
    let token = snapshot
        .clone()
        .annotate("kubernetes.io/service-account.name", "admin");
    for other in [
        token.with(json!({"type": "kubernetes.io/service-account-token"})),
        snapshot
            .clone()
            .with(json!({"metadata": {"name": "database"}})),
        snapshot
            .clone()
            .label("argocd.argoproj.io/secret-type", "cluster"),
        snapshot.with(json!({"immutable": false})),
    ] {
        assert!(
            create(&other).stderr.contains("nothing but snapshots"),
            "{other:?}"
        );
    }
}
