use std::collections::BTreeMap;
use std::time::Duration;

use super::*;

const EXAMPLE_FILE: &str = include_str!("../../config/reroll.yaml");

fn try_load(
    file: impl AsRef<[u8]>,
    variables: &[(&str, &str)],
    flags: &[&str],
) -> Result<Loaded, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("settings.yaml");
    std::fs::write(&path, file).unwrap();
    let config = [("REROLL_CONFIG", path.to_str().unwrap())];
    let environment = config
        .iter()
        .chain(variables)
        .map(|(name, value)| (name.to_string(), value.to_string()));
    let matches = add_flags(clap::Command::new("reroll"))
        .no_binary_name(true)
        .try_get_matches_from(flags);
    load(
        &matches.map_err(|error| error.to_string())?,
        &environment.collect(),
    )
    .map_err(|error| error.to_string())
}

fn from_flags(flags: &[&str]) -> Settings {
    try_load("", &[], flags).unwrap().settings
}

fn from_variables(variables: &[(&str, &str)]) -> Settings {
    try_load("", variables, &[]).unwrap().settings
}

#[test]
fn the_example_file_explains_every_setting_at_its_default() {
    let entries: Map<String, Value> = serde_saphyr::from_str(EXAMPLE_FILE).unwrap();
    let prose = EXAMPLE_FILE.replace("\n#", "");
    for spec in SPECS {
        assert_eq!(
            entries.get(&spec.key()),
            Some(&(spec.write)(&Settings::default())),
            "{}",
            spec.key()
        );
        assert!(
            prose.contains(&format!("{}\n{}:", spec.doc, spec.key())),
            "{}",
            spec.key()
        );
    }
    let loaded = try_load(EXAMPLE_FILE, &[], &[]).unwrap();
    assert_eq!(loaded.settings, Settings::default());
    assert_eq!(loaded.warnings, [""; 0]);
}

#[test]
fn every_setting_has_three_spellings_that_mean_the_same() {
    let kinds = "[{group: a.io, version: v1, kind: App, podTemplate: /spec/template}]";
    let samples = [
        "true",
        "false",
        "7",
        "12s",
        "3s",
        "all",
        "evict",
        "undo",
        "cluster",
        "summary",
        "debug",
        "json",
        "slack",
        "jobs",
        "secrets",
        "9-17",
        "http://hook.invalid",
        kinds,
        "strimzi",
        "[{group: a.io, kind: App, content: [/spec]}]",
    ];
    for spec in SPECS {
        let flag = |sample: &str| try_load("", &[], &[&format!("--{}={sample}", spec.flag())]);
        let changes =
            |sample: &&str| flag(sample).is_ok_and(|loaded| loaded.settings != Settings::default());
        let sample = samples
            .into_iter()
            .find(changes)
            .unwrap_or_else(|| panic!("{}", spec.field));
        let expected = flag(sample).unwrap().settings;
        assert_eq!(from_variables(&[(&spec.variable(), sample)]), expected);
        let file = format!("{}: {sample}", spec.key());
        assert_eq!(try_load(file, &[], &[]).unwrap().settings, expected);
        if PUBLISHED_GROUPS.contains(&spec.group) {
            assert_eq!(
                Settings::from_published(&expected.published()),
                Ok(expected)
            );
        }
    }
}

#[test]
fn later_layers_win_and_replace_lists() {
    let file = "debounce: 1s\nminInterval: 1s\nrolloutTimeout: 1s\nnamespaces: [a, b]\nwindow: 9-17\nlogLevel: error";
    let variables = [
        ("REROLL_MIN_INTERVAL", "2s"),
        ("REROLL_ROLLOUT_TIMEOUT", "2s"),
        ("REROLL_DEBOUNCE", ""),
        ("LOG_LEVEL", "trace"),
        ("REROLL_LOG_LEVEL", "debug"),
    ];
    let flags = [
        "--rollout-timeout=9s",
        "--rollout-timeout",
        "3s",
        "--namespaces=c",
        "--window=",
    ];
    let settings = try_load(file, &variables, &flags).unwrap().settings;
    assert_eq!(
        [
            settings.debounce,
            settings.min_interval,
            settings.rollout_timeout
        ],
        [1, 2, 3].map(Duration::from_secs)
    );
    assert_eq!(settings.namespaces, ["c"]);
    assert_eq!(
        (settings.window, settings.log_level),
        (None, LogLevel::Debug)
    );
}

