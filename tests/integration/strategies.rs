//! What a restart writes under `annotations` and `env-vars`, and that a dry run writes nothing.

use crate::harness::*;

fn variable(workload: &Object, container: usize, name: &str) -> Option<String> {
    let template = workload.template();
    let variables = template["spec"]["containers"][container]["env"].as_array()?;
    let variable = variables.iter().find(|it| it["name"] == name)?;
    Some(variable["value"].as_str()?.to_owned())
}

#[test]
fn the_marker_has_reloaders_shape_and_nothing_else_changes() {
    let ns = Namespace::new();
    let password = ns.create(secret("password"));
    let manifests = [deployment("web"), stateful_set("db"), daemon_set("agent")];
    let manifests = manifests.map(|it| it.auto().annotate_template("team", "blue"));
    let workloads = manifests.map(|it| ns.create(it.mount(&password)));
    let specs = workloads.each_ref().map(|it| it.get()["spec"].take());
    let _reroll = ns.reroll().adopting(&workloads);

    password.set("token", "b");

    for (workload, mut spec) in workloads.iter().zip(specs) {
        workload.assert_restarts(1);
        let marker = workload.marker();
        let (hash, at) = (marker["hash"].as_str(), marker["observedAt"].as_u64());
        let (hash, at, namespace) = (hash.unwrap(), at.unwrap(), ns.name());
        spec["template"]["metadata"]["annotations"][MARKER] = format!(
            r#"{{"type":"SECRET","name":"password","namespace":"{namespace}","hash":"{hash}","containerRefs":["app"],"observedAt":{at}}}"#
        )
        .into();
        assert_eq!(workload.get()["spec"], spec);

        let event = workload.await_event("Reloaded");
        assert!(event.note.contains("password") && event.note.contains("token"));
        assert!(!event.warning);
    }
}

#[test]
fn the_owners_next_server_side_apply_neither_conflicts_nor_rolls() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let manifests = ["annotations", "env-vars"].map(|strategy| {
        let web = deployment(strategy).auto().annotate(STRATEGY, strategy);
        web.env_key(&config, "mode")
    });
    let workloads = manifests.clone().map(|manifest| ns.apply(manifest));
    let _reroll = ns.reroll().adopting(&workloads);
    config.set("mode", "b");

    for (web, manifest) in workloads.iter().zip(manifests) {
        web.assert_restarts(1);
        let template = web.template();
        ns.apply(manifest.replicas(2));
        assert_eq!(web.template(), template);
        let managers = web.get()["metadata"]["managedFields"].to_string();
        assert!(managers.contains(r#""manager":"reroll""#), "{managers}");
    }
}

#[test]
fn env_vars_sets_reloaders_variable_in_the_container_that_uses_the_source() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app-config"));
    let password = ns.create(secret("db.creds--v2"));
    let web = ns.create(deployment("web").auto().pod(json!({"containers": [
        {"name": "proxy", "image": "proxy:1", "envFrom": [{"secretRef": {"name": password.name}}]},
        {"name": "app", "image": "app:1", "envFrom": [{"configMapRef": {"name": config.name}}],
         "env": [{"name": "KEPT", "value": "yes"}]},
    ]})));
    let _reroll = ns
        .reroll()
        .arg("--reload-strategy=env-vars")
        .adopting([&web]);

    config.set("mode", "b");
    web.assert_restarts(1);
    let first = variable(&web, 1, "STAKATER_APP_CONFIG_CONFIGMAP").unwrap();
    password.set("token", "b");
    web.assert_restarts(2);
    config.set("mode", "c");
    web.assert_restarts(3);

    assert_ne!(
        variable(&web, 1, "STAKATER_APP_CONFIG_CONFIGMAP").unwrap(),
        first
    );
    assert!(variable(&web, 0, "STAKATER_DB_CREDS_V2_SECRET").is_some());
    assert_eq!(variable(&web, 0, "STAKATER_APP_CONFIG_CONFIGMAP"), None);
    assert_eq!(variable(&web, 1, "KEPT").unwrap(), "yes");
    assert_eq!(web.marker(), Value::Null);
}

#[test]
fn content_that_returns_to_the_markers_value_still_restarts() {
    let ns = Namespace::new();
    let apps = ["annotations", "env-vars"]
        .map(|strategy| ns.app(deployment(strategy).annotate(STRATEGY, strategy)));
    let _reroll = ns.reroll().adopting(apps.iter().map(|app| &app.1));

    for (config, web) in &apps {
        config.set("mode", "b");
        web.assert_restarts(1);
        web.annotate(HOLD, "true");
        web.settle();
        config.set("mode", "c");
        web.await_waiting("hold");
        web.edit(|web| web.image("app:2").annotate(HOLD, "false"));
        web.assert_restarts(1);

        config.set("mode", "b");
        web.assert_restarts(2);
    }
}

#[test]
fn env_vars_restarts_for_a_deleted_source_that_left_no_variable() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(STRATEGY, "env-vars"));
    let _reroll = ns.reroll().arg("--reload-on-delete=true").adopting([&web]);

    config.delete();

    web.assert_restarts(1);
}

#[test]
fn a_dry_run_writes_nothing_at_all_and_logs_what_would_happen() {
    let ns = Namespace::new();
    let apps = [deployment("web"), job("migrate"), cron_job("report")].map(|it| ns.app(it));
    let mut reroll = ns.reroll().arg("--dry-run").start();

    for (config, workload) in &apps {
        config.set("colour", "red");
        reroll.await_log(&["would", &workload.name, "colour"]);
    }

    assert_eq!(reroll.terminate(), Some(0));
    let mut writes = reroll.requests();
    writes.retain(Request::is_write);
    assert_eq!(writes, []);
    for (_, workload) in &apps {
        assert_eq!((workload.restarts(), workload.record()), (0, Value::Null));
    }
}
