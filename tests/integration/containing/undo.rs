use super::*;

/// Restarts the workload on a bad value, and fails that rollout.
#[track_caller]
fn break_it(config: &Object, workload: &Object, value: &str) {
    let before = workload.template();
    config.set("mode", value);
    workload.await_some("the restart", || {
        (workload.template() != before).then_some(())
    });
    workload.roll_out();
    await_modes(workload, &[value]);
    workload.await_record("the bake", |it| it["last"]["baking"].is_string());
    workload.crash_a_pod();
}

#[test]
fn a_bad_edit_reaches_one_workload_and_is_taken_back_while_the_others_scale_on_the_old_value() {
    let receiver = Receiver::new();
    let config = json!({
        "haltOnFailure": true, "onFailure": "undo", "bake": "1h",
        "alertOnReload": true, "alertWebhookUrl": receiver.url(),
    });
    let Some((release, ns)) = install(config) else {
        return;
    };
    let mut reroll = release.start();
    let users = ["a", "b", "c"].map(|it| deployment(it).annotate("reroll/ignore-keys", "other"));
    let (config, users) = running(&ns, users);
    let (canary, others) = users.split_first().unwrap();
    let template = canary.template();

    break_it(&config, canary, "bad");

    canary.await_event_saying("RestartUndone", "has crashed");
    assert_eq!(canary.template(), template);
    canary.roll_out();
    await_modes(canary, &["a"]);
    canary.await_status("waiting", "undone");
    receiver.await_post(1, "was undone");
    reroll.restart();
    config.set("other", "a key that does not count lifts no halt");
    for other in others {
        other.patch(json!({"spec": {"replicas": 2}}));
        other.roll_out();
        await_modes(other, &["a", "a"]);
        other.await_status("waiting", "halted");
        other.assert_restarts(0);
    }
    assert_eq!(
        ns.ask(&["wait", "deploy/a", "--timeout=2s"], "").code,
        Some(1)
    );

    config.set("mode", "a");
    users
        .iter()
        .for_each(|it| drop(it.await_status("current", "")));
    assert_eq!(
        (canary.settle()["wait"].take(), canary.template()),
        (Value::Null, template)
    );
    assert!(canary.events_of("RolloutSucceeded").is_empty());

    canary.annotate("reroll/bake", "0s");
    config.set("mode", "good");
    await_modes(canary, &["a", "good"]);
    others[0].await_status("waiting", "canary");
    canary.roll_out();
    others.iter().for_each(|it| it.assert_restarts(1));
}

#[test]
fn each_kind_and_strategy_returns_to_exactly_the_template_before() {
    let Some((release, ns)) = install(json!({"onFailure": "undo"})) else {
        return;
    };
    let _reroll = release.start();
    // As after restarts in quick succession, the next marker cannot be the present time.
    let ahead = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 50).unwrap();
    let restarted = json!({"metadata": {"annotations": {RESTARTED_AT: ahead}}});
    let by_time = deployment("time").annotate(STRATEGY, "rollout-restart");
    for (name, workload) in [
        ("time", by_time.spec(json!({"template": restarted}))),
        ("web", deployment("web")),
        ("vars", deployment("vars").annotate(STRATEGY, "env-vars")),
        ("db", stateful_set("db")),
    ] {
        let (config, workload) = ns.app(pinned(workload));
        await_pinned(&workload);
        workload.roll_out_long_ago();
        config.set("mode", "good");
        workload.await_restarts(1);
        workload.roll_out();
        workload.await_outcome("succeeded");
        await_pinned(&workload);
        let template = workload.template();
        workload.annotate("reroll/bake", "1h");

        for value in ["bad", "worse"] {
            break_it(&config, &workload, value);
            workload.await_status("waiting", "undone");
            assert_eq!(workload.template(), template, "{name}");
            workload.roll_out();
            await_modes(&workload, &["good"]);
        }
        // The first revision, three restarts and two undos.
        assert_eq!(workload.settle()["pinned"]["number"], 6, "{name}");
    }
}

#[test]
fn kubectls_undo_restores_the_content_and_is_respected_until_a_release() {
    let Some((release, ns)) = install(json!({"haltOnFailure": true})) else {
        return;
    };
    let mut reroll = release.start();
    let (config, users) = running(
        &ns,
        [deployment("a"), deployment("b").annotate(HOLD, "true")],
    );
    config.set("mode", "subtly bad");
    users[0].await_restarts(1);
    users[0].roll_out();
    users[0].await_outcome("succeeded");

    for is_down in [false, true] {
        if is_down {
            reroll.kill();
        }
        ns.kubectl(&[
            "rollout",
            "undo",
            "deploy/a",
            "--to-revision",
            if is_down { "3" } else { "1" },
        ]);
        users[0].roll_out();
        await_modes(&users[0], &["a"]);
        if is_down {
            reroll.restart();
        }
        users[0].await_status("waiting", "undone");
        users[0].settle();
        users[1].annotate(HOLD, None);
        users[1].await_status("waiting", "halted");
        users[1].assert_restarts(0);
        users[1].annotate(HOLD, "true");

        users[0].release();
        users[0].roll_out();
        await_modes(&users[0], &["subtly bad"]);
        users[0].await_outcome("succeeded");
    }
}

