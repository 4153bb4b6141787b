//! What `doctor` finds besides missing rights, and what it must not.

use super::*;
use crate::chart::release::Release;

const PROMETHEUS: Kind = Kind::new("monitoring.coreos.com/v1", "Prometheus", "prometheuses");
const ROLLOUT: Kind = Kind::new("argoproj.io/v1alpha1", "Rollout", "rollouts");

#[test]
fn a_sound_installation_has_no_finding_until_its_controller_stops() {
    let cluster = Cluster::private();
    let (ns, home) = (Namespace::on(&cluster), Namespace::on(&cluster));
    let (config, web) = config_and_user(&ns);
    let nightly = ns.create(
        cron_job("nightly")
            .annotate_template(AUTO, "true")
            .env_from(&config),
    );
    ns.create(deployment("plain"));
    let release = Release::install(&home, "{}");
    let mut reroll = release.start();
    for workload in [&web, &nightly] {
        workload.await_adoption();
    }
    config.set("mode", "b");
    nightly.await_restarts(1);
    web.await_outcome("succeeded");
    let before = web.get()["metadata"]["annotations"].clone();

    let said = ns
        .cli(&["doctor", "--service-account", release.account()])
        .ok();

    assert_says(
        &said,
        &[
            &format!("in namespace {}", home.name()),
            "ok      rights",
            "0 faults and 0 warnings.\n",
        ],
    );
    assert_eq!(web.get()["metadata"]["annotations"], before);

    reroll.terminate();
    let examination = Examination::of(&ns, &home, &[]);
    assert_eq!(examination.found("controller"), ["fault no-controller"]);
    examination.apply_fixes(&cluster, "controller");
}

#[test]
fn annotations_that_cannot_be_read_or_do_nothing_are_found_and_no_value_is_shown() {
    let ns = Namespace::new();
    ns.create(deployment("fine").auto().annotate(DEBOUNCE, "5s"));
    ns.create(deployment("misspelt").annotate("reloader.stakater.com/atuo", "true"));
    let unreadable = ns.create(
        deployment("unreadable")
            .auto()
            .annotate(DEBOUNCE, "soon\x1b[2J"),
    );
    ns.create(deployment("idle").annotate(HOLD, "true"));
    ns.create(config_map("common").auto());
    apply(
        &ns,
        &[secret("db")
            .data("password", "hunter2")
            .annotate("reroll/ignore-key", "password")],
    );
    let reroll = start(ns.reroll());

    let examination = Examination::of(&ns, reroll.home(), &[]);

    assert_eq!(
        examination.found("annotations"),
        [
            "fault misspelt-annotation misspelt",
            "fault invalid-annotation unreadable",
            "fault misspelt-annotation db",
            "warning misplaced-annotation common",
            "warning pacing-without-opt-in idle",
        ]
    );
    let text = ns.ask(&["doctor", "-n", ns.name()], "").stdout;
    assert_says(
        &text,
        &[
            &format!(
                "fault   annotations: deployment/unreadable in {}: ",
                ns.name()
            ),
            "fix: kubectl annotate",
        ],
    );
    for said in [text, examination.0.to_string()] {
        assert!(
            ["hunter2", "aHVudGVyMg", "\x1b"]
                .iter()
                .all(|it| !said.contains(it)),
            "{said}"
        );
    }
    examination.apply_fixes(ns.cluster(), "annotations");
    unreadable.annotate(DEBOUNCE, None);
    assert_eq!(
        Examination::of(&ns, reroll.home(), &[]).found("annotations"),
        ["warning misplaced-annotation common"]
    );
}

