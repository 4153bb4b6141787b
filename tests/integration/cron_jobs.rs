//! A CronJob gets one run for each change.

use crate::harness::*;
use crate::proxy::{Fault, Injection, Match, Verb};

fn run_of(cron_job: &Object, run: &Value) -> Object {
    let name = run["metadata"]["name"].as_str().unwrap();
    cron_job.ns.object(JOB, name)
}

/// A run as the CronJob's controller owns it. Older kubectl leaves `controller` out.
fn scheduled_run(cron_job: &Object, name: &str) -> Object {
    let owners = json!([{
        "apiVersion": "batch/v1", "kind": "CronJob", "name": cron_job.name, "uid": cron_job.uid(),
        "controller": true,
    }]);
    let run = job(name).with(json!({"metadata": {"ownerReferences": owners}}));
    cron_job.ns.create(run)
}

#[test]
fn a_run_is_made_as_kubectl_makes_it_and_the_cron_job_is_not_changed() {
    let ns = Namespace::new();
    let metadata = json!({"labels": {"team": "blue"}, "annotations": {"note": "kept"}});
    let template = json!({"jobTemplate": {"metadata": metadata, "spec": {"backoffLimit": 2}}});
    let (config, report) = ns.app(cron_job("report").spec(template));
    let spec = report.get()["spec"].take();
    let _reroll = ns.reroll().adopting([&report]);

    config.set("mode", "b");

    report.assert_restarts(1);
    report.await_event_saying("Reloaded", "mode");
    assert_eq!(report.get()["spec"], spec);
    let ours = report.runs().remove(0);
    ns.kubectl(&["create", "job", "by-hand", "--from=cronjob/report"]);
    let theirs = ns.object(JOB, "by-hand").get();
    for field in [
        "/metadata/labels",
        "/metadata/annotations/note",
        "/metadata/annotations/cronjob.kubernetes.io~1instantiate",
        "/metadata/ownerReferences/0/uid",
        "/spec/backoffLimit",
        "/spec/template/spec",
    ] {
        assert_eq!(ours.pointer(field), theirs.pointer(field), "{field}");
    }
    assert_eq!(ours["metadata"]["ownerReferences"][0]["controller"], true);
}

#[test]
fn content_that_returns_runs_again_and_earlier_runs_are_left_alone() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    // The longest name allowed, and an opt-in that each run inherits.
    let report = cron_job(&"r".repeat(52)).annotate_template(AUTO, "true");
    let report = ns.create(report.env_from(&config));
    let reroll = ns.reroll().adopting([&report]);

    for (done, value) in ["b", "a", "b"].into_iter().enumerate() {
        config.set("mode", value);
        report.assert_restarts(done + 1);
    }

    assert!(!reroll.requests().iter().any(|it| it.is("delete", "jobs")));
}

#[test]
fn a_crash_or_a_lost_reply_at_either_write_makes_one_run() {
    let ns = Namespace::new();
    let mut reroll = ns.reroll().proxied().start();
    let writes = [(Verb::Create, "jobs"), (Verb::Patch, "cronjobs")];
    let faults = [Fault::HoldRequest, Fault::HoldReply, Fault::LoseReply];
    let cases = writes.iter().flat_map(|it| faults.map(|fault| (it, fault)));

    for (index, (&(verb, resource), fault)) in cases.enumerate() {
        let (config, report) = ns.app(cron_job(&format!("report-{index}")));
        report.await_adoption();
        report.settle();
        let write = Match::verb(verb).on(resource).for_real().once();
        let injection = reroll.proxy().inject(write, fault);

        config.set("mode", "b");
        injection.await_strike();
        if fault != Fault::LoseReply {
            reroll.restart();
        }

        report.assert_restarts(1);
    }
}

/// Sets `mode` to `b`, and holds back the reply that tells reroll of the run.
#[track_caller]
fn start_unrecorded_run(reroll: &Controller, config: &Object, report: &Object) -> Injection {
    report.await_adoption();
    report.settle();
    let create = Match::verb(Verb::Create).on("jobs").for_real().once();
    let injection = reroll.proxy().inject(create, Fault::HoldReply);
    config.set("mode", "b");
    injection.await_strike();
    injection
}

