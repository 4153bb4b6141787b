//! What `helm template` makes of a values file.

use std::collections::BTreeSet;

use super::{CHART, EVERY_VALUE, IMAGE, Objects, items, text, with_values};
use crate::harness::*;

fn template(values: &str) -> Output {
    let mut helm = Cluster::shared().helm();
    helm.args(["template", "prod", "--namespace", "tools"]);
    helm.arg("--api-versions=monitoring.coreos.com/v1,autoscaling.k8s.io/v1");
    with_values(&mut helm, values)
}

#[track_caller]
pub fn render(values: &str) -> Objects {
    Objects::parse(&template(values).ok())
}

#[track_caller]
pub fn assert_refused(cases: &[(&str, &str)]) {
    for (values, named) in cases {
        let output = template(values);
        assert_eq!(output.code, Some(1), "{values}");
        assert!(output.stderr.contains(named), "{values}: {}", output.stderr);
    }
}

fn selects(selector: &Value, object: &Value) -> bool {
    let (selector, labels) = (selector.as_object().unwrap(), &object["metadata"]["labels"]);
    !selector.is_empty() && selector.iter().all(|(key, value)| labels[key] == *value)
}

#[test]
fn names_and_selector_are_reloaders_under_its_name() {
    let objects = render("nameOverride: reloader");
    let names = objects.0.iter().map(|it| text(&it["metadata"]["name"]));
    let suffixes = names.map(|name| name.strip_prefix("prod-reloader").unwrap());
    let expected = [
        "",
        "-config",
        "-role",
        "-role-binding",
        "-metadata-role",
        "-metadata-role-binding",
    ];
    assert_eq!(suffixes.collect::<BTreeSet<_>>(), expected.into());
    assert_eq!(
        objects.one("Deployment")["spec"]["selector"]["matchLabels"],
        json!({"app": "prod-reloader", "release": "prod"})
    );
}

#[test]
fn a_long_name_is_cut_and_the_namespace_can_be_replaced() {
    let start = "n".repeat(62);
    let objects = render(&format!(
        "{{fullnameOverride: {start}-x, namespace: '123'}}"
    ));
    let metadata = &objects.one("Deployment")["metadata"];
    assert_eq!(metadata["name"], start);
    assert_eq!(metadata["namespace"], "123");
    let subject = &objects.one("ClusterRoleBinding")["subjects"][0];
    assert_eq!(subject["namespace"], "123");
}

#[test]
fn a_registry_keeps_the_digest() {
    let image = |values| render(values).container()["image"].clone();
    assert_eq!(
        image("{}"),
        format!("{IMAGE}:{}", env!("CARGO_PKG_VERSION"))
    );
    assert_eq!(
        image("{global: {imageRegistry: mirror}, image: {name: a/b, digest: 'sha256:12ab'}}"),
        "mirror/a/b@sha256:12ab"
    );
    assert_eq!(image("image: {repository: a, tag: 20260101}"), "a:20260101");
}

#[test]
fn no_image_or_reloaders_is_refused() {
    assert_refused(&[
        ("image: {}", "set image.repository"),
        (
            "image: {repository: ghcr.io/stakater/reloader}",
            "Reloader's image",
        ),
        (
            "{global: {imageRegistry: mirror}, image: {repository: ours, name: stakater/reloader}}",
            "image.name names Reloader's image",
        ),
    ]);
}

#[test]
fn a_misspelt_value_is_named() {
    assert_refused(&[
        ("relaoder: {}", "relaoder"),
        ("reloader: {enableHa: true}", "enableHa"),
        ("reloader: {deployment: {replica: 1}}", "replica"),
        (
            "reloader: {custom_annotations: {automatic: a}}",
            "automatic",
        ),
        ("reloader: {ignoreSecrets: 'false'}", "ignoreSecrets"),
        ("global: {imageRegistery: a}", "imageRegistery"),
        ("config: {debouce: 1s}", "debouce"),
        ("config: {debounce: 5}", "debounce"),
        (
            "config: {customWorkloads: [{group: a, version: v1, kind: A}]}",
            "podTemplate",
        ),
        (
            "config: {customWorkloads: [{group: a, kind: A, podLabels: {a: '{name}'}}]}",
            "A.a needs either podTemplate, or both podLabels and restartAnnotation",
        ),
        (
            "config: {operators: [strimsi]}",
            "\"strimsi\" is not one of cloudnativepg, eck, ",
        ),
        ("config: {customSources: [{group: a, kind: A}]}", "content"),
    ]);
}

#[test]
fn contradictions_are_refused() {
    assert_refused(&[
        ("reloader: {deployment: {replicas: 2}}", "enableHA"),
        ("reloader: {namespaces: [a]}", "watchGlobally"),
        (
            "reloader: {watchGlobally: false, namespaces: 'a b'}",
            "\"a b\"",
        ),
        (
            "reloader: {ignoreSecrets: true, ignoreConfigMaps: true}",
            "nothing to watch",
        ),
        (
            "reloader: {service: {ipFamilies: [IPv4, IPv6]}}",
            "ipFamilyPolicy",
        ),
        (
            "{reloader: {enableHA: true}, config: {enableHa: false}}",
            "config.enableHa",
        ),
        ("enterprise: {enabled: true}", "enterprise.enabled"),
    ]);
}