#[test]
fn flags_are_read_as_reloaders_charts_render_them() {
    let settings = from_flags(&[
        "--is-Argo-Rollouts=true",
        "--reload-on-delete",
        "true",
        "--reload-on-create",
        " Yes",
        "--auto-reload-all",
        "--enable-ha=T",
        "--dry-run",
        "false",
        "--log-format=",
        "--log-level=WARNING",
        "--resources-to-ignore=configMaps",
        "--ignored-workload-types=jobs,CronJob",
        "--namespaces-to-ignore",
        "b, a",
        "--namespaces-to-ignore=\"c\",,a",
        "--auto-annotation",
        "my.company.com/auto",
        "--leader-election-retry-period=0",
        "--metrics-addr=0",
        "--health-addr=:8080",
    ]);
    let expected = Settings {
        is_argo_rollouts: true,
        reload_on_delete: true,
        reload_on_create: true,
        auto_reload_all: true,
        enable_ha: true,
        log_level: LogLevel::Warn,
        resources_to_ignore: vec!["configmaps".into()],
        ignored_workload_types: vec!["cronjobs".into(), "jobs".into()],
        namespaces_to_ignore: vec!["a".into(), "b".into(), "c".into()],
        auto_annotation: "my.company.com/auto".into(),
        metrics_addr: None,
        health_addr: "0.0.0.0:8080".parse().ok(),
        ..Settings::default()
    };
    assert_eq!(settings, expected);
}

#[test]
fn selectors_may_be_quoted_repeated_or_in_the_legacy_form() {
    for (flags, canonical) in [
        (
            &["\"env in (dev, test),!old\""][..],
            "env in (dev,test),!old",
        ),
        (&["team:a,any:*", "x.io/y=*"], "team=a,any,x.io/y"),
        (
            &["a == b , c != d,e notin(f),g="],
            "a=b,c!=d,e notin (f),g=",
        ),
    ] {
        let flags: Vec<&str> = flags
            .iter()
            .flat_map(|text| ["--namespace-selector", text])
            .collect();
        assert_eq!(
            from_flags(&flags).namespace_selector.unwrap().to_string(),
            canonical
        );
    }
    assert_eq!(
        from_flags(&["--namespace-selector=\"\""]).namespace_selector,
        None
    );
    for bad in [
        "a=b=c",
        "a in b",
        "a in (b",
        "a b",
        "=b",
        "!a=b",
        "a=b&watch=1",
        "a/b/c",
    ] {
        assert!(bad.parse::<Selector>().is_err(), "{bad}");
    }
    let selector: Selector = "env in (dev,test),!old".parse().unwrap();
    let mut labels = BTreeMap::from([("env".into(), "dev".into())]);
    assert!(selector.matches(&labels));
    labels.insert("old".into(), String::new());
    assert!(!selector.matches(&labels));
}

#[test]
fn reloaders_name_for_the_plain_sink_is_accepted() {
    let settings = from_variables(&[("ALERT_SINK", "webhook")]);
    assert_eq!(settings.alert_sink, AlertSink::Raw);
}

#[test]
fn reloaders_variables_are_read() {
    let settings = from_variables(&[
        ("KUBERNETES_NAMESPACE", "shop"),
        ("RELOADER_NAMESPACE", "ops"),
        ("METRICS_COUNT_BY_NAMESPACE", "enabled"),
        ("ALERT_SINK", " Slack\n"),
        ("ALERT_ADDITIONAL_INFO", "1.10"),
        ("ALERT_WEBHOOK_PROXY", "http://proxy.invalid:3128"),
        ("RESOURCE_LABEL_SELECTOR", "a=b c"),
        ("WINDOW", "2"),
        ("DRY_RUN", "true"),
    ]);
    assert_eq!(settings.namespaces, ["shop"]);
    assert_eq!(settings.pod_namespace.as_deref(), Some("ops"));
    assert_eq!(settings.alert_sink, AlertSink::Slack);
    assert_eq!(settings.alert_additional_info, "1.10");
    assert_eq!(settings.alert_proxy.unwrap().expose().port(), Some(3128));
    assert_eq!(
        settings.resource_label_selector.unwrap().to_string(),
        "a=b,c"
    );
    assert!(settings.metrics_count_by_namespace);
    assert!(
        !settings.dry_run,
        "only Reloader's own names go without a prefix"
    );

    let listed = try_load("namespaces: [a]", &[("KUBERNETES_NAMESPACE", "shop")], &[]);
    assert_eq!(listed.unwrap().settings.namespaces, ["a"]);
}

