//! Which annotations make a workload follow a source, and which stop it.

use crate::harness::*;

const CONFIG_MAP_AUTO: &str = "configmap.reloader.stakater.com/auto";
const SECRET_AUTO: &str = "secret.reloader.stakater.com/auto";
const CONFIG_MAP_LIST: &str = "configmap.reloader.stakater.com/reload";
const SECRET_LIST: &str = "secret.reloader.stakater.com/reload";
const CONFIG_MAP_EXCLUDE: &str = "configmaps.exclude.reloader.stakater.com/reload";
const SECRET_EXCLUDE: &str = "secrets.exclude.reloader.stakater.com/reload";
const SEARCH: &str = "reloader.stakater.com/search";
const MATCH: &str = "reloader.stakater.com/match";
const IGNORE: &str = "reloader.stakater.com/ignore";

/// A ConfigMap and a Secret that share the name `app`, and a Deployment that uses both.
fn sources(ns: &Namespace) -> (Object, Object, impl Fn(&str) -> Manifest) {
    let user = |name: &str| {
        let user = deployment(name).env_from(&config_map("app"));
        user.env_from(&secret("app"))
    };
    (ns.create(config_map("app")), ns.create(secret("app")), user)
}

#[test]
fn auto_follows_what_is_referenced_and_nothing_else() {
    let ns = Namespace::new();
    let (config, password, user) = sources(&ns);
    let unused = ns.create(config_map("unused"));
    let web = ns.create(user("web").auto());
    let not_opted_in = ns.create(user("not-opted-in"));
    let opted_out = ns.create(user("opted-out").annotate(AUTO, "false"));
    let unrelated = ns.create(deployment("unrelated").auto());
    let _reroll = ns.reroll().adopting([&web, &unrelated]);

    unused.set("mode", "b");
    web.assert_restarts(0);
    config.set("mode", "b");
    web.assert_restarts(1);
    password.set("mode", "b");
    web.assert_restarts(2);

    unrelated.assert_restarts(0);
    not_opted_in.assert_untouched();
    opted_out.assert_untouched();
}

#[test]
fn a_source_of_the_same_name_in_another_namespace_does_not_count() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    let (_, web) = ns.app(deployment("web"));
    let (other_config, other_web) = other.app(deployment("web"));
    let launch = ns.reroll().also_watching(&other);
    let _reroll = launch.adopting([&web, &other_web]);

    other_config.set("mode", "b");

    other_web.assert_restarts(1);
    web.assert_restarts(0);
}

#[test]
fn typed_auto_follows_one_kind_of_source() {
    let ns = Namespace::new();
    let (config, password, user) = sources(&ns);
    let for_configs = ns.create(user("configs").annotate(CONFIG_MAP_AUTO, "true"));
    let for_secrets = user("secrets").annotate(SECRET_AUTO, "true");
    let for_secrets = ns.create(for_secrets.annotate(AUTO, "false"));
    let for_both = ns.create(user("both").auto().annotate(SECRET_AUTO, "false"));
    let _reroll = ns
        .reroll()
        .adopting([&for_configs, &for_secrets, &for_both]);

    config.set("mode", "b");
    for_configs.assert_restarts(1);
    for_secrets.assert_restarts(0);
    for_both.assert_restarts(1);

    password.set("mode", "b");
    for_configs.assert_restarts(1);
    for_secrets.assert_restarts(1);
    for_both.assert_restarts(2);
}

#[test]
fn booleans_are_read_as_people_type_them() {
    let ns = Namespace::new();
    let (config, _, user) = sources(&ns);
    let spellings = ["True", "TRUE", "1", "t", " true ", "true\n"].iter();
    let users: Vec<_> = (spellings.enumerate())
        .map(|(index, yes)| ns.create(user(&format!("web-{index}")).annotate(AUTO, yes)))
        .collect();
    let _reroll = ns.reroll().adopting(&users);

    config.set("mode", "b");

    users.iter().for_each(|user| user.assert_restarts(1));
}

#[test]
fn a_named_list_needs_no_reference_and_keeps_to_its_kind() {
    let ns = Namespace::new();
    let (config, password, _) = sources(&ns);
    let by_config = deployment("by-config").annotate(CONFIG_MAP_LIST, "other ,\n app\r\n,");
    let by_config = ns.create(by_config);
    let by_secret = ns.create(deployment("by-secret").annotate(SECRET_LIST, "app"));
    let _reroll = ns.reroll().adopting([&by_config, &by_secret]);

    config.set("mode", "b");
    by_config.assert_restarts(1);
    by_secret.assert_restarts(0);

    password.set("mode", "b");
    by_config.assert_restarts(1);
    by_secret.assert_restarts(1);
}