#[test]
fn only_the_undone_workload_may_try_whether_a_change_of_another_source_or_key_is_the_fix() {
    let Some((release, ns)) = install(json!({"haltOnFailure": true})) else {
        return;
    };
    let mut reroll = release.start();
    let own = ns.create(config_map("own").data("level", "1"));
    let held = |name| deployment(name).annotate(HOLD, "true");
    let (config, users) = running(&ns, [held("a").mount(&own), held("b")]);
    let (canary, other) = (&users[0], &users[1]);
    config.set("mode", "bad");
    own.set("level", "2");
    canary.await_waiting("hold");
    canary.settle();
    canary.annotate(HOLD, None);
    canary.await_record("the new snapshots", |it| it["pinned"]["number"] == 2);
    ns.kubectl(&["rollout", "undo", "deploy/a"]);
    canary.await_status("waiting", "undone");
    canary.annotate(HOLD, "true");
    other.annotate(HOLD, None);
    other.await_status("waiting", "halted");

    own.set("level", "3");

    canary.await_status("waiting", "hold");
    canary.settle();
    other.assert_restarts(0);
    reroll.restart();
    other.await_status("waiting", "halted");
    config.set("extra", "1");
    other.assert_restarts(0);
    reroll.kill();
    config.set("extra", "2");
    reroll.restart();
    canary.settle();
    other.assert_restarts(0);
    other.await_status("waiting", "halted");

    canary.annotate(HOLD, None);
    other.await_status("waiting", "canary");
    canary.roll_out();
    other.assert_restarts(1);
}

/// Rolls `mode: bad` out to the workload, takes it back, and holds the workload there.
fn undo_and_hold(config: &Object, canary: &Object) {
    config.set("mode", "bad");
    canary.await_record("the new snapshot", |it| it["pinned"]["number"] == 2);
    canary.ns.kubectl(&["rollout", "undo", "deploy/a"]);
    canary.await_status("waiting", "undone");
    canary.annotate(HOLD, "true");
}

#[test]
fn an_undone_value_halts_through_another_keys_edit_once_its_revision_is_gone() {
    let Some((release, ns)) = install(json!({"haltOnFailure": true})) else {
        return;
    };
    let _reroll = release.start();
    let users = [deployment("a"), deployment("b").annotate(HOLD, "true")];
    let (config, users) = running(&ns, users);
    let (canary, other) = (&users[0], &users[1]);
    undo_and_hold(&config, canary);
    canary.patch(json!({"spec": {"revisionHistoryLimit": 0}}));
    canary.roll_out();
    eventually("the undone revision to go", || {
        ns.list(REPLICA_SET).len() == 2
    });
    other.annotate(HOLD, None);
    other.await_status("waiting", "halted");

    config.set("extra", "1");

    canary.await_status("waiting", "hold");
    canary.settle();
    other.assert_restarts(0);
    config.set("mode", "fixed");
    other.assert_restarts(1);
}

#[test]
fn an_undone_value_halts_the_users_of_copies_through_another_keys_edit() {
    let elsewhere = namespace();
    let config = json!({"haltOnFailure": true, "canaryScope": "cluster"});
    let Some((release, ns)) = install_also_in(&[&elsewhere], config) else {
        return;
    };
    let _reroll = release.start();
    let (config, canary) = running(&ns, [deployment("a")]);
    let (copy, other) = running(&elsewhere, [deployment("b")]);
    let (canary, other) = (&canary[0], &other[0]);
    undo_and_hold(&config, canary);
    copy.set("mode", "bad");
    other.await_status("waiting", "cluster-halted");

    config.set("extra", "1");
    canary.await_status("waiting", "hold");
    copy.set("extra", "1");

    other.assert_restarts(0);
    [&config, &copy]
        .iter()
        .for_each(|it| it.set("mode", "fixed"));
    other.assert_restarts(1);
}

#[test]
fn two_workloads_that_were_undone_from_one_value_do_not_halt_each_others_try() {
    let Some((release, ns)) = install(json!({"haltOnFailure": true})) else {
        return;
    };
    let _reroll = release.start();
    let (config, users) = running(&ns, [deployment("a"), deployment("b")]);
    config.set("mode", "needs another key");
    for user in &users {
        user.await_record("the new snapshot", |it| it["pinned"]["number"] == 2);
        user.roll_out();
        user.await_outcome("succeeded");
    }
    for user in &users {
        ns.kubectl(&["rollout", "undo", &format!("deploy/{}", user.name)]);
        user.roll_out();
        user.await_status("waiting", "undone");
    }

    config.set("extra", "1");

    for user in &users {
        await_modes(user, &["a", "needs another key"]);
        user.roll_out();
    }
}

