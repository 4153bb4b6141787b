//! No Secret value is shown, nor a digest that someone could test guesses against.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;
use crate::proxy::{Fault, Match, Verb};

const VALUES: [&str; 3] = ["first-hunter2", "second-hunter2", "third-hunter2"];
/// Pod specs hold credentials too, and a Job's is copied.
const IN_POD_SPEC: &str = "literal-hunter2";

#[test]
fn no_value_reaches_a_log_an_event_a_metric_or_a_workload_at_trace_level() {
    for format in ["text", "json"] {
        let ns = Namespace::new();
        let password = secret("password").data("token", VALUES[0]);
        // kubectl keeps a copy of the data in an annotation.
        let mut apply = ns.cluster().kubectl();
        apply.args(["apply", "-n", ns.name(), "-f", "-"]);
        apply.run_with_input(&password.json.to_string()).ok();
        let password = ns.object(SECRET, "password");
        let literal = json!({"env": [{"name": "TOKEN", "value": IN_POD_SPEC}]});
        let workloads = [deployment("web"), job("migrate").container(literal)];
        let workloads = workloads.map(|it| ns.create(it.auto().mount(&password)));
        let launch = ns.reroll().proxied().env("RUST_LOG", "trace");
        let launch = launch.args(&["--log-level=trace", "--log-format", format]);
        let mut reroll = launch.adopting(&workloads);

        let first_patch = Match::verb(Verb::Patch).on("deployments").once();
        let _refusal = reroll.proxy().inject(first_patch, Fault::Refuse(500));
        password.set("token", VALUES[1]);
        workloads.iter().for_each(|it| it.assert_restarts(1));
        reroll.kill();
        password.set("token", VALUES[2]);
        reroll.restart();
        workloads.iter().for_each(|it| it.assert_restarts(2));
        let metrics = reroll.http("/metrics").1;
        reroll.terminate();

        let text = |objects: Vec<Value>| Value::from(objects).to_string();
        let (events, published) = (text(ns.list(EVENT)), text(reroll.home().list(CONFIG_MAP)));
        let shown = [
            reroll.log(),
            metrics,
            events,
            published,
            text(workloads[0].versions()),
        ];
        assert!(shown.iter().all(|text| text.len() > 100), "{shown:?}");
        let key = reroll.home().object(SECRET, "reroll-key").get();
        let key = key["data"]
            .as_object()
            .unwrap()
            .values()
            .flat_map(Value::as_str);
        let encoded = VALUES.map(|value| BASE64_STANDARD.encode(value));
        let hidden = key.chain(encoded.iter().map(String::as_str));
        for hidden in hidden.chain(["hunter2"]) {
            let mut lines = shown.iter().flat_map(|text| text.lines());
            assert_eq!(lines.find(|line| line.contains(hidden)), None);
        }
    }
}

#[test]
fn equal_content_shows_different_hashes_under_another_name_namespace_kind_or_key() {
    let (ns, other, elsewhere) = (Namespace::new(), Namespace::new(), Namespace::new());
    let places = [
        (&ns, secret("app")),
        (&ns, secret("guess")),
        (&ns, config_map("app")),
        (&other, secret("app")),
        (&elsewhere, secret("app")),
    ];
    let apps = places.map(|(ns, source)| {
        let name = format!("{}-{}", source.kind.plural, source.name());
        let web = deployment(&name).auto().env_from(&source);
        (ns.create(source), ns.create(web))
    });
    let _reroll = ns.reroll().also_watching(&other).start();
    let _another = elsewhere.reroll().start();

    let mut shown = std::collections::HashSet::new();
    for (source, web) in &apps {
        source.set("token", VALUES[0]);
        web.await_restarts(1);
        let record = web.record();
        let digest = record["sources"].as_object().unwrap().values().next();
        assert!(shown.insert(digest.unwrap().to_string()), "{record}");
        assert!(shown.insert(web.marker()["hash"].to_string()));
    }
}
