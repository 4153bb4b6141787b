//! Explicit nulls, as Helm renders them for unset values: `plan` beside what kubectl then does.

use super::*;

const POD: &str = "/spec/template/spec";
const CONTAINER: &str = "/spec/template/spec/containers/0";
const METADATA: &str = "/spec/template/metadata";

/// Sets fields as they are. The harness's builders merge, which drops nulls.
fn with_fields(mut manifest: Manifest, place: &str, fields: &str) -> Manifest {
    let fields: serde_json::Map<_, _> = serde_saphyr::from_str(fields).unwrap();
    let object = manifest.json.pointer_mut(place).unwrap();
    object.as_object_mut().unwrap().extend(fields);
    manifest
}

/// A place, fields with values, and the same fields with nulls.
#[rustfmt::skip]
const TEMPLATE_CASES: [(&str, &str, &str); 19] = [
    (METADATA, "annotations: {a: b}", "{annotations: null, creationTimestamp: null}"),
    (METADATA, "annotations: {a: b}", "annotations: {a: null}"),
    (CONTAINER, "resources: {limits: {cpu: 1}}", "resources:"),
    (CONTAINER, "resources: {limits: {cpu: 1}}", "resources: {limits: {cpu: null}, requests: null}"),
    (CONTAINER, "env: [{name: A, value: a}]", "env: null"),
    (CONTAINER, "env: [{name: A, value: a}]", "env: [{name: A, value: null, valueFrom: null}]"),
    (CONTAINER, "args: [a, '']", "args: [a, null]"),
    (CONTAINER, "command: [a]", "command: [null]"),
    (CONTAINER, "imagePullPolicy: Always", "imagePullPolicy: null"),
    (CONTAINER, "{image: 'host:5000/app', imagePullPolicy: Always}", "{image: 'host:5000/app', imagePullPolicy: null}"),
    (CONTAINER, "terminationMessagePath: /x", "{terminationMessagePath: null, terminationMessagePolicy: null}"),
    (CONTAINER, "ports: [{containerPort: 80}]", "ports: [{containerPort: 80, protocol: null}]"),
    (CONTAINER, "readinessProbe: {httpGet: {port: 80}}", "readinessProbe: {httpGet: {port: 80, path: null, scheme: null}, timeoutSeconds: null, periodSeconds: null, successThreshold: null, failureThreshold: null}"),
    (CONTAINER, "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]", "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name, apiVersion: null}}}]"),
    (POD, "dnsPolicy: Default", "{dnsPolicy: null, restartPolicy: null, schedulerName: null, terminationGracePeriodSeconds: null}"),
    (POD, "nodeSelector: {a: b}", "{nodeSelector: null, affinity: null, tolerations: null, volumes: null, securityContext: null}"),
    (POD, "serviceAccountName: app", "serviceAccountName: null"),
    (POD, "securityContext: {supplementalGroups: [0]}", "securityContext: {supplementalGroups: [null]}"),
    (POD, "volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]", "volumes: [{name: v, projected: {defaultMode: null, sources: [{serviceAccountToken: {path: t, expirationSeconds: null}}]}}]"),
];

