//! What counts as a change of a source, and sources that come and go.

use crate::harness::*;

#[test]
fn an_edit_that_leaves_the_content_alone_is_no_change() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let _reroll = ns.reroll().adopting([&web]);

    config.label("team", "blue");
    config.annotate("note", "reviewed");
    config.patch(json!({"immutable": true}));

    web.assert_restarts(0);
}

#[test]
fn added_removed_and_binary_keys_are_changes() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let _reroll = ns.reroll().adopting([&web]);

    config.set("empty", "");
    web.assert_restarts(1);
    config.set("empty", None);
    web.assert_restarts(2);
    config.patch(json!({"binaryData": {"blob": "AAE="}}));
    web.assert_restarts(3);
    config.patch(json!({"binaryData": {"blob": "AAI="}}));
    web.assert_restarts(4);
}

#[test]
fn text_that_moves_between_a_value_and_a_key_is_a_change() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    config.set("mode", "1;next=2");
    let _reroll = ns.reroll().adopting([&web]);

    config.patch(json!({"data": {"mode": "1", "next": "2"}}));

    web.assert_restarts(1);
}

#[test]
fn the_last_byte_of_a_large_value_counts() {
    let ns = Namespace::new();
    let large = "\"é\\\n<".repeat(100_000);
    let config = ns.create(config_map("large").data("file", &large));
    let web = ns.create(deployment("web").auto().mount(&config));
    let _reroll = ns.reroll().adopting([&web]);

    config.label("team", "blue");
    web.assert_restarts(0);
    config.set("file", format!("{large}!").as_str());
    web.assert_restarts(1);
}

#[test]
fn a_source_that_is_deleted_and_made_again_restarts_only_if_it_differs() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let _reroll = ns.reroll().adopting([&web]);

    for (content, restarts) in [("a", 0), ("b", 1)] {
        config.delete();
        web.assert_restarts(0);
        ns.create(config_map("web").data("mode", content));
        web.assert_restarts(restarts);
    }
}

#[test]
fn reload_on_delete_restarts_when_a_source_goes() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web"));
    let _reroll = ns.reroll().arg("--reload-on-delete=true").adopting([&web]);

    config.delete();

    web.assert_restarts(1);
}

#[test]
fn a_source_that_appears_restarts_only_pods_that_could_start_without_it() {
    let ns = Namespace::new();
    let late = config_map("late").data("mode", "a");
    let optional = ns.create(deployment("optional").auto().env_from_optional(&late));
    let required = ns.create(deployment("required").auto().env_from(&late));
    let _reroll = ns.reroll().adopting([&optional, &required]);

    let late = ns.create(late);
    optional.assert_restarts(1);
    required.assert_restarts(0);

    late.set("mode", "b");
    required.assert_restarts(1);
}

#[test]
fn reload_on_create_restarts_when_a_source_appears_but_not_at_start() {
    let ns = Namespace::new();
    let (_, present) = ns.app(deployment("present"));
    let late = config_map("late").data("mode", "a");
    let web = ns.create(deployment("web").auto().env_from(&late));
    let flags = ["--reload-on-create=true", "--sync-after-restart"];
    let mut reroll = ns.reroll().args(&flags).adopting([&web, &present]);

    ns.create(late);
    web.assert_restarts(1);

    reroll.restart();
    web.assert_restarts(1);
    present.assert_restarts(0);
}

#[test]
fn a_restart_waits_while_a_required_source_is_missing() {
    let ns = Namespace::new();
    let password = ns.create(secret("password").data("value", "a"));
    let (config, web) = ns.app(deployment("web").env_from(&password));
    let _reroll = ns.reroll().adopting([&web]);
    password.delete();
    web.settle();

    config.set("mode", "b");
    web.await_waiting("missing-source");
    assert!(web.await_event_saying("RestartWaiting", "password").warning);
    web.assert_restarts(0);

    ns.create(secret("password").data("value", "a"));
    web.assert_restarts(1);
}

#[test]
fn a_restart_waits_while_a_required_key_is_missing() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("colour", "red"));
    let web = ns.create(deployment("web").auto().env_key(&config, "colour"));
    let _reroll = ns.reroll().adopting([&web]);

    config.set("colour", None);
    web.await_waiting("missing-source");
    web.await_event_saying("RestartWaiting", "colour");
    web.assert_restarts(0);

    config.set("colour", "blue");
    web.assert_restarts(1);
}

#[test]
fn a_missing_optional_source_holds_nothing_back() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").env_from_optional(&secret("absent")));
    let _reroll = ns.reroll().adopting([&web]);

    config.set("mode", "b");

    web.assert_restarts(1);
}

#[test]
fn a_source_that_a_filter_hides_is_not_missing_and_showing_it_restarts_nothing() {
    let ns = Namespace::new();
    let required = ns.create(secret("required").data("value", "a"));
    let optional = ns.create(secret("optional").data("value", "a"));
    let web = deployment("web").env_from(&required);
    let (config, web) = ns.app(web.env_from_optional(&optional));
    config.label("watched", "yes");
    let launch = ns.reroll();
    let filtered = launch.clone().arg("--resource-label-selector=watched");
    let filtered = filtered.adopting([&web]);

    config.set("mode", "b");
    web.assert_restarts(1);

    drop(filtered);
    let _reroll = launch.start();
    web.assert_restarts(1);
    optional.set("value", "b");
    web.assert_restarts(2);
}