#[test]
fn an_unrecorded_run_is_recognised_when_its_source_is_back() {
    for (returns_as, runs) in [("b", 1), ("c", 2)] {
        let ns = Namespace::new();
        let mut reroll = ns.reroll().proxied().start();
        let (config, report) = ns.app(cron_job("report"));
        let _held = start_unrecorded_run(&reroll, &config, &report);
        let mut data = config.get()["data"].take();

        config.delete();
        reroll.restart();
        report.settle();
        data["mode"] = returns_as.into();
        ns.create(config_map(&config.name).with(json!({"data": data})));

        report.await_record("the run", |record| record["last"].is_object());
        report.assert_restarts(runs);
    }
}

#[test]
fn an_unrecorded_run_does_not_hold_up_one_that_needs_no_missing_source() {
    let ns = Namespace::new();
    let mut reroll = ns.reroll().proxied().start();
    let optional = json!([{"configMapRef": {"name": "config"}}, {"configMapRef": {"name": "absent", "optional": true}}]);
    let config = ns.create(config_map("config").data("mode", "a"));
    let report = cron_job("report").auto();
    let report = ns.create(report.container(json!({"envFrom": optional})));
    let _held = start_unrecorded_run(&reroll, &config, &report);

    config.set("mode", "c");
    reroll.restart();

    report.assert_restarts(2);
}

#[test]
fn forbid_waits_for_the_active_run() {
    let ns = Namespace::new();
    let (config, report) = ns.app(cron_job("report").spec(json!({"concurrencyPolicy": "Forbid"})));
    let active = scheduled_run(&report, "active");
    let _reroll = ns.reroll().adopting([&report]);

    config.set("mode", "b");
    report.await_waiting("active-run");
    report.assert_restarts(1);

    active.complete();
    report.assert_restarts(2);
}

#[test]
fn replace_ends_the_active_run_and_keeps_finished_ones() {
    let ns = Namespace::new();
    let (config, report) = ns.app(cron_job("report").spec(json!({"concurrencyPolicy": "Replace"})));
    let [finished, active] = ["finished", "active"].map(|name| scheduled_run(&report, name));
    finished.complete();
    let unrelated = ns.create(job("unrelated"));
    let _reroll = ns.reroll().adopting([&report]);

    config.set("mode", "b");

    report.await_event("Reloaded");
    assert_eq!(active.find(), None);
    assert!(finished.find().is_some() && unrelated.find().is_some());
    report.assert_restarts(2);
}

#[test]
fn a_suspended_cron_job_runs_only_if_it_asks_to() {
    let ns = Namespace::new();
    let suspended = |name| cron_job(name).spec(json!({"suspend": true}));
    let (config, asleep) = ns.app(suspended("asleep"));
    let on_demand = suspended("on-demand").annotate("reroll/run-when-suspended", "true");
    let on_demand = ns.create(on_demand.auto().env_from(&config));
    let _reroll = ns.reroll().adopting([&asleep, &on_demand]);

    config.set("mode", "b");

    on_demand.assert_restarts(1);
    asleep.await_waiting("suspended");
    asleep.assert_restarts(0);
    asleep.patch(json!({"spec": {"suspend": false}}));
    asleep.assert_restarts(1);
}

#[test]
fn the_outcome_of_a_run_is_the_cron_jobs() {
    let ns = Namespace::new();
    let once = json!({"jobTemplate": {"spec": {"backoffLimit": 0}}});
    let [passing, failing] =
        ["passing", "failing"].map(|it| ns.app(cron_job(it).spec(once.clone())));
    let _reroll = ns.reroll().adopting([&passing.1, &failing.1]);
    let run = |(config, report): &(Object, Object)| {
        config.set("mode", "b");
        report.await_restarts(1);
        run_of(report, &report.runs()[0])
    };

    run(&passing).complete();
    run(&failing).fail();

    passing.1.await_outcome("succeeded");
    failing.1.await_outcome("failed");
}