#[test]
fn patterns_match_whole_names() {
    let ns = Namespace::new();
    let create = |name| ns.create(config_map(name));
    let matching = ["team-x", "a", "b"].map(create);
    let others = ["my-team-x", "a-x", "x-b"].map(create);
    let web = ns.create(deployment("web").annotate(CONFIG_MAP_LIST, "team-.*,a|b"));
    let _reroll = ns.reroll().adopting([&web]);

    others.iter().for_each(|source| source.set("mode", "b"));
    web.assert_restarts(0);

    for (done, source) in matching.iter().enumerate() {
        source.set("mode", "b");
        web.assert_restarts(done + 1);
    }
}

#[test]
fn search_follows_referenced_sources_that_carry_match() {
    let ns = Namespace::new();
    let (config, password, user) = sources(&ns);
    config.annotate(MATCH, "true");
    let unreferenced = ns.create(config_map("unreferenced").annotate(MATCH, "true"));
    let web = ns.create(user("web").annotate(SEARCH, "true"));
    let _reroll = ns.reroll().adopting([&web]);

    password.set("mode", "b");
    unreferenced.set("mode", "b");
    web.assert_restarts(0);

    config.set("mode", "b");
    web.assert_restarts(1);

    password.annotate(MATCH, "true");
    web.assert_restarts(1);
    password.set("mode", "c");
    web.assert_restarts(2);
}

#[test]
fn an_exclusion_beats_auto_and_the_named_list() {
    let ns = Namespace::new();
    let (config, password, user) = sources(&ns);
    let web = user("web").auto().annotate(CONFIG_MAP_LIST, "app");
    let web = ns.create(web.annotate(CONFIG_MAP_EXCLUDE, "other, app"));
    let on_template = user("on-template").annotate_template(AUTO, "true");
    let on_template = ns.create(on_template.annotate_template(SECRET_EXCLUDE, "app"));
    let not_a_pattern = user("literal").auto().annotate(CONFIG_MAP_EXCLUDE, "a.*");
    let not_a_pattern = ns.create(not_a_pattern);
    let _reroll = ns.reroll().adopting([&web, &on_template, &not_a_pattern]);

    config.set("mode", "b");
    web.assert_restarts(0);
    on_template.assert_restarts(1);
    not_a_pattern.assert_restarts(1);

    password.set("mode", "b");
    web.assert_restarts(1);
    on_template.assert_restarts(1);
}

#[test]
fn an_ignored_source_restarts_nothing_even_when_it_stops_being_ignored() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(CONFIG_MAP_LIST, "web"));
    config.annotate(IGNORE, "true");
    let _reroll = ns.reroll().adopting([&web]);

    config.set("mode", "b");
    web.assert_restarts(0);
    config.annotate(IGNORE, None);
    web.assert_restarts(0);

    config.set("mode", "c");
    web.assert_restarts(1);
}

#[test]
fn the_workloads_own_annotations_hide_those_of_its_template_for_each_kind_of_source() {
    let ns = Namespace::new();
    let (config, password, user) = sources(&ns);
    let web = user("web").annotate_template(AUTO, "true");
    let web = ns.create(web.annotate(SECRET_AUTO, "false"));
    let _reroll = ns.reroll().adopting([&web]);

    password.set("mode", "b");
    web.assert_restarts(0);
    config.set("mode", "b");
    web.assert_restarts(1);
}

#[test]
fn auto_reload_all_spares_opt_outs_jobs_and_cron_jobs() {
    let ns = Namespace::new();
    let (config, _, user) = sources(&ns);
    let web = ns.create(user("web"));
    let opted_out = ns.create(user("opted-out").annotate(AUTO, "false"));
    let migrate = ns.create(job("migrate").env_from(&config));
    let report = ns.create(cron_job("report").env_from(&config));
    let _reroll = ns.reroll().arg("--auto-reload-all").adopting([&web]);

    config.set("mode", "b");

    web.assert_restarts(1);
    migrate.assert_untouched();
    report.assert_untouched();
    opted_out.assert_untouched();
}
