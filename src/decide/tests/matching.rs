use serde_json::{Value, json};

use crate::decide::{Skip, missing, usage};
use crate::fingerprint::Workload;
use crate::fingerprint::policy::Rule;
use crate::fixtures::{AUTO, NAMED, Shop, configmap, env_from};
use crate::settings::Settings;

const TYPED: &str = "configmap.reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";
const EXCLUDE: &str = "configmaps.exclude.reloader.stakater.com/reload";

fn verdict(shop: &Shop, workload: &Workload, name: &str) -> Result<Rule, Skip> {
    usage(
        workload,
        &configmap(name),
        shop.sources.lookup(&configmap(name)),
    )
    .map(|used| used.rule)
}

fn annotated(own: &Value, template: &Value) -> Value {
    let template = json!({"metadata": {"annotations": template}, "spec": env_from(false)});
    json!({"metadata": {"annotations": own}, "spec": {"template": template}})
}

#[test]
fn the_first_rule_that_answers_wins() {
    let mut shop = Shop::default();
    shop.put("app", &json!({}));
    let none = json!({});
    for (own, template, expected) in [
        (&none, &none, Err(Skip::NotOptedIn)),
        (&json!({AUTO: " True "}), &none, Ok(Rule::Auto)),
        (&none, &json!({AUTO: "1"}), Ok(Rule::Auto)),
        (
            &json!({AUTO: "false", TYPED: "true"}),
            &none,
            Ok(Rule::TypedAuto),
        ),
        (
            &json!({AUTO: "false", NAMED: "app"}),
            &none,
            Ok(Rule::NamedList),
        ),
        (
            &json!({AUTO: "false"}),
            &json!({AUTO: "true"}),
            Err(Skip::OptedOut),
        ),
        (
            &json!({NAMED: ""}),
            &json!({AUTO: "true"}),
            Err(Skip::NotOptedIn),
        ),
        (
            &json!({"secret.reloader.stakater.com/reload": "x"}),
            &json!({AUTO: "true"}),
            Ok(Rule::Auto),
        ),
        (
            &json!({"secret.reloader.stakater.com/auto": "true"}),
            &none,
            Err(Skip::NotOptedIn),
        ),
        (
            &json!({SEARCH: "true"}),
            &none,
            Err(Skip::NoMatchAnnotation),
        ),
        (
            &json!({NAMED: "app"}),
            &json!({EXCLUDE: "x, app"}),
            Err(Skip::Excluded),
        ),
        (
            &json!({EXCLUDE: "app"}),
            &json!({AUTO: "true"}),
            Err(Skip::Excluded),
        ),
        (
            &json!({EXCLUDE: "a.*", AUTO: "true"}),
            &none,
            Ok(Rule::Auto),
        ),
        (
            &json!({"wave.pusher.com/update-on-config-change": "true"}),
            &none,
            Ok(Rule::Wave),
        ),
    ] {
        let workload = shop.workload("deploy", &annotated(own, template));
        assert_eq!(
            verdict(&shop, &workload, "app"),
            expected,
            "{own} {template}"
        );
    }
}

#[test]
fn a_sources_own_annotations_count() {
    let mut shop = Shop::default();
    let workload = shop.deployment(&json!({SEARCH: "true", NAMED: "other"}), &env_from(false));
    shop.put(
        "app",
        &json!({"metadata": {"annotations": {"reloader.stakater.com/match": "true"}}}),
    );
    shop.put(
        "other",
        &json!({"metadata": {"annotations": {"reloader.stakater.com/ignore": "true"}}}),
    );
    assert_eq!(verdict(&shop, &workload, "app"), Ok(Rule::Search));
    assert_eq!(verdict(&shop, &workload, "other"), Err(Skip::SourceIgnored));
    assert_eq!(verdict(&shop, &workload, "third"), Err(Skip::NotReferenced));
}

#[test]
fn auto_reload_all_spares_jobs_and_those_who_opt_out() {
    let shop = Shop::new(Settings {
        auto_reload_all: true,
        ..Settings::default()
    });
    let verdict = |kind, own| {
        verdict(
            &shop,
            &shop.workload(kind, &annotated(&own, &json!({}))),
            "app",
        )
    };
    assert_eq!(
        verdict("sts", json!({NAMED: "other"})),
        Ok(Rule::AutoReloadAll)
    );
    assert_eq!(verdict("sts", json!({TYPED: "no"})), Err(Skip::OptedOut));
    assert_eq!(verdict("job", json!({})), Err(Skip::NotOptedIn));
    assert!(matches!(
        verdict("job", json!({AUTO: "true", "helm.sh/hook": "pre-install"})),
        Err(Skip::Exempt(_))
    ));
}

#[test]
fn a_pattern_matches_whole_names_and_a_bad_one_spoils_no_other() {
    let shop = Shop::default();
    let workload = shop.deployment(&json!({NAMED: "a|b, (, x)|(y,\n db-.*"}), &json!({}));
    let matches = ["a", "b", "a-x", "x-b", "x-1", "db-1", "my-db-1"]
        .map(|name| verdict(&shop, &workload, name).is_ok());
    assert_eq!(matches, [true, true, false, false, false, true, false]);
    let bad: Vec<&str> = workload
        .policy
        .problems
        .iter()
        .map(|problem| &*problem.value)
        .collect();
    assert_eq!(bad, ["(", "x)|(y"]);
}

