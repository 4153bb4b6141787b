use super::*;
use crate::authors::time_of;
use crate::proxy::{Fault, Match, Verb};

#[test]
fn one_alert_tells_what_changed_who_changed_it_what_broke_and_what_to_run() {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let password = ns.create(secret("db").data("password", "a"));
    let users = ["a", "b", "c"].map(|it| ns.create(deployment(it).auto().env_from(&password)));
    users.iter().for_each(Object::roll_out_long_ago);
    // It has not reached the halt, and is held all the same.
    users[2].annotate("reroll/debounce", "1h");
    let launch = alerting(ns.reroll(), &receiver).arg("--halt-on-failure");
    let reroll = launch.adopting(&users);

    password.set_as("external-secrets", "password", VALUE);
    let pod = new_pod(&users[0]);
    crash_loop(&pod);
    let spec = pod.get()["spec"].take();
    let stranger = manifest(POD, "stranger")
        .label("app", "a")
        .spec(spec.clone());
    await_clock(1);
    crash_loop(&ns.create(stranger));
    users[0].miss_deadline();

    let alert = receiver.await_post(1, "failed").text;
    let (name, at) = (ns.name(), time_of(&password, "external-secrets"));
    let (pod, container) = (&pod.name, spec["containers"][0]["name"].as_str().unwrap());
    let story = format!(
        "Cause: secret/db changed (key password) by external-secrets at {at}. \
         Pod {pod}, container {container}: CrashLoopBackOff, exit code 3 (Error). \
         2 other workloads are held, and not restarted. Nothing was undone. \
         Next: `kubectl logs {pod} -c {container} --previous -n {name}`"
    );
    let lead = format!(
        "The rollout of a (Deployment) in namespace {name} failed: ProgressDeadlineExceeded"
    );
    assert!(
        alert.starts_with(&lead) && alert.ends_with(&story),
        "{alert}"
    );
    paste(&ns, &alert);

    let event = password.await_event("RolloutFailed");
    assert!(event.warning && event.note.ends_with(&story), "{event:?}");
    let shown = ns.kubectl(&["events", "--for=secret/db"]);
    assert!(
        shown.contains("The rollout of deployment/a failed"),
        "{shown}"
    );
    let events = ns.list(EVENT);
    assert!(
        events
            .iter()
            .any(|it| it["regarding"]["uid"] == password.uid())
    );
    let told = format!("{alert}{}{events:?}", reroll.log());
    assert!(!told.contains(VALUE), "{told}");
}