#[test]
fn plan_and_kubectl_agree_on_whether_a_null_changes_a_template() {
    let ns = Namespace::new();
    let _reroll = start(ns.reroll());
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for (case, (place, values, nulls)) in TEMPLATE_CASES.into_iter().enumerate() {
        for (history, earlier) in [("values", values), ("nulls", nulls), ("neither", "{}")] {
            let blank = deployment(&format!("case-{case}-after-{history}")).replicas(0);
            before.push(with_fields(blank.clone(), place, earlier));
            after.push(with_fields(blank, place, nulls));
        }
    }
    let live = apply(&ns, &before);
    let templates: Vec<Value> = live.iter().map(Object::template).collect();

    let answer = plan(&ns, &after, &["-ojson"]).json();
    let predicted = column(&answer["items"], &["name"]);
    apply(&ns, &after);
    let is_wrong = |(object, template): &(&Object, Value)| {
        predicted.contains(&object.name) != (object.template() != *template)
    };
    let wrong = live.iter().zip(templates).filter(is_wrong);
    let wrong: Vec<_> = wrong.map(|(object, _)| &object.name).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn plan_and_kubectl_agree_on_what_a_null_does_to_a_source() {
    let ns = Namespace::new();
    let _reroll = start(ns.reroll());
    let cases = [
        (CONFIG_MAP, "data: null"),
        (CONFIG_MAP, "data: {a: null, b: x, c: null}"),
        (SECRET, "data: {a: null, b: eA==, c: null}"),
        (SECRET, "{data: {a: eA==}, stringData: {a: null, c: null}}"),
    ];
    for (verb, flags) in [("apply", &[][..]), ("replace", &["--replace"])] {
        for (case, (kind, nulls)) in cases.into_iter().enumerate() {
            let blank = manifest(kind, &format!("{verb}-{case}"));
            let live = apply(&ns, &[blank.clone().data("a", "x").data("b", "x")]).remove(0);
            live.set("theirs", "x");
            let (before, input) = (live.get(), [with_fields(blank, "", nulls)]);

            let answer = plan(&ns, &input, &[flags, &["-ojson"]].concat()).json();
            let mut predicted = column(&answer["sources"][0]["keys"], &["name", "change"]);
            predicted.retain(|key| !key.ends_with("kept"));
            kubectl(&ns, verb, &input).ok();
            let after = live.get();
            let change = |key| match (before["data"].get(key), after["data"].get(key)) {
                (old, new) if old == new => None,
                (None, _) => Some(format!("{key} added")),
                (_, None) => Some(format!("{key} removed")),
                _ => Some(format!("{key} changed")),
            };
            let observed = ["a", "b", "c", "theirs"].into_iter().filter_map(change);
            assert_eq!(predicted, observed.collect::<Vec<_>>(), "{verb} {nulls}");
        }
    }
}

/// An empty `auto` on the workload hides the template's.
#[test]
fn a_null_among_an_objects_own_annotations_is_an_empty_value() {
    let ns = Namespace::new();
    let config = config_map("app").data("mode", "a");
    let web = deployment("web").replicas(0).env_from(&config);
    let web = web.annotate_template(AUTO, "true");
    let live = apply(&ns, &[config.clone(), web.clone()]).remove(1);
    let _reroll = start(ns.reroll());
    live.await_adoption();

    let web = with_fields(web, "/metadata", &format!("annotations: {{{AUTO}: null}}"));
    let input = [web, config.data("mode", "b")];
    assert_eq!(plan(&ns, &input, &["-ojson"]).json()["items"], json!([]));
    apply(&ns, &input[..1]);
    assert_eq!(live.annotation(AUTO).as_deref(), Some(""));
}

#[test]
fn plan_refuses_the_null_list_items_that_kubectl_cannot_apply() {
    let ns = Namespace::new();
    let web = deployment("web").replicas(0);
    apply(&ns, std::slice::from_ref(&web));
    let in_pod = ["containers", "initContainers", "volumes", "tolerations"];
    let in_container = ["env", "envFrom", "ports", "volumeMounts"];
    for (place, lists) in [(POD, in_pod), (CONTAINER, in_container)] {
        for list in lists {
            let input = [with_fields(web.clone(), place, &format!("{list}: [null]"))];
            assert_ne!(kubectl(&ns, "apply", &input).code, Some(0), "{list}");
            let refusal = plan(&ns, &input, &[]);
            assert_ne!(refusal.code, Some(0), "{list}");
            assert_says(&refusal.stderr, &[&format!("{list}.0: the item is empty")]);
        }
    }
}

/// A place, and fields of which the server fills in some.
#[rustfmt::skip]
const DEFAULTED_CASES: [(&str, &str); 9] = [
    (CONTAINER, "ports: [{containerPort: 80}]"),
    (CONTAINER, "ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]"),
    (CONTAINER, "ports: [{containerPort: 80, protocol: TCP}]"),
    (CONTAINER, "{imagePullPolicy: IfNotPresent, terminationMessagePolicy: File}"),
    (CONTAINER, "{livenessProbe: {httpGet: {port: 80}}, readinessProbe: {grpc: {port: 80}}, lifecycle: {preStop: {httpGet: {port: 80}}}}"),
    (CONTAINER, "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]"),
    (POD, "{dnsPolicy: ClusterFirst, terminationGracePeriodSeconds: 30}"),
    (POD, "volumes: [{name: a, hostPath: {path: /a}}, {name: b, secret: {secretName: b}}, {name: c, downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.name}}]}}, {name: d, projected: {sources: [{serviceAccountToken: {path: t}}]}}, {name: e, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]"),
    (POD, "topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}, {topologyKey: zone, maxSkew: 2, whenUnsatisfiable: ScheduleAnyway}]"),
];

#[test]
fn plan_and_a_server_side_apply_agree_on_fields_that_the_server_defaults() {
    let ns = Namespace::new();
    let _reroll = start(ns.reroll());
    let (mut live, mut after) = (Vec::new(), Vec::new());
    for (case, (place, fields)) in DEFAULTED_CASES.into_iter().enumerate() {
        for (edit, later) in [("kept", fields), ("dropped", "{}")] {
            let blank = deployment(&format!("case-{case}-{edit}")).replicas(0);
            let object = ns.apply(with_fields(blank.clone(), place, fields));
            live.push((object.template(), object));
            after.push(with_fields(blank, place, later));
        }
    }

    let answer = plan(&ns, &after, &["-ojson"]).json();

    let predicted = column(&answer["items"], &["name"]);
    for (manifest, (template, object)) in after.into_iter().zip(live) {
        let has_changed = ns.apply(manifest).template() != template;
        assert_eq!(predicted.contains(&object.name), has_changed, "{object}");
    }
}
