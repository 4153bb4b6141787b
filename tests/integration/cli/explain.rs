use super::*;

fn explain(ns: &Namespace, name: &str) -> Value {
    ns.cli(&["explain", name, "-o", "json"]).json()
}

fn codes(ns: &Namespace, name: &str) -> Vec<String> {
    let mut codes = column(&explain(ns, name)["findings"], &["code"]);
    // This one depends on the clock.
    codes.retain(|code| code != "unnoticed-write");
    codes
}

/// Pastes the first finding's fix into a shell.
#[track_caller]
fn run_fix(ns: &Namespace, name: &str) {
    let explanation = explain(ns, name);
    let kubectl = ns.cluster().kubectl();
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().envs(
        kubectl
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    shell.env(
        "PATH",
        std::path::Path::new(kubectl.get_program())
            .parent()
            .unwrap(),
    );
    shell
        .args(["-c", explanation["findings"][0]["fix"].as_str().unwrap()])
        .run()
        .ok();
}

#[test]
fn explain_gives_the_rule_for_each_source_and_key_from_either_end() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("used", "1").data("unused", "2"));
    let password = ns.create(
        secret("db")
            .data("password", "hunter2")
            .data("note", "x")
            .annotate("reroll/ignore-keys", "note"),
    );
    let excluded = ns.create(config_map("noisy"));
    ns.create(config_map("flags-1").data("on", "yes"));
    let web = deployment("web")
        .auto()
        .env_key(&config, "used")
        .mount(&password)
        .env_from(&excluded);
    let web = web.annotate("configmaps.exclude.reloader.stakater.com/reload", "noisy");
    let web = ns.create(
        web.annotate("configmap.reloader.stakater.com/reload", "flags-.*")
            .annotate("reroll/hold", "true"),
    );
    ns.create(deployment("legacy").env_from(&config));
    ns.create(deployment("unrelated").auto());
    let _reroll = start(ns.reroll());
    web.await_adoption();
    config.set("used", "3");
    web.await_waiting("hold");

    let explanation = explain(&ns, "deploy/web");
    assert_eq!(
        column(&explanation["sources"], &["name", "counts", "rule"]),
        [
            "app true auto",
            "flags-1 true named",
            "noisy false excluded",
            "db true auto"
        ]
    );
    assert_eq!(
        column(&explanation["sources"][0]["keys"], &["name", "counts"]),
        ["unused false", "used true"]
    );
    assert_eq!(explanation["findings"], json!([]));
    let tree = ns.cli(&["explain", "deployment", "web"]).ok();
    assert_says(
        &tree,
        &[
            "is waiting (hold)",
            "- key unused: not visible to any container",
            "- key note: in the source's reroll/ignore-keys",
        ],
    );
    for text in [
        tree,
        explanation.to_string(),
        ns.cli(&["explain", "secret/db", "-oyaml"]).ok(),
    ] {
        assert!(
            !text.contains("hunter2") && !text.contains("aHVudGVyMg"),
            "{text}"
        );
    }

    let users = &explain(&ns, "cm/app")["workloads"];
    assert_eq!(
        column(users, &["name", "counts", "rule"]),
        ["web true auto", "legacy false not-opted-in"]
    );
    assert_fails(
        ns.cli(&["explain", "deploy/wbe"]),
        1,
        &["no deployment/wbe", "did you mean web?"],
    );
    assert_fails(ns.cli(&["explain", "cm/ap"]), 1, &["did you mean app?"]);
}