#[test]
fn a_failed_run_is_mended_by_a_later_run_and_not_by_an_earlier_one() {
    let ns = Namespace::new();
    let once = json!({"jobTemplate": {"spec": {"backoffLimit": 0}}});
    let (config, report) = ns.app(cron_job("report").spec(once));
    let earlier = scheduled_run(&report, "earlier");
    let _reroll = ns.reroll().adopting([&report]);
    config.set("mode", "b");
    let last = report.await_outcome("rolling")["last"].take();
    ns.object(JOB, last["marker"].as_str().unwrap()).fail();
    report.await_outcome("failed");

    earlier.complete();
    assert_eq!(report.settle()["last"]["outcome"], "failed");

    let began: jiff::Timestamp = last["at"].as_str().unwrap().parse().unwrap();
    eventually("a later second", || {
        jiff::Timestamp::now().as_second() > began.as_second()
    });
    scheduled_run(&report, "later").complete();
    report.await_outcome("succeeded");
}

/// Starts the run of a CronJob that is the canary of a Deployment.
fn canary_run(policy: &str) -> (Object, Object, Object, Controller) {
    let ns = Namespace::new();
    let once = json!({"concurrencyPolicy": policy, "jobTemplate": {"spec": {"backoffLimit": 0}}});
    let canary = cron_job("report").annotate("reroll/canary", "first");
    let (config, report) = ns.app(canary.spec(once));
    let web = ns.create(deployment("web").auto().env_from(&config));
    let launch = ns.reroll().proxied().arg("--halt-on-failure");
    let reroll = launch.adopting([&report, &web]);
    config.set("mode", "b");
    let last = report.await_outcome("rolling")["last"].take();
    let run = ns.object(JOB, last["marker"].as_str().unwrap());
    (run, report, web, reroll)
}

#[test]
fn a_canarys_run_that_fails_and_is_cleaned_up_while_reroll_is_down_halts_the_others() {
    let (run, report, web, mut reroll) = canary_run("Allow");
    reroll.kill();
    run.fail();
    run.delete();

    reroll.restart();

    assert_eq!(report.await_verdict(), "failed");
    web.await_status("waiting", "halted");
    web.assert_restarts(0);
}

#[test]
fn a_run_that_is_cleaned_up_as_soon_as_it_ends_keeps_its_outcome() {
    let (run, report, web, reroll) = canary_run("Allow");
    reroll.freeze();
    run.complete();
    run.delete();

    reroll.thaw();

    assert_eq!(report.await_verdict(), "succeeded");
    assert!(report.events_of("RolloutFailed").is_empty());
    web.assert_restarts(1);
}

#[test]
fn a_canarys_run_that_later_successes_have_pushed_out_is_no_failure() {
    let (run, report, web, mut reroll) = canary_run("Allow");
    reroll.kill();
    run.delete();
    await_clock(2);
    scheduled_run(&report, "later").complete();

    reroll.restart();

    web.assert_restarts(1);
    assert!(report.events_of("RolloutFailed").is_empty());
}

#[test]
fn a_canarys_run_that_reroll_deletes_in_order_to_replace_it_is_no_failure() {
    let (run, report, web, reroll) = canary_run("Replace");
    let creations = Match::verb(Verb::Create).on("jobs").for_real();
    let _refusal = reroll.proxy().inject(creations, Fault::Refuse(403));

    report.ns.object(CONFIG_MAP, "report").set("other", "b");

    eventually("the run to go", || run.find().is_none());
    report.ns.barrier();
    assert_eq!(report.settle()["last"]["outcome"], "rolling");
    web.assert_restarts(0);
}

#[test]
fn switching_the_halt_on_does_not_fail_a_run_that_vanished_earlier() {
    let ns = Namespace::new();
    let (config, report) = ns.app(cron_job("report"));
    let launch = ns.reroll();
    let mut reroll = launch.clone().adopting([&report]);
    config.set("mode", "b");
    let last = report.await_outcome("rolling")["last"].take();
    reroll.kill();
    ns.object(JOB, last["marker"].as_str().unwrap()).delete();
    reroll.restart();
    report.await_outcome("owner");
    reroll.terminate();

    let _reroll = launch.arg("--halt-on-failure").start();

    assert_eq!(report.settle()["last"]["outcome"], "owner");
}
