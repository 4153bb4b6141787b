//! The values that Reloader's chart renders as templates are templates here, and no others are.

use super::release::Release;
use super::rendering::{assert_refused, render};
use crate::harness::*;

const RELEASE: &str = "{{ .Release.Name }}";
const POD_MONITOR: Kind = Kind::new("monitoring.coreos.com/v1", "PodMonitor", "podmonitors");
const MONITORS: [(&str, &str, &str); 2] = [
    ("podMonitor", "PodMonitor", "podMetricsEndpoints"),
    ("serviceMonitor", "ServiceMonitor", "endpoints"),
];

#[test]
fn a_monitor_installs_in_the_namespace_that_a_template_names() {
    let home = Namespace::new();
    home.cluster().install_crd(POD_MONITOR);
    let monitor = json!({"enabled": true, "namespace": "{{ .Release.Namespace }}"});
    let values = json!({"fullnameOverride": "ours", "reloader": {"watchGlobally": false, "podMonitor": monitor}});
    Release::install(&home, &values.to_string());
    assert!(home.object(POD_MONITOR, "ours").find().is_some());
}

#[test]
fn a_monitors_namespace_is_a_template() {
    for (key, kind, _) in MONITORS {
        for (given, expected) in [
            ("{{ .Release.Namespace }}-metrics", "tools-metrics"),
            ("{{ .Values.nameOverride }}", "tools"),
            ("123", "123"),
        ] {
            let values = json!({"reloader": {key: {"enabled": true, "namespace": given}}});
            let objects = render(&values.to_string());
            assert_eq!(objects.one(kind)["metadata"]["namespace"], expected);
        }
    }
}

#[test]
fn metric_relabelings_are_templates_and_relabelings_are_text() {
    let rules = |name: &str| {
        json!([
            {"sourceLabels": [name, "pod"], "regex": "^(a|b): \\d+ 'c'$", "replacement": format!("{name}-${{1}}")},
            {"action": "hashmod", "modulus": 1_000_000, "separator": "", "sourceLabels": []},
        ])
    };
    let given = rules(RELEASE);
    for (key, kind, endpoints) in MONITORS {
        let monitor = json!({"enabled": true, "metricRelabelings": given, "relabelings": given});
        let objects = render(&json!({"reloader": {key: monitor}}).to_string());
        let endpoint = &objects.one(kind)["spec"][endpoints][0];
        assert_eq!(endpoint["metricRelabelings"], rules("prod"));
        assert_eq!(endpoint["relabelings"], given);
    }
}

#[test]
fn labels_and_annotations_are_templates() {
    let map = json!({"of-{{ .Release.Name }}": RELEASE});
    let both = json!({"labels": map, "annotations": map});
    let monitor = json!({"enabled": true, "labels": map, "annotations": map});
    let values = json!({"reloader": {
        "deployment": {"labels": map, "annotations": map, "pod": {"annotations": map}},
        "service": both, "serviceAccount": both, "rbac": {"labels": map},
        "podMonitor": monitor, "serviceMonitor": monitor,
    }});
    let objects = render(&values.to_string());
    let kinds = "Deployment Service ServiceAccount PodMonitor ServiceMonitor".split(' ');
    for object in kinds.map(|it| objects.one(it)).chain([objects.pod()]) {
        for field in ["labels", "annotations"] {
            assert_eq!(object["metadata"][field]["of-prod"], "prod", "{object}");
        }
    }
    let labels = &objects.one("ClusterRole")["metadata"]["labels"];
    assert_eq!(labels["of-prod"], "prod");
}

#[test]
fn a_template_can_ask_for_names_by_reloaders_helpers() {
    let plain = r#"include "reloader-name""#;
    let annotations = json!({
        "names": r#"{{ include "reloader-name" . }} {{ template "reloader-fullname" . }}"#,
        "account": r#"{{ include "reloader-serviceAccountName" . | upper }}"#,
        "chart": r#"{{ include "reloader-chart" . }}"#,
        "plain": plain,
    });
    let account = json!({"name": "robot", "annotations": annotations});
    let objects = render(&json!({"reloader": {"serviceAccount": account}}).to_string());
    let metadata = &objects.one("ServiceAccount")["metadata"];
    let rendered = &metadata["annotations"];
    assert_eq!(rendered["names"], "reroll prod-reroll");
    assert_eq!(rendered["account"], "ROBOT");
    assert_eq!(rendered["chart"], metadata["labels"]["helm.sh/chart"]);
    assert_eq!(rendered["plain"], plain);
}

#[test]
fn other_text_stays_text() {
    let values = json!({
        "prometheusRule": {"enabled": true, "namespace": RELEASE},
        "reloader": {"deployment": {"env": {"open": {"ALERT_ADDITIONAL_INFO": RELEASE}}}},
    });
    let objects = render(&values.to_string());
    assert_eq!(objects.container()["env"][0]["value"], RELEASE);
    let rule = objects.one("PrometheusRule");
    assert_eq!(rule["metadata"]["namespace"], RELEASE);
}

#[test]
fn a_broken_template_is_refused() {
    assert_refused(&[
        (
            "reloader: {podMonitor: {enabled: true, namespace: '{{ nowhere }}'}}",
            "nowhere",
        ),
        (
            "reloader: {podMonitor: {enabled: true, metricRelabelings: [{regex: '{{ nothing }}'}]}}",
            "nothing",
        ),
    ]);
}