#[test]
fn a_structured_failure_keeps_its_fields_and_has_the_story_in_new_ones() {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let (config, users) = ns.shared_config(1);
    let launch = alerting(ns.reroll(), &receiver).arg("--alert-structured");
    let _reroll = launch.adopting(&users);

    let manager = "<!here> \"x\" `y`";
    config.set_as(manager, "mode", "bad");
    let pod = new_pod(&users[0]).name;
    users[0].miss_deadline();

    let mut alert = receiver.await_post(1, "rollout-failed").json();
    for field in ["timestamp", "detail"] {
        assert!(
            alert
                .as_object_mut()
                .unwrap()
                .remove(field)
                .unwrap()
                .is_string()
        );
    }
    let command = format!("kubectl describe pod {pod} -n {}", ns.name());
    let expected = json!({
        "event": "rollout-failed",
        "workloadKind": "Deployment", "workloadName": "user-0", "workloadNamespace": ns.name(),
        "changes": [{
            "kind": "ConfigMap", "namespace": ns.name(), "name": "shared", "change": "changed",
            "keys": ["mode"], "manager": manager, "changedAt": time_of(&config, manager),
        }],
        "pod": {"name": pod, "container": null, "reason": "Pending", "exitCode": null, "exitReason": null},
        "held": 0, "undone": false, "nextCommand": command,
    });
    assert_eq!(alert, expected);
    let note = config.await_event("RolloutFailed").note;
    assert!(note.contains(r#"by "<!here> 'x' 'y'" at"#), "{note}");
    assert!(paste(&ns, &note).contains(&pod));
}

#[test]
fn the_author_outlives_the_controller_and_a_source_is_warned_without_alerts() {
    let ns = Namespace::new();
    let (config, users) = ns.shared_config(1);
    let mut reroll = ns.reroll().adopting(&users);
    config.set_as("helm", "mode", "bad");
    users[0].await_restarts(1);
    reroll.restart();

    users[0].miss_deadline();

    config.await_event_saying("RolloutFailed", "(key mode) by helm at ");
}

#[test]
fn a_rollout_that_succeeds_warns_no_source_and_reads_no_pod() {
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let (config, users) = ns.shared_config(1);
    let mut reroll = alerting(ns.reroll(), &receiver).adopting(&users);

    config.set("mode", "b");
    users[0].await_restarts(1);
    users[0].roll_out();

    receiver.await_post(1, "succeeded");
    reroll.terminate();
    assert!(config.events().is_empty());
    assert!(!reroll.requests().iter().any(|it| it.is("list", "pods")));
}

#[test]
fn pods_that_cannot_be_read_delay_no_fix_and_cost_the_alert_only_its_pod() {
    for fault in [Fault::HoldRequest, Fault::Refuse(403)] {
        let (ns, receiver) = (Namespace::new(), Receiver::new());
        let (config, users) = ns.shared_config(1);
        let reroll = alerting(ns.reroll(), &receiver).proxied().adopting(&users);
        let pods = reroll
            .proxy()
            .inject(Match::verb(Verb::List).on("pods"), fault);
        config.set("mode", "bad");
        users[0].await_restarts(1);
        users[0].miss_deadline();
        pods.await_strike();

        config.set("mode", "fixed");

        users[0].await_restarts(2);
        assert!(receiver.await_post(3, "").text.contains("reloaded"));
        let alert = receiver.await_post(2, "").text;
        assert!(
            alert.contains("failed") && !alert.contains("Pod "),
            "{alert}"
        );
        assert!(paste(&ns, &alert).contains("deployment/user-0"));
    }
}

#[test]
fn a_failed_job_and_a_failed_run_name_their_pods() {
    let never_again = json!({"backoffLimit": 0});
    let (ns, receiver) = (Namespace::new(), Receiver::new());
    let template = json!({"jobTemplate": {"spec": never_again}});
    let (config, nightly) = ns.app(cron_job("nightly").spec(template));
    let migrate = ns.create(job("migrate").spec(never_again).auto().env_from(&config));
    let _reroll = alerting(ns.reroll(), &receiver).adopting([&nightly, &migrate]);

    config.set("mode", "bad");
    migrate.await_restarts(1);
    nightly.await_restarts(1);
    migrate.fail();
    let run = ns.object(JOB, nightly.runs()[0]["metadata"]["name"].as_str().unwrap());
    run.fail();

    for (workload, job) in [("of migrate", &migrate), ("of nightly", &run)] {
        let alert = receiver.await_post(1, workload).text;
        assert!(alert.contains(&format!("Pod {}-", job.name)), "{alert}");
        assert!(alert.contains("Terminated, exit code 1"), "{alert}");
        paste(&ns, &alert);
    }
}

#[test]
fn a_failure_that_is_undone_says_so_in_one_message_and_recovers_without_a_restart() {
    let receiver = Receiver::new();
    let config = json!({
        "haltOnFailure": true, "onFailure": "undo", "alertMode": "failures",
        "alertOnReload": true, "alertWebhookUrl": receiver.url(),
    });
    let Some((release, ns)) = crate::containing::install(config) else {
        return;
    };
    let mut reroll = release.start();
    let (config, users) = crate::containing::running(&ns, ["a", "b"].map(deployment));

    config.set("mode", "bad");
    new_pod(&users[0]);
    users[0].miss_deadline();

    let alert = receiver.await_post(1, "").text;
    let aftermath = "1 other workload is held, and not restarted. The restart has been undone";
    assert!(alert.contains(aftermath), "{alert}");
    assert!(paste(&ns, &alert).contains("deployment/a in"));
    reroll.await_metric("reroll_failed_workloads", &[], 1.0);

    config.set("mode", "a");
    assert!(receiver.await_post(2, "").text.contains("has recovered"));
    reroll.await_metric("reroll_failed_workloads", &[], 0.0);
    reroll.terminate();
    assert_eq!(receiver.posts_with("").len(), 2);
}