#[test]
fn each_suggested_fix_makes_the_workload_restart() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let _reroll = start(ns.reroll());
    let user = |name: &str| deployment(name).replicas(0).env_from(&config);
    let mistakes = [
        (user("plain"), "not-opted-in"),
        (
            user("typo").annotate("reloader.stakater.io/auto", "true"),
            "misspelt-annotation",
        ),
        (
            user("list").annotate(
                "configmaps.reloader.stakater.com/reload",
                "app, it's $(odd)?",
            ),
            "misspelt-annotation",
        ),
        (user("label").label(AUTO, "true"), "misplaced-annotation"),
        (
            user("paced").annotate("reroll/debounce", "0s"),
            "pacing-without-opt-in",
        ),
        (
            user("search").annotate("reloader.stakater.com/search", "true"),
            "search-without-match",
        ),
    ];
    let mut workloads = Vec::new();
    for (manifest, code) in mistakes {
        let workload = ns.create(manifest);
        let name = workload.to_string();
        eventually(&format!("{code} for {name}"), || {
            codes(&ns, &name)[0] == code
        });
        run_fix(&ns, &name);
        workload.settle();
        assert!(!codes(&ns, &name).contains(&code.to_owned()), "{name}");
        workloads.push(workload);
    }
    config.set("mode", "b");
    workloads
        .iter()
        .for_each(|workload| workload.assert_restarts(1));
}

#[test]
fn explain_knows_the_controllers_scope_and_renamed_annotations() {
    let (ns, elsewhere) = (Namespace::new(), Namespace::new());
    let config = ns.create(config_map("app").data("mode", "a"));
    let flags = [
        "--resource-label-selector=watched=yes",
        "--auto-annotation=corp.io/auto",
        "--ignored-workload-types=jobs",
    ];
    let reroll = start(ns.reroll().args(&flags));
    let web = ns.create(deployment("web").auto().env_from(&config));
    ns.create(job("migrate").annotate("corp.io/auto", "true"));
    elsewhere.create(deployment("web").annotate("corp.io/auto", "true"));

    assert_eq!(
        codes(&ns, "deploy/web"),
        ["misspelt-annotation", "not-opted-in", "out-of-scope"]
    );
    run_fix(&ns, "deploy/web");
    web.await_adoption();
    run_fix(&ns, "deploy/web");
    assert_eq!(codes(&ns, "deploy/web"), [""; 0]);
    assert_eq!(codes(&ns, "job/migrate"), ["out-of-scope"]);
    let outside = elsewhere
        .cli(&[
            "explain",
            "deploy/web",
            "--controller-namespace",
            reroll.home().name(),
        ])
        .ok();
    assert_says(
        &outside,
        &[&format!("--namespaces={},{}", ns.name(), elsewhere.name())],
    );
}

#[test]
fn explain_notices_missing_sources_and_a_missing_controller() {
    let ns = Namespace::new();
    let config = ns.create(config_map("settings").data("mode", "a"));
    let web = deployment("web")
        .auto()
        .env_key(&config, "level")
        .annotate("reroll/window", "\x1b[2Jnights");
    let web = ns.create(web.annotate("configmap.reloader.stakater.com/reload", "setings, app-*"));
    let alone = ns.cli(&["explain", "deploy/web", "--controller-namespace", ns.name()]);
    assert_says(&alone.stderr, &["assuming the default settings"]);
    let text = alone.ok();
    assert_says(
        &text,
        &[
            "no controller seems to be running",
            "did you mean settings?",
            "write app-.*",
            "key level of configmap/settings is missing",
            r"\u{1b}[2Jnights",
        ],
    );
    assert!(!text.contains('\x1b'));

    let mut reroll = start(ns.reroll());
    web.await_adoption();
    assert!(!codes(&ns, "deploy/web").contains(&"no-controller".into()));
    reroll.kill();
    let mut edits = 0..;
    eventually("the edit to be noticed", || {
        config.set("mode", edits.next().unwrap().to_string().as_str());
        let managers = |object: &Object| {
            column(&object.get()["metadata"]["managedFields"], &["time"])
                .into_iter()
                .max()
        };
        managers(&config) > managers(&web)
    });
    eventually("the hint", || {
        ns.cli(&["explain", "deploy/web"])
            .ok()
            .contains("or no controller is running")
    });
}