#[test]
fn keys_left_empty_and_keys_without_effect_are_accepted() {
    let objects = render(
        "
        kubernetes: {host: https://kubernetes.default}
        enterprise: {enabled: false, console: {enabled: true}}
        global: {consoleHost: '', gatewayHost: '', gatewayScheme: https}
        config: null
        reloader:
          legacy: {rbac: false}
          serviceAccount: {name: null}
          deployment:
            hostUsers: null
            nodeSelector: null
            securityContext: {runAsNonRoot: null, runAsUser: 65534}
            env: {open: null, secret: null, field: null, existing: null}
        ",
    );
    assert_eq!(objects.pod()["spec"]["serviceAccountName"], "prod-reroll");
    assert_eq!(objects.pod()["spec"].get("hostUsers"), None);
}

#[test]
fn the_schema_has_every_setting_but_those_that_the_pod_fixes() {
    let keys =
        |map: &Value| -> BTreeSet<String> { map.as_object().unwrap().keys().cloned().collect() };
    let schema = std::fs::read_to_string(format!("{CHART}/values.schema.json")).unwrap();
    let schema: Value = serde_json::from_str(&schema).unwrap();
    let mut defaults: Value =
        serde_saphyr::from_str(include_str!("../../../config/reroll.yaml")).unwrap();
    for fixed in "kubeconfig context podName podNamespace metricsAddr healthAddr".split(' ') {
        defaults.as_object_mut().unwrap().remove(fixed);
    }
    let in_schema = &schema["properties"]["config"]["properties"];
    assert_eq!(keys(in_schema), keys(&defaults));
    render(&json!({"config": defaults}).to_string());
}

#[test]
fn a_changed_config_or_secret_changes_the_pod() {
    let pod = |values| render(values).pod().clone();
    let first = "{config: {debounce: 1s}, reloader: {webhookUrl: 'http://a'}}";
    let before = pod(first);
    assert_eq!(before, pod(first));
    assert_ne!(
        before,
        pod("{config: {debounce: 2s}, reloader: {webhookUrl: 'http://a'}}")
    );
    assert_ne!(
        before,
        pod("{config: {debounce: 1s}, reloader: {webhookUrl: 'http://b'}}")
    );
}

#[test]
fn urls_are_in_the_secret_only() {
    let objects = render(
        "{reloader: {webhookUrl: 'http://a/hush'},
          config: {alertWebhookUrl: 'http://b/hush', alertProxy: 'http://hush@c'}}",
    );
    assert_eq!(objects.one("Secret")["data"].as_object().unwrap().len(), 3);
    assert!(!json!(objects.0).to_string().contains("hush"));
}

#[test]
fn listed_namespaces_get_roles_and_nothing_is_cluster_wide() {
    let objects = render("reloader: {watchGlobally: false, namespaces: ' b, a,,b '}");
    assert!(objects.all("ClusterRole").is_empty());
    let mut bindings = objects.all("RoleBinding");
    bindings.retain(|it| it["roleRef"]["name"] == "prod-reroll-role");
    let namespaces = bindings.iter().map(|it| text(&it["metadata"]["namespace"]));
    assert_eq!(namespaces.collect::<Vec<_>>(), ["a", "b", "tools"]);
    assert!(items(&objects.container()["args"]).contains(&json!("--namespaces=a,b,tools")));
}

#[test]
fn a_custom_kind_keeps_its_rights_when_its_namesake_is_ignored() {
    let objects = render(
        "config:
          ignoredWorkloadTypes: [statefulsets]
          customWorkloads:
            - {group: apps.kruise.io, version: v1beta1, kind: StatefulSet, podTemplate: /spec/template}",
    );
    let rules = items(&objects.one("ClusterRole")["rules"]).iter();
    let sets = rules.filter(|it| it["resources"][0] == "statefulsets");
    let groups: Vec<_> = sets.map(|it| text(&it["apiGroups"][0])).collect();
    assert_eq!(groups, ["apps.kruise.io"]);
}

#[test]
fn every_selector_finds_this_releases_objects_only() {
    let objects = render(EVERY_VALUE);
    let another_release = render(&format!("{EVERY_VALUE}fullnameOverride: another"));
    for (kind, path) in [
        ("Deployment", "/spec/selector/matchLabels"),
        ("Service", "/spec/selector"),
        ("PodMonitor", "/spec/selector/matchLabels"),
        ("PodDisruptionBudget", "/spec/selector/matchLabels"),
        ("NetworkPolicy", "/spec/podSelector/matchLabels"),
    ] {
        let selector = objects.one(kind).pointer(path).unwrap();
        assert!(selects(selector, objects.pod()), "{kind}");
        assert!(!selects(selector, another_release.pod()), "{kind}");
    }
    let monitor = objects.one("ServiceMonitor");
    let selector = &monitor["spec"]["selector"]["matchLabels"];
    assert!(selects(selector, objects.one("Service")));
    assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus");
    let labels = &objects.pod()["metadata"]["labels"];
    assert_eq!(labels["team"], "prod-team");
    assert_eq!(labels["cost-centre"], "1234567");
}

#[test]
fn the_network_policy_lets_the_controller_reach_dns_and_the_api_server() {
    let objects = render("reloader: {netpol: {enabled: true}}");
    let egress = items(&objects.one("NetworkPolicy")["spec"]["egress"]);
    let ports = egress.iter().flat_map(|rule| items(&rule["ports"]));
    let ports: BTreeSet<_> = ports.map(|it| it["port"].as_u64().unwrap()).collect();
    assert_eq!(ports, [53, 443, 5353, 6443].into());
}
