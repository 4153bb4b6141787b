use serde_json::{Value, json};

use crate::decide::{Baseline, Triggers, describe, uses};
use crate::fingerprint::Workload;
use crate::fixtures::{AUTO, Shop, env_from};

pub fn assess(
    baseline: &mut Baseline,
    workload: &Workload,
    shop: &Shop,
    triggers: Triggers,
) -> String {
    let uses = uses(workload, &shop.sources, baseline.ids());
    describe(&baseline.assess(&uses, triggers, true), "shop")
}

/// What is reported after each state of `app` but the first; null stands for its absence.
fn history(optional: bool, triggers: Triggers, states: &[Value]) -> Vec<String> {
    let (mut shop, mut baseline) = (Shop::default(), Baseline::default());
    let workload = shop.deployment(&json!({AUTO: "true"}), &env_from(optional));
    let mut step = |state: &Value| {
        if state.is_null() {
            shop.delete("app")
        } else {
            shop.put("app", state)
        }
        assess(&mut baseline, &workload, &shop, triggers)
    };
    assert_eq!(step(&states[0]), "", "the first sight is an adoption");
    states[1..].iter().map(step).collect()
}

#[test]
fn content_is_a_change_and_its_packaging_is_not() {
    let states = [
        json!({"data": {"a": "1", "b": "2"}}),
        json!({"data": {"a": "1", "b": "2"}, "metadata": {"labels": {"x": "y"}}}),
        json!({"data": {"a": "1"}, "binaryData": {"b": "Mg=="}}),
        json!({"data": {"a": "1;b=2"}}),
        json!({"data": {"a": "1", "b": "2", "c": ""}}),
    ];
    let expected = [
        "",
        "",
        "configmap/app changed (keys a, b)",
        "configmap/app changed (key c)",
    ];
    assert_eq!(history(false, Triggers::default(), &states), expected);
}

#[test]
fn a_source_that_comes_back_is_a_change_only_if_it_differs() {
    let (one, two) = (json!({"data": {"a": "1"}}), json!({"data": {"a": "2"}}));
    let states = [one.clone(), Value::Null, one, Value::Null, two];
    let changed = "configmap/app changed (key a)";
    assert_eq!(
        history(true, Triggers::default(), &states),
        ["", "", "", changed]
    );
    let (on_delete, deleted) = (
        Triggers {
            on_delete: true,
            on_create: false,
        },
        "configmap/app was deleted",
    );
    assert_eq!(
        history(true, on_delete, &states),
        [deleted, "", deleted, changed]
    );
}

#[test]
fn a_source_that_appears_is_a_change_if_pods_can_run_without_it() {
    let states = [Value::Null, json!({"data": {"a": "1"}})];
    let created = ["configmap/app was created (key a)"];
    assert_eq!(history(true, Triggers::default(), &states), created);
    assert_eq!(history(false, Triggers::default(), &states), [""]);
    assert_eq!(
        history(
            false,
            Triggers {
                on_create: true,
                on_delete: false
            },
            &states
        ),
        created
    );
}

#[test]
fn a_change_of_policy_neither_restarts_nor_hides_a_change_of_content() {
    let (mut shop, mut baseline) = (Shop::default(), Baseline::default());
    let mut step = |ignored: &str, data: Value| {
        shop.put("app", &json!({"data": data}));
        let workload = shop.deployment(
            &json!({AUTO: "true", "reroll/ignore-keys": ignored}),
            &env_from(false),
        );
        assess(&mut baseline, &workload, &shop, Triggers::default())
    };
    assert_eq!(step("b", json!({"a": "1", "b": "1"})), "");
    assert_eq!(step("b", json!({"a": "1", "b": "2"})), "");
    assert_eq!(step("", json!({"a": "1", "b": "2"})), "");
    assert_eq!(
        step("b", json!({"a": "2", "b": "3"})),
        "configmap/app changed (key a)"
    );
}