#[test]
fn a_deploy_that_takes_undone_content_out_again_is_its_canary() {
    let Some((release, ns)) = install(json!({"haltOnFailure": true})) else {
        return;
    };
    let _reroll = release.start();
    let (config, users) = running(&ns, [deployment("a"), deployment("b")]);
    config.set("mode", "bad");
    users[0].await_restarts(1);
    users[0].await_record("the new snapshot", |it| it["pinned"]["number"] == 2);
    ns.kubectl(&["rollout", "undo", "deploy/a"]);
    users[0].await_status("waiting", "undone");

    ns.kubectl(&["set", "image", "deploy/a", "app=app:2"]);

    users[0].await_record("the deploy", |it| it["deploy"]["outcome"] == "rolling");
    users[1].await_status("waiting", "canary");
    users[1].assert_restarts(0);
    users[0].roll_out();
    users[1].assert_restarts(1);
}

#[test]
fn history_names_the_keys_of_each_revision_and_no_value() {
    let Some((release, ns)) = install(json!({})) else {
        return;
    };
    let _reroll = release.start();
    let token = ns.create(
        secret("token")
            .data("password", "hunter1")
            .data("user", "x"),
    );
    let (_, web) = running(&ns, [deployment("web").mount(&token)]);
    token.set_as("vault", "password", "hunter2");
    web[0].await_restarts(1);
    web[0].roll_out();
    web[0].edit(|it| it.image("app:2"));
    eventually("the snapshots", || {
        snapshots(&ns, SECRET).len() == 3 && snapshots(&ns, CONFIG_MAP).len() == 3
    });

    // The source itself no longer says who made the change in revision 2.
    web[0].annotate("reroll/hold", "true");
    web[0].settle();
    token.set_as("later", "password", "hunter3");

    let mut history = ns.ask(&["history", "deploy/web", "-o", "json"], "").json();
    let change = history["items"][1]["changes"][0].as_object_mut().unwrap();
    assert_eq!(change.remove("by").unwrap()["manager"], "vault");
    let row = |it: &Value| json!([it["revision"], it["current"], it["deployed"], it["changes"]]);
    let expected = json!([
        [1, false, false, []],
        [2, false, false, [{"source": "secret/token", "keys": ["password"]}]],
        [3, true, true, []],
    ]);
    assert_eq!(
        history["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect::<Value>(),
        expected
    );
    let text = ns.ask(&["history", "deploy/web"], "").ok();
    assert!(
        text.contains("secret/token changed (key password) by vault at ")
            && !text.contains("hunter"),
        "{text}"
    );
    ns.create(deployment("plain"));
    assert!(
        ns.ask(&["history", "deploy/plain"], "")
            .stderr
            .contains("no pinned revision")
    );
}

#[test]
fn a_restart_that_holds_someones_deploy_too_is_neither_undone_nor_ever_returned_to() {
    let Some((release, ns)) = install(json!({"onFailure": "undo"})) else {
        return;
    };
    let _reroll = release.start();
    let (config, web) = running(&ns, [deployment("web")]);
    let web = &web[0];
    config.set("mode", "bad");
    await_modes(web, &["a", "bad"]);
    web.edit(|it| it.image("app:2"));
    let template = web.template();

    web.miss_deadline();

    web.await_event_saying("CannotUndo", "changed by someone else");
    web.await_outcome("failed");
    web.settle();
    assert_eq!(web.template(), template);

    config.set("mode", "worse");

    let record = web.await_outcome("rolling");
    assert_eq!(record["last"]["fallback"], Value::Null);
}

#[test]
fn an_undo_outlasts_the_failed_revision_and_ends_when_either_of_its_sources_is_corrected() {
    let Some((release, ns)) = install(json!({"onFailure": "undo"})) else {
        return;
    };
    let _reroll = release.start();
    let token = ns.create(secret("token").data("key", "a"));
    let (config, web) = running(
        &ns,
        [deployment("web").mount(&token).annotate(HOLD, "true")],
    );
    let web = &web[0];
    config.set("mode", "bad");
    token.set("key", "good");
    web.release();
    await_modes(web, &["a", "bad"]);
    web.annotate(HOLD, None);
    web.annotate("reroll/bake", "1h");
    web.crash_a_pod();
    web.await_status("waiting", "undone");
    web.roll_out();

    web.patch(json!({"spec": {"revisionHistoryLimit": 0}}));
    eventually("the failed revision to go", || {
        snapshots(&ns, CONFIG_MAP).len() == 1 && snapshots(&ns, SECRET).len() == 1
    });
    assert_eq!(web.settle()["wait"]["reason"], "undone");

    config.set("mode", "fixed");
    await_modes(web, &["a", "fixed"]);
}

#[test]
fn a_revision_whose_snapshot_was_made_again_from_the_bad_value_is_not_returned_to() {
    let Some((release, ns)) = install(json!({"onFailure": "undo"})) else {
        return;
    };
    let _reroll = release.start();
    let (config, web) = running(&ns, [deployment("web")]);
    let (web, first) = (&web[0], snapshots(&ns, CONFIG_MAP).remove(0));
    config.set("mode", "bad");
    await_modes(web, &["a", "bad"]);
    ns.object(CONFIG_MAP, name_of(&first)).delete();
    await_modes(web, &["bad", "bad"]);

    web.miss_deadline();

    web.await_event_saying("CannotUndo", "lost a snapshot");
}

#[test]
fn an_undo_that_is_refused_is_tried_again_and_the_failure_shows_meanwhile() {
    let Some((release, ns)) = install(json!({"onFailure": "undo"})) else {
        return;
    };
    let _reroll = release.start();
    let (config, web) = running(&ns, [deployment("web")]);
    let web = &web[0];
    config.set("mode", "bad");
    await_modes(web, &["a", "bad"]);
    let freeze = web.freeze_template();

    web.miss_deadline();

    web.await_status("failed", "rollout-failed");
    web.await_event_saying("ReloadFail", "the undo was refused");
    drop(freeze);
    web.await_status("waiting", "undone");
}

fn install_with_a_canary_of_copies() -> Option<(Release, Namespace)> {
    install(json!({"haltOnFailure": true, "canaryScope": "cluster", "onFailure": "undo"}))
}

/// A source, a canary that was undone from its content, and a workload that is halted.
#[track_caller]
fn halted_behind_an_undo(ns: &Namespace) -> (Object, Vec<Object>) {
    let (config, users) = running(ns, [deployment("a"), deployment("b")]);
    config.set("mode", "bad");
    await_modes(&users[0], &["a", "bad"]);
    users[0].miss_deadline();
    users[0].await_status("waiting", "undone");
    users[0].roll_out();
    users[1].await_status("waiting", "halted");
    (config, users)
}

#[test]
fn a_fix_for_undone_content_that_is_made_while_reroll_is_down_is_not_halted() {
    let Some((release, ns)) = install_with_a_canary_of_copies() else {
        return;
    };
    let mut reroll = release.start();
    let (config, users) = halted_behind_an_undo(&ns);
    reroll.kill();

    config.set("mode", "fixed");
    reroll.restart();

    await_modes(&users[0], &["a", "fixed"]);
    users[1].assert_restarts(0);
    users[1].await_status("waiting", "canary");
    users[0].roll_out();
    users[1].assert_restarts(1);
}

#[test]
fn plan_and_the_canary_of_copies_let_the_fix_for_undone_content_go() {
    let Some((release, ns)) = install_with_a_canary_of_copies() else {
        return;
    };
    let _reroll = release.start();
    let (config, users) = halted_behind_an_undo(&ns);

    let fix = config_map("shared").data("mode", "fixed").json.to_string();
    let plan = ns.ask(&["plan", "-f-", "-o", "json"], &fix).json();
    config.set("mode", "fixed");

    await_modes(&users[0], &["a", "fixed"]);
    users[1].await_status("waiting", "canary");
    assert_eq!(plan["items"][0]["holds"], json!([]), "{plan}");
    assert_eq!(plan["items"][1]["holds"][0]["reason"], "canary", "{plan}");
    users[0].roll_out();
    users[1].assert_restarts(1);
}

#[test]
fn a_rollout_that_timed_out_only_on_a_lagging_watch_bakes_and_is_not_undone() {
    let Some((release, ns)) = install(json!({"onFailure": "undo", "rolloutTimeout": "10s"})) else {
        return;
    };
    let reroll = release.launch().proxied().start();
    let (config, users) = running(&ns, [deployment("web")]);
    let web = &users[0];
    config.set("mode", "b");
    web.assert_restarts(1);
    let (lag, template) = (reroll.proxy().lag("deployments"), web.template());
    web.annotate("reroll/bake", "1h");
    web.roll_out();
    web.await_event("RolloutFailed");

    drop(lag);

    web.await_record("the bake or an undo", |it| {
        it["last"]["baking"].is_string() || it["last"]["outcome"] == "reverted"
    });
    web.annotate("reroll/bake", "1s");
    web.await_outcome("succeeded");
    assert_eq!(web.template(), template);
    assert!(web.events_of("RestartUndone").is_empty());
}