#[test]
fn a_name_after_too_many_expressions_still_applies() {
    let shop = Shop::default();
    let expressions: String = (1..=66).map(|n| format!("(a{n}),")).collect();
    let workload = shop.deployment(&json!({NAMED: expressions + "app"}), &json!({}));
    let matches = ["a64", "a65", "a66", "app"].map(|name| verdict(&shop, &workload, name).is_ok());
    assert_eq!(matches, [true, false, false, true]);
    let reported = Vec::from_iter(workload.policy.problems.iter().map(|it| &*it.value));
    assert_eq!(reported, ["(a65)"]);
}

#[test]
fn only_keys_that_a_container_can_see_count() {
    let shop = Shop::default();
    let items = json!([{"key": "a", "path": "conf/a.yaml"}, {"key": "b", "path": "conf2/b.yaml"}]);
    let mounted = |volume: Value, mount: Value| {
        let (mut volume, mut mount) = (volume, mount);
        (volume["name"], mount["name"]) = ("v".into(), "v".into());
        json!({"volumes": [{"name": "unmounted", "configMap": {"name": "app"}}, volume], "initContainers": [{"volumeMounts": [mount]}]})
    };
    let key_ref = json!({"containers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "app", "key": "b"}}}]}]});
    let auto = json!({AUTO: "true"});
    for (annotations, pod, expected) in [
        (&auto, env_from(false), "abc"),
        (&auto, key_ref.clone(), "b"),
        (
            &json!({AUTO: "true", "reroll/keys": "All"}),
            key_ref.clone(),
            "abc",
        ),
        (
            &json!({NAMED: "app", "reroll/ignore-keys": "c, x"}),
            key_ref,
            "ab",
        ),
        (
            &auto,
            mounted(json!({"configMap": {"name": "app"}}), json!({})),
            "abc",
        ),
        (
            &auto,
            mounted(
                json!({"configMap": {"name": "app"}}),
                json!({"subPath": "./c"}),
            ),
            "c",
        ),
        (
            &auto,
            mounted(
                json!({"configMap": {"name": "app"}}),
                json!({"subPathExpr": "$(F)"}),
            ),
            "abc",
        ),
        (
            &auto,
            mounted(
                json!({"configMap": {"name": "app", "items": items}}),
                json!({}),
            ),
            "ab",
        ),
        (
            &auto,
            mounted(
                json!({"configMap": {"name": "app", "items": items}}),
                json!({"subPath": "conf"}),
            ),
            "a",
        ),
        (
            &auto,
            mounted(
                json!({"projected": {"sources": [{"configMap": {"name": "app", "items": items}}]}}),
                json!({"subPath": "conf2/b.yaml"}),
            ),
            "b",
        ),
        (&auto, mounted(json!({"emptyDir": {}}), json!({})), ""),
    ] {
        let workload = shop.deployment(annotations, &pod);
        let used = usage(
            &workload,
            &configmap("app"),
            shop.sources.lookup(&configmap("app")),
        );
        let counts = |key: &&str| used.as_ref().is_ok_and(|used| used.selection.includes(key));
        assert_eq!(
            ["a", "b", "c"]
                .into_iter()
                .filter(counts)
                .collect::<String>(),
            expected,
            "{annotations} {pod}"
        );
    }
}

#[test]
fn only_what_is_required_and_known_to_be_absent_is_missing() {
    let mut shop = Shop::default();
    shop.put("app", &json!({"data": {"a": "1"}}));
    let variable = |name, key, optional| json!({"valueFrom": {"configMapKeyRef": {"name": name, "key": key, "optional": optional}}});
    let env = [
        variable("app", "a", false),
        variable("app", "b", false),
        variable("app", "c", true),
        variable("gone", "a", false),
        variable("spare", "a", true),
    ];
    let workload = shop.deployment(&json!({}), &json!({"containers": [{"env": env}]}));
    let names = |shop: &Shop| {
        missing(&workload, &shop.sources)
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        names(&shop),
        [
            "key b of configmap/app is missing",
            "configmap/gone is missing"
        ]
    );
    shop.sources.filtered = true;
    assert_eq!(names(&shop), ["key b of configmap/app is missing"]);
}

#[test]
fn an_unreadable_pacing_value_holds_and_other_values_do_not() {
    let shop = Shop::default();
    for (annotation, value, holds) in [
        ("reroll/debounce", "5", true),
        ("reroll/min-interval", "-1s", true),
        ("reroll/window", "nights", true),
        ("reroll/hold", "maybe", true),
        ("reroll/after", "db", true),
        ("reroll/after", "service/db", true),
        ("reroll/strategy", "evcit", true),
        ("reroll/keys", "some", false),
        (AUTO, "\u{1b}[31m", false),
    ] {
        let workload = shop.deployment(&json!({annotation: value}), &json!({}));
        let [problem] = &*workload.policy.problems else {
            panic!("{annotation}: {:?}", workload.policy.problems);
        };
        assert_eq!((&*problem.annotation, problem.holds), (annotation, holds));
        assert!(!problem.to_string().contains(char::is_control));
    }
}