#[test]
fn kinds_and_operators_that_are_off_are_a_fault_only_once_something_has_opted_in() {
    let cluster = Cluster::private();
    [PROMETHEUS, ROLLOUT]
        .into_iter()
        .for_each(|it| cluster.install_crd(it));
    let (ns, unwatched) = (Namespace::on(&cluster), Namespace::on(&cluster));
    let prometheus = ns.create(manifest(PROMETHEUS, "main"));
    let mut reroll = start(
        ns.reroll()
            .args(&["--operators=rabbitmq", "--ignored-workload-types=jobs"]),
    );
    let kinds = |reroll: &Controller, args: &[&str]| {
        let examination = Examination::of(&ns, reroll.home(), args);
        column(examination.findings("kinds"), &["severity", "code", "fix"])
    };
    let argo = "warning kind-switched-off start the controller with --is-argo-rollouts";
    let operator = "kind-switched-off start the controller with --operators=rabbitmq,prometheus; in the chart, add prometheus to config.operators";
    let absent = "warning kind-not-served install its CRD, or correct the controller's settings";
    assert_eq!(
        kinds(&reroll, &[]),
        [argo, &format!("warning {operator}"), absent]
    );

    prometheus.annotate(AUTO, "true");
    assert_eq!(
        kinds(&reroll, &[]),
        [&format!("fault {operator}"), argo, absent]
    );

    let labels = json!({"app.kubernetes.io/name": "prometheus", "app.kubernetes.io/instance": "main", "app.kubernetes.io/managed-by": "prometheus-operator"});
    let owner = json!({"apiVersion": PROMETHEUS.api_version, "kind": "Prometheus", "name": "main", "uid": prometheus.uid(), "controller": true});
    let owned = stateful_set("prometheus-main")
        .auto()
        .with(json!({"metadata": {"ownerReferences": [owner]}}));
    ns.create(owned.spec(json!({"template": {"metadata": {"labels": labels}}})));
    let annotations =
        |reroll: &Controller| Examination::of(&ns, reroll.home(), &[]).found("annotations");
    assert_eq!(
        annotations(&reroll),
        ["fault owned-by-operator prometheus-main"]
    );

    reroll.terminate();
    let launch = ns
        .reroll()
        .args(&["--operators=prometheus", "--is-argo-rollouts"]);
    let reroll = start(launch.with_rights_on(PROMETHEUS));
    assert_eq!(kinds(&reroll, &[]), NOTHING);
    assert!(!annotations(&reroll).concat().contains("fault"));
    prometheus.annotate(AUTO, None);
    assert_eq!(
        annotations(&reroll),
        ["fault owned-by-operator prometheus-main"]
    );

    unwatched.create(deployment("web").auto());
    assert_eq!(
        Examination::of(&ns, reroll.home(), &["-A"]).found("kinds"),
        ["warning out-of-scope web"]
    );
}

#[test]
fn another_reloader_is_a_fault_while_it_runs_on_the_same_namespaces() {
    let cluster = Cluster::private();
    let (ns, elsewhere) = (Namespace::on(&cluster), Namespace::on(&cluster));
    let reloader = |name| deployment(name).image("ghcr.io/stakater/reloader:v1.4.21");
    elsewhere.create(reloader("global"));
    let own_namespace = json!([{"name": "KUBERNETES_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
    elsewhere.create(reloader("local").container(json!({"env": own_namespace})));
    let (reroll, _apart, mut second) = (
        start(ns.reroll()),
        start(elsewhere.reroll()),
        start(ns.reroll()),
    );

    let examination = Examination::of(&ns, reroll.home(), &[]);
    assert_eq!(
        examination.found("reloaders"),
        ["fault other-installation", "fault other-reloader global"]
    );

    second.terminate();
    Examination::of(&ns, reroll.home(), &[]).apply_fixes(&cluster, "reloaders");
    assert_eq!(
        Examination::of(&ns, reroll.home(), &[]).found("reloaders"),
        NOTHING
    );
}

#[test]
fn admission_that_would_edit_a_template_is_found_without_that_edit() {
    let ns = Namespace::on(&Cluster::private());
    let (_, web) = ns.app(deployment("web").replicas(0).label(MUTATE, "true"));
    let (_, other) = ns.app(deployment("other").replicas(0));
    let reroll = start(ns.reroll());
    for workload in [&web, &other] {
        workload.await_adoption();
        workload.roll_out();
    }
    ns.cluster().install_mutating_webhook();

    let found = || Examination::of(&ns, reroll.home(), &[]).found("admission");
    assert_eq!(found(), ["fault mutating-admission web"]);
    assert!(!web.is_mutated());

    web.edit(|it| it.image("app:2"));
    web.roll_out();
    assert_eq!(found(), NOTHING);
}

#[test]
fn pinning_and_its_policy_must_both_be_there() {
    let Some((release, ns)) = crate::containing::install(json!({})) else {
        return;
    };
    let (home, mut reroll) = (&release.home, release.start());
    let settings = settings_of(&reroll);
    settings.await_that("its publication", |_| true);
    let examine = || Examination::of(&ns, home, &["--service-account", release.account()]);
    assert_eq!(examine().found("pinning"), NOTHING);
    assert_eq!(examine().found("rights"), NOTHING);

    reroll.terminate();
    let mut unpinned = Launch::installed(home, release.account())
        .env("REROLL_NAMESPACES", ns.name())
        .start();
    eventually("the other settings", || {
        examine().found("pinning") == ["fault policy-without-pinning"]
    });

    unpinned.terminate();
    reroll.restart();
    let instance = format!("--selector=app.kubernetes.io/instance={}", home.name());
    home.kubectl(&["delete", "mutatingadmissionpolicybindings", &instance]);
    eventually("the first settings", || {
        examine().found("pinning") == ["fault pinning-without-policy"]
    });
}
