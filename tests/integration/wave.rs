//! Workloads annotated for Wave.

use crate::harness::*;

const OPT_IN: &str = "wave.pusher.com/update-on-config-change";
const EXTRA_CONFIG_MAPS: &str = "wave.pusher.com/extra-configmaps";
const EXTRA_SECRETS: &str = "wave.pusher.com/extra-secrets";

fn opted_in(name: &str) -> Manifest {
    deployment(name).annotate(OPT_IN, "true")
}

#[test]
fn taking_over_from_wave_leaves_the_template_alone_until_something_changes() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let password = ns.create(secret("db").data("password", "a").data("unused", "a"));
    let users = [deployment("web"), stateful_set("db"), daemon_set("agent")].map(|it| {
        let it = it
            .annotate(OPT_IN, "true")
            .mount(&config)
            .env_key(&password, "password");
        ns.create(it.annotate_template("wave.pusher.com/config-hash", "69a1cb80"))
    });
    let before = users.each_ref().map(Object::template);
    let _reroll = ns.reroll().start();
    users.iter().for_each(|it| drop(it.await_adoption()));

    password.set("unused", "b");
    users.iter().for_each(|it| it.assert_restarts(0));
    assert_eq!(users.each_ref().map(Object::template), before);

    config.set("mode", "b");
    users.iter().for_each(|it| it.assert_restarts(1));
    password.set("password", "b");
    users.iter().for_each(|it| it.assert_restarts(2));
}

#[test]
fn extras_count_without_a_reference_and_are_optional() {
    let ns = Namespace::new();
    let config = ns.create(config_map("flags").data("mode", "a"));
    let web = opted_in("web").annotate(EXTRA_SECRETS, "licence");
    let web = ns.create(web.annotate(EXTRA_CONFIG_MAPS, &format!("absent,{}/flags", ns.name())));
    let _reroll = ns.reroll().start();
    web.await_adoption();

    config.set("mode", "b");
    web.assert_restarts(1);
    ns.create(secret("licence").data("key", "a"));
    web.assert_restarts(2);
}

#[test]
fn extras_need_the_opt_in() {
    let ns = Namespace::new();
    let config = ns.create(config_map("flags"));
    let without = ns.create(deployment("without").annotate(EXTRA_CONFIG_MAPS, "flags"));
    let declined = deployment("declined").annotate(OPT_IN, "false");
    let declined = ns.create(
        declined
            .annotate(EXTRA_CONFIG_MAPS, "flags")
            .env_from(&config),
    );
    let _reroll = ns.reroll().start();

    config.set("mode", "b");

    without.assert_untouched();
    assert_eq!(declined.restarts(), 0);
}

#[test]
fn an_extra_in_another_namespace_counts_only_where_that_is_allowed() {
    for allowed in [false, true] {
        let [ns, other] = [(); 2].map(|()| Namespace::new());
        let [near, far] = [&ns, &other].map(|it| it.create(secret("shared").data("k", "a")));
        let extras = format!("shared,{}/shared", other.name());
        let web = ns.create(opted_in("web").annotate(EXTRA_SECRETS, &extras));
        let flag = format!("--allow-cross-namespace={allowed}");
        let _reroll = ns.reroll().also_watching(&other).arg(flag).start();
        web.await_adoption();

        far.set("k", "b");
        web.assert_restarts(usize::from(allowed));
        // The two share a name, and neither hides the other.
        near.set("k", "b");
        web.assert_restarts(usize::from(allowed) + 1);

        let mentioned = web.record()["sources"].to_string().contains(other.name());
        assert_eq!(mentioned, allowed, "{}", web.record());
    }
}
