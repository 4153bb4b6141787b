//! Annotations that cannot be read: each is named in a Warning, and costs no other workload.

use crate::harness::*;

#[test]
fn a_bad_pattern_is_named_and_the_other_patterns_still_apply() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app"));
    let list = "configmap.reloader.stakater.com/reload";
    let huge = "((((a{99}){99}){99}){99})";
    let web = ns.create(deployment("web").annotate(list, &format!("(unclosed,*,{huge},app")));
    let _reroll = ns.reroll().adopting([&web]);

    let event = web.await_event_saying("InvalidAnnotation", "(unclosed");
    assert!(event.warning && event.note.contains(list), "{event:?}");

    config.set("mode", "b");
    web.assert_restarts(1);
}

#[test]
fn patterns_past_the_size_limit_are_skipped_and_names_still_apply() {
    let ns = Namespace::new();
    let [first, last, named] = ["z0", "z62", "app.v1"].map(|name| ns.create(config_map(name)));
    let list = "configmap.reloader.stakater.com/reload";
    let costly: String = (0..63).map(|n| format!("(?:.*a?){{150}}z{n},")).collect();
    let web = ns.create(deployment("web").annotate(list, &format!("{costly}app.v1")));
    let _reroll = ns.reroll().adopting([&web]);

    let event = web.await_event_saying("InvalidAnnotation", "limit of 64 KiB");
    assert!(event.warning && event.note.contains(list), "{event:?}");

    for (source, restarts) in [(last, 0), (first, 1), (named, 2)] {
        source.set("mode", "b");
        web.assert_restarts(restarts);
    }
}

#[test]
fn a_bad_boolean_is_named_and_is_not_an_opt_in() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app"));
    let web = ns.create(
        deployment("web")
            .annotate(AUTO, "yes please")
            .env_from(&config),
    );
    let _reroll = ns.reroll().start();

    let event = web.await_event_saying("InvalidAnnotation", "yes please");
    assert!(event.warning && event.note.contains(AUTO), "{event:?}");

    config.set("mode", "b");
    ns.barrier();
    assert_eq!(web.restarts(), 0);
}

#[test]
fn a_bad_pacing_value_holds_its_workload_until_it_is_mended() {
    // The annotation, a mistake, part of a valid example, and the mended value.
    let cases = [
        (DEBOUNCE, "soon", "s", "0s"),
        (DEBOUNCE, "-5s", "s", "0s"),
        (MIN_INTERVAL, "1 day", "s", "1s"),
        (WINDOW, "25:00-26:00", "Mon-Fri", "00:00-24:00"),
        (WINDOW, "09:00-17:00 Mars/Olympus", "Mon-Fri", "00:00-24:00"),
        (AFTER, "just-a-name", "statefulset/", "deploy/good"),
        (HOLD, "maybe", "true", "false"),
        (STRATEGY, "reboot", "evict", "annotations"),
    ];
    let ns = Namespace::new();
    let (config, good) = ns.app(deployment("good").replicas(0));
    let held: Vec<_> = (cases.iter().enumerate())
        .map(|(index, case)| deployment(&format!("held-{index}")).annotate(case.0, case.1))
        .map(|web| ns.create(web.auto().env_from(&config)))
        .collect();
    let _reroll = ns.reroll().adopting(held.iter().chain([&good]));

    config.set("mode", "b");
    good.assert_restarts(1);

    for (web, (key, mistake, example, mended)) in held.iter().zip(cases) {
        web.await_waiting("invalid-annotation");
        let event = web.await_event_saying("InvalidAnnotation", mistake);
        let says_all = event.note.contains(key) && event.note.contains(example);
        assert!(event.warning && says_all, "{event:?}");
        web.assert_restarts(0);

        web.annotate(key, mended);
        web.assert_restarts(1);
    }
}

#[test]
fn a_huge_value_full_of_control_characters_stays_text() {
    let ns = Namespace::new();
    let value = "\u{1b}[2J\"}\nforged line é".repeat(5000);
    let (config, web) = ns.app(deployment("web").annotate(WINDOW, &value));
    let reroll = ns.reroll().adopting([&web]);

    config.set("mode", "b");

    let record = web.await_waiting("invalid-annotation");
    assert!(record.to_string().len() < 6 * 1024);
    let note = web.await_event("InvalidAnnotation").note;
    assert!(!note.contains(['\u{1b}', '\n']), "{note:?}");
    let log = reroll.log();
    assert!(!log.contains("\u{1b}[2J") && !log.contains("\nforged"));
}

#[test]
fn an_object_that_does_not_decode_is_named_and_the_others_of_its_kind_go_on() {
    const WIDGET: Kind = Kind::new("bad-input.example.com/v1", "Widget", "widgets");
    let ns = Namespace::new();
    ns.cluster().install_crd(WIDGET);
    let broken = |name| workload(WIDGET, name).pod(json!({"containers": 7, "volumes": "none"}));
    ns.create(broken("listed-nonsense").auto());
    let (config, sound) = ns.app(workload(WIDGET, "sound"));
    let launch = ns.reroll().with_rights_on(WIDGET).config(
        "customWorkloads:
          - {group: bad-input.example.com, version: v1, kind: Widget, podTemplate: /spec/template}",
    );
    let reroll = launch.adopting([&sound]);

    ns.create(broken("watched-nonsense").auto());
    config.set("mode", "b");

    sound.assert_restarts(1);
    reroll.await_log(&["listed-nonsense"]);
    reroll.await_log(&["watched-nonsense"]);
}
