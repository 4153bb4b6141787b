//! The workloads that operators make.

use super::*;

const SERVICE: Kind = Kind::new("serving.knative.dev/v1", "Service", "services");
const REVISION: Kind = Kind::new("serving.knative.dev/v1", "Revision", "revisions");
const RABBIT: Kind = Kind::new(
    "rabbitmq.com/v1beta1",
    "RabbitmqCluster",
    "rabbitmqclusters",
);

/// A StatefulSet that has the opt-in, and whose pods have these labels.
fn below(owner: &Object, labels: Value, source: &Object) -> Object {
    let set = stateful_set(&owner.name).auto().env_from(source);
    let set = set.spec(json!({"template": {"metadata": {"labels": labels}}}));
    owner.ns.create(owned_by(set, owner))
}

#[test]
fn a_copied_opt_in_and_a_copied_record_are_left_to_the_owner() {
    let (ns, tls, main) = scene();
    let set = below(&main.object, json!({LABEL: "db-main"}), &tls);
    let reroll = launch(&ns, main.object.kind, "object").adopting([&main.object]);
    set.annotate(RECORD, main.object.annotation(RECORD).as_deref());

    tls.set("cert", "b");

    main.assert_requests(1);
    ns.await_watch_past(stateful_set("later"));
    let is_write_to_it = |it: &Request| it.is("patch", "statefulsets") && it.name == set.name;
    assert!(!reroll.requests().iter().any(is_write_to_it));
    assert!(set.events().is_empty());
    let explained = ns.ask(&["explain", "sts/main"], "").ok();
    assert!(explained.contains("owns it, database."), "{explained}");
}

#[test]
fn an_opt_in_below_an_owner_that_lacks_one_gets_a_warning_that_names_the_owner() {
    let ns = namespace();
    let (kind, tls) = (new_kind(&ns), ns.create(secret("tls")));
    let owner = ns.create(manifest(kind, "main"));
    let set = below(&owner, json!({LABEL: "db-main"}), &tls);
    // The operator's restart would not reach these pods.
    let exporter = ns.create(owned_by(
        deployment("exporter").auto().env_from(&tls),
        &owner,
    ));
    let _reroll = launch(&ns, kind, "object").adopting([&exporter]);

    tls.set("cert", "b");

    set.await_event_saying(
        "OwnedByOperator",
        &format!("Annotate database.{}/main", kind.group()),
    );
    set.assert_untouched();
    exporter.assert_restarts(1);
}

#[test]
fn with_the_preset_off_the_warning_names_it_and_the_workload_restarts_as_before() {
    let ns = namespace();
    ns.cluster().install_crd(RABBIT);
    let tls = ns.create(secret("tls"));
    let labels = json!({"app.kubernetes.io/name": "mq", "app.kubernetes.io/component": "rabbitmq", "app.kubernetes.io/part-of": "rabbitmq"});
    let set = below(&ns.create(manifest(RABBIT, "mq")), labels, &tls);
    let _reroll = ns.reroll().adopting([&set]);

    tls.set("cert", "b");

    set.assert_restarts(1);
    let warning = set.await_event("OwnedByOperator").note;
    assert!(
        warning.contains("rabbitmqcluster.rabbitmq.com/mq")
            && warning.contains("--operators=rabbitmq"),
        "{warning}"
    );
    assert_eq!(set.events_of("OwnedByOperator").len(), 1);
}

#[test]
fn a_knative_services_deployment_is_left_to_it_under_an_entry_of_ones_own() {
    let ns = namespace();
    [SERVICE, REVISION]
        .into_iter()
        .for_each(|it| ns.cluster().install_crd(it));
    let tls = ns.create(secret("tls"));
    let service = ns.create(
        workload(SERVICE, "main")
            .annotate_template(AUTO, "true")
            .env_from(&tls),
    );
    let revision = ns.create(manifest(REVISION, "main-00001"));
    let generated = ns.create(owned_by(
        deployment("generated").auto().env_from(&tls),
        &revision,
    ));
    let evicting = deployment("evicting")
        .auto()
        .replicas(0)
        .annotate(STRATEGY, "evict");
    let evicting = ns.create(owned_by(evicting, &service));
    let entry =
        "{group: serving.knative.dev, version: v1, kind: Service, podTemplate: /spec/template}";
    let launch = ns
        .reroll()
        .with_rights_on(SERVICE)
        .arg(format!("--custom-workloads=[{entry}]"));
    let _reroll = launch.adopting([&service, &evicting]);

    tls.set("cert", "b");

    service.assert_restarts(1);
    generated.assert_untouched();
    assert!(evicting.events_of("OwnedByOperator").is_empty());
}