#[test]
fn what_has_no_effect_is_accepted_with_one_warning_each() {
    let variables = [
        ("REROLL_PORT", "tcp://10.0.0.1:9090"),
        ("REROLL_PORT_9090_TCP_ADDR", "10.0.0.1"),
        ("REROLL_METRICS_SERVICE_HOST", "10.0.0.1"),
        ("REROLL_SERVICE_PORT_HTTP", "9090"),
        ("REROLL_DEBOUNSE", "5s"),
    ];
    let flags = [
        "--enable-pprof",
        "--enable-pprof=true",
        "--namespaces=a",
        "--namespace-selector=b",
    ];
    let Loaded { settings, warnings } = try_load("", &variables, &flags).unwrap();
    assert_eq!(settings, from_flags(&["--namespaces=a"]));
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    assert!(
        warnings[0].ends_with("REROLL_DEBOUNSE is not a setting; did you mean REROLL_DEBOUNCE?")
    );
    assert!(warnings[1].starts_with("--enable-pprof has no effect"));
    assert!(warnings[2].starts_with("namespaceSelector has no effect"));
}

#[test]
fn a_bad_entry_of_a_custom_kind_is_named_with_its_fault() {
    let by_pods = |labels: &str, request: &str| {
        format!(
            "customWorkloads: [{{group: a.io, kind: App, podLabels: {labels}, restartAnnotation: {request}}}]"
        )
    };
    let (labels, request) = ("{app: '{name}'}", "{target: object, key: a.io/restart}");
    let source = |fields: &str| format!("customSources: [{{group: '', {fields}}}]");
    assert!(try_load(by_pods(labels, request), &[], &[]).is_ok());
    for (file, fault) in [
        (
            by_pods("{app: '{nmae}'}", request),
            "at most one placeholder",
        ),
        (by_pods("{app: '{name},b=c'}", request), "a label's value"),
        (by_pods("{'a,b': '{name}'}", request), "a label's key"),
        (by_pods("{app: db}", request), "must hold {name}"),
        (
            by_pods("{}", request),
            "both podLabels and restartAnnotation",
        ),
        (by_pods(labels, "{target: pod, key: a}"), "object, pods, or"),
        (
            by_pods(labels, "{target: /spec/0/a, key: a}"),
            "list indexes",
        ),
        (
            by_pods(labels, "{target: object, key: reroll/state}"),
            "key",
        ),
        (
            by_pods(labels, "{target: pods, key: a, value: '{date}'}"),
            "{time}",
        ),
        (
            by_pods(labels, request).replace("a.io,", "apps,"),
            "built in",
        ),
        (source("kind: App, content: [spec]"), "JSON pointer"),
        (source("kind: App, content: []"), "at least one"),
        (
            source("kind: App, content: [/metadata]"),
            "only labels and annotations",
        ),
        (source("kind: secret, content: [/data]"), "built in"),
    ] {
        let error = try_load(&file, &[], &[]).unwrap_err().to_string();
        assert!(
            error.contains("entry 1 (") && error.contains(fault),
            "{error}"
        );
    }
    let error = try_load("", &[], &["--operators=strimzy"]).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("rabbitmq, strimzi; did you mean strimzi?"),
        "{error}"
    );
    assert_eq!(
        try_load("operators: [' Strimzi ']", &[], &[])
            .unwrap()
            .settings
            .operators,
        ["strimzi"]
    );
}

