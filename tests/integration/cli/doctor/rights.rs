//! The rights that `doctor` asks for, against those that are granted.

use super::*;
use crate::chart::release::Release;

const KAFKA: Kind = Kind::new("kafka.strimzi.io/v1", "Kafka", "kafkas");
const POD_SET: Kind = Kind::new("core.strimzi.io/v1", "StrimziPodSet", "strimzipodsets");
const INJECTOR: Kind = Kind::new("example.com/v1", "Injector", "injectors");
const CUSTOM_SOURCES: &str = "[{group: example.com, kind: Injector, content: [/spec]}, {group: storage.k8s.io, kind: StorageClass, content: [/parameters]}]";

/// Before Kubernetes 1.28, a controller cannot publish its account.
#[track_caller]
fn examine(ns: &Namespace, reroll: &Controller, account: &str) -> Examination {
    let named = ["--service-account", account];
    Examination::of(
        ns,
        reroll.home(),
        if ns.cluster().minor_version() < 28 {
            &named
        } else {
            &[]
        },
    )
}

/// What is lacking, without the account's name.
fn lacks(examination: &Examination) -> Vec<String> {
    let messages = column(examination.findings("rights"), &["message"]);
    messages
        .iter()
        .map(|it| {
            it.split_once(" may not ")
                .map_or(&**it, |it| it.1)
                .to_owned()
        })
        .collect()
}

fn cluster_with_operator() -> Cluster {
    let cluster = Cluster::private();
    [KAFKA, POD_SET, INJECTOR]
        .into_iter()
        .for_each(|it| cluster.install_crd(it));
    cluster
}

#[test]
fn each_missing_right_is_named_and_its_fix_grants_it() {
    let cluster = cluster_with_operator();
    let (ns, second) = (Namespace::on(&cluster), Namespace::on(&cluster));
    ns.create(deployment("web").auto().annotate(STRATEGY, "evict"));
    let launch = ns
        .reroll()
        .also_watching(&second)
        .arg("--operators=strimzi,eck");
    let launch = launch
        .arg(format!("--custom-sources={CUSTOM_SOURCES}"))
        .without("create", "pods/eviction");
    let reroll = launch
        .without("watch", "pods")
        .without("create", "events")
        .spawn();
    settings_of(&reroll).await_that("its publication", |_| true);

    let examination = examine(&ns, &reroll, reroll.name());

    let both = format!("in the namespaces {}, {}", ns.name(), second.name());
    assert_eq!(
        lacks(&examination),
        [
            format!("patch, watch pods {both}"),
            format!("create pods/eviction in namespace {}", ns.name()),
            format!("get strimzipodsets.core.strimzi.io {both}"),
            format!("create events.events.k8s.io {both}"),
            format!("get, list, watch injectors.example.com {both}"),
            format!("get, list, patch, watch kafkas.kafka.strimzi.io {both}"),
            "get, list, watch storageclasses.storage.k8s.io cluster-wide".into(),
        ]
    );
    examination.apply_fixes(&cluster, "rights");
    eventually("the rights", || {
        lacks(&examine(&ns, &reroll, reroll.name())).is_empty()
    });
}

#[test]
fn the_chart_grants_every_right_that_is_asked_for() {
    let cluster = cluster_with_operator();
    let ns = Namespace::on(&cluster);
    let receiver = Receiver::new();
    for values in [
        "reloader: {enableHA: true, namespaceSelector: team}".to_owned(),
        "reloader: {ignoreJobs: true, ignoreSecrets: true}".to_owned(),
        format!("config: {{webhookUrl: '{}'}}", receiver.url()),
        format!("config: {{operators: [strimzi], customSources: {CUSTOM_SOURCES}}}"),
        format!(
            "config: {{namespaces: [{}], operators: [strimzi]}}",
            ns.name()
        ),
    ] {
        let release = Release::install(&Namespace::on(&cluster), &values);
        let reroll = release.start();
        settings_of(&reroll).await_that("its publication", |_| true);
        assert_eq!(
            lacks(&examine(&ns, &reroll, release.account())),
            NOTHING,
            "{values}"
        );
    }
}

#[test]
fn the_rights_of_a_controller_that_cannot_start_are_checked_by_its_accounts_name() {
    let (ns, home) = (Namespace::new(), Namespace::new());

    let unnamed = Examination::of(&ns, &home, &[]);
    assert_eq!(unnamed.found("controller"), ["fault no-controller"]);
    assert_eq!(unnamed.found("rights"), ["skipped not-checked"]);

    let named = Examination::of(&ns, &home, &["--service-account", "reroll"]);
    let key = format!(
        "get, list, watch secrets reroll-key in namespace {}",
        home.name()
    );
    assert!(lacks(&named).contains(&key), "{:?}", lacks(&named));
}

#[test]
fn a_user_who_may_see_little_is_told_what_was_not_checked_and_of_no_fault() {
    let ns = Namespace::new();
    let _reroll = start(ns.reroll());

    let output = ns.ask(&["doctor", "--as", "nobody"], "");

    assert_says(
        &output.ok(),
        &[
            "skipped controller: you may not read",
            "skipped kinds",
            "skipped annotations",
            "0 faults",
        ],
    );
}