#[test]
fn a_bad_value_names_the_setting_and_where_it_came_from() {
    let from_file = |text: &str| try_load(text, &[], &[]);
    let entry = "customWorkloads: [{group: a.io, version: v1, kind: App";
    for (result, parts) in [
        (
            from_file("debounce: 5"),
            &["debounce", "settings.yaml", "\"5\"", "30s"][..],
        ),
        (
            from_file("debounse: 5s"),
            &["settings.yaml", "did you mean debounce?"],
        ),
        (from_file("dry_run: true"), &["did you mean dryRun?"]),
        (
            from_file("debounce: 1s\ndebounce: 2s"),
            &["settings.yaml", "line 2"],
        ),
        (from_file("debounce: 1s\n---\nkeys: all"), &["one document"]),
        (from_file("debounce: {a: b}"), &["debounce", "single value"]),
        (
            from_file(&format!("{entry}}}]")),
            &["customWorkloads", "entry 1", "podTemplate"],
        ),
        (
            from_file(&format!("{entry}, podTemplate: spec.template}}]")),
            &["JSON pointer"],
        ),
        (from_file(&"#".repeat(2 << 20)), &["1 MiB"]),
        (
            try_load("", &[("REROLL_WINDOW", "nights")], &[]),
            &["window", "REROLL_WINDOW", "Mon-Fri"],
        ),
        (
            try_load("", &[("ALERT_SINK", "irc\x1b")], &[]),
            &["alertSink", "variable ALERT_SINK", r"irc\u{1b}", "slack"],
        ),
        (
            try_load("", &[], &["--namespaces=a,B_"]),
            &["flag --namespaces", "\"B_\""],
        ),
        (
            try_load("", &[], &["--max-concurrent-rollouts=-1"]),
            &["maxConcurrentRollouts"],
        ),
        (
            try_load("", &[], &["--config=absent.yaml"]),
            &["absent.yaml", "No such file"],
        ),
        (
            try_load("", &[], &["--leader-election-renew-deadline=15s"]),
            &["leaderElectionLeaseDuration"],
        ),
    ] {
        let message = result.unwrap_err();
        assert!(
            parts.iter().all(|part| message.contains(part)),
            "{message} lacks one of {parts:?}"
        );
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "namespaces: [no, 007]\ndryRun: true\n";
    let expected = try_load(clean, &[], &[]).unwrap().settings;
    assert_eq!(expected.namespaces, ["007", "no"]);
    let utf16 = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        format!("---\n# nothing\n---\n{clean}---\n").into_bytes(),
        b"namespaces: 007, no\ndryRun: Yes\nwindow:".to_vec(),
        utf16,
    ] {
        assert_eq!(try_load(saved, &[], &[]).unwrap().settings, expected);
    }
}

#[test]
fn urls_are_never_shown_or_published() {
    let settings = from_flags(&[
        "--webhook-url=https://hook.invalid/T0KEN",
        "--alert-webhook-url=https://hook.invalid/T0KEN",
        "--kubeconfig=/home/me",
    ]);
    let published = settings.published();
    assert!(!published.contains("/home/me"));
    assert!(
        Settings::from_published(&published)
            .unwrap()
            .webhook_url
            .is_some()
    );
    for shown in [
        format!("{settings:?}"),
        published,
        try_load("", &[], &["--webhook-url=hook.invalid/T0KEN"]).unwrap_err(),
        try_load(
            "webhookUrl: \"https://hook.invalid/T0KEN\nkeys: all",
            &[],
            &[],
        )
        .unwrap_err(),
    ] {
        assert!(!shown.contains("T0KEN"), "{shown}");
    }
}

#[test]
fn a_newer_controllers_settings_can_be_read() {
    let settings = Settings::from_published(r#"{"keys":"all","invented":[1]}"#).unwrap();
    assert_eq!(settings, from_flags(&["--keys=all"]));
    let settings = Settings::from_published(r#"{"operators":["eck","invented"]}"#).unwrap();
    assert_eq!(settings, from_flags(&["--operators=eck"]));
}

#[test]
fn durations_follow_go_and_survive_a_round_trip() {
    for (text, seconds) in [("0", 0), (" 1H 30m ", 5400), ("1.5h", 5400), ("90 s", 90)] {
        assert_eq!(
            parse_duration(text),
            Ok(Duration::from_secs(seconds)),
            "{text}"
        );
    }
    for bad in [
        "", " ", "+", "5", "1d", "-1s", "1m -1s", "1 30s", "s", "9999999h", "1e400s",
    ] {
        assert!(parse_duration(bad).is_err(), "{bad}");
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let duration = Duration::from_millis(random.u64(..1 << 36));
        assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }
}
