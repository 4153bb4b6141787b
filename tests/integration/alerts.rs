//! Alerts, sent to a receiver of the test's own.

use crate::authors::time_of;
use crate::harness::*;

const SENT: &str = "reroll_notifications_total";
const RESTART: &str = "reloaded";

/// Configured as Reloader's chart does it, by variables.
fn alerting(ns: &Namespace, receiver: &Receiver) -> Launch {
    let launch = ns.reroll().env("ALERT_ON_RELOAD", "true");
    launch.env("ALERT_WEBHOOK_URL", receiver.url().as_str())
}

/// A Secret and its one user, whose rollouts stay in flight and so send no second alert.
fn scene(receiver: &Receiver, more: impl FnOnce(Launch) -> Launch) -> (Object, Object, Controller) {
    let ns = Namespace::new();
    let password = ns.create(secret("db").data("password", "a"));
    let web = ns.create(deployment("web").auto().env_from(&password));
    let reroll = more(alerting(&ns, receiver)).start();
    web.await_adoption();
    (password, web, reroll)
}

#[test]
fn each_sink_gets_the_body_that_it_expects() {
    for (sink, text_at) in [
        ("Slack", "/attachments/0/text"),
        ("teams", "/text"),
        ("gchat", "/text"),
    ] {
        let receiver = Receiver::new();
        let (password, web, _reroll) = scene(&receiver, |it| {
            it.env("ALERT_SINK", sink)
                .env("ALERT_ADDITIONAL_INFO", "prod \"eu\"")
        });

        password.set_as("vault", "password", "b");

        let post = receiver.await_post(1, "");
        assert_eq!(post.target, format!("/hooks/{URL_TOKEN}"));
        let (ns, at) = (web.ns.name(), time_of(&password, "vault"));
        let expected = format!(
            "prod \"eu\" : *db* (*SECRET*) in namespace *{ns}* changed, \
             so reroll reloaded *web* (*Deployment*) in namespace *{ns}*. \
             Cause: secret/db changed (key password) by vault at {at}"
        );
        assert_eq!(
            post.json().pointer(text_at),
            Some(&json!(expected)),
            "{sink}"
        );
    }
}

#[test]
fn a_restart_and_then_its_outcome_are_reported_once_each() {
    let receiver = Receiver::new();
    let (password, web, mut reroll) = scene(&receiver, |it| it.arg("--alert-structured"));

    password.set("password", "b");
    web.await_restarts(1);
    web.roll_out();

    receiver.await_post(2, "");
    reroll.terminate();
    let posts = receiver.posts_with("");
    let events: Vec<_> = posts.iter().map(|it| it.json()["event"].take()).collect();
    assert_eq!(events, ["reload", "rollout-succeeded"]);
    let restart = posts[0].json();
    assert_eq!(
        [&restart["resourceKind"], &restart["resourceName"]],
        ["Secret", "db"]
    );
    assert_eq!(restart["workloadNamespace"], web.ns.name());
}

#[test]
fn a_failed_rollout_and_a_stale_workload_are_reported() {
    let receiver = Receiver::new();
    let (password, web, _reroll) = scene(&receiver, |it| it.arg("--rollout-timeout=1s"));
    let manual = deployment("manual")
        .auto()
        .annotate("reroll/strategy", "notify");
    web.ns.create(manual.env_from(&password)).await_adoption();

    password.set("password", "b");

    let failure = receiver.await_post(1, "failed");
    assert!(
        failure.text.starts_with("The rollout of web (Deployment)"),
        "{failure:?}"
    );
    assert!(failure.content_type.starts_with("text/plain"));
    assert!(
        receiver
            .await_post(1, "needs a restart")
            .text
            .starts_with("manual")
    );
}

#[test]
fn a_url_alone_sends_nothing() {
    let receiver = Receiver::new();
    let (password, web, mut reroll) = scene(&receiver, |it| it.env("ALERT_ON_RELOAD", None));

    password.set("password", "b");

    web.await_event("Reloaded");
    assert_eq!(reroll.terminate(), Some(0));
    assert!(receiver.posts_with("").is_empty());
}

#[test]
fn a_dead_receiver_delays_no_restart_and_gets_the_alert_once_it_is_back() {
    let mut receiver = Receiver::dead();
    let (password, web, reroll) = scene(&receiver, |it| it);

    password.set("password", "b");

    web.await_restarts(1);
    reroll.await_log(&["cannot notify", "cannot reach the receiver"]);
    receiver.revive();
    reroll.await_metric(SENT, &[r#"result="success""#], 1.0);
    assert_eq!(receiver.posts_with(RESTART).len(), 1);
}

#[test]
fn a_receiver_that_never_answers_delays_no_restart_and_is_timed_out() {
    let receiver = Receiver::new();
    receiver.answer(Answer::Stall);
    let (password, web, mut reroll) = scene(&receiver, |it| it);
    password.set("password", "b");
    receiver.await_post(1, RESTART);

    password.set("password", "c");

    web.assert_restarts(2);
    assert_eq!(
        reroll.metric(SENT, &[]),
        0.0,
        "the first alert is still on its way"
    );
    reroll.await_log(&["cannot notify", "did not answer in time"]);
    receiver.await_post(2, RESTART);
    assert_eq!(reroll.terminate(), Some(0));
}

#[test]
fn a_busy_receiver_is_tried_again_and_a_refusing_one_is_not() {
    let receiver = Receiver::new();
    receiver.answer(Answer::Status(429));
    let (password, _web, reroll) = scene(&receiver, |it| it);
    password.set("password", "b");
    receiver.await_post(1, RESTART);
    receiver.answer(Answer::Status(204));
    reroll.await_metric(SENT, &[r#"result="success""#], 1.0);
    let so_far = receiver.posts_with(RESTART).len();

    receiver.answer(Answer::Status(403));
    password.set("password", "c");

    reroll.await_metric(SENT, &[r#"result="error""#], 1.0);
    reroll.await_log(&["giving up", "403"]);
    assert_eq!(receiver.posts_with(RESTART).len(), so_far + 1);
}

#[test]
fn a_redirect_is_not_followed() {
    let [receiver, elsewhere] = [(); 2].map(|()| Receiver::new());
    receiver.answer(Answer::RedirectTo(elsewhere.url()));
    let (password, _web, reroll) = scene(&receiver, |it| it);

    password.set("password", "b");

    reroll.await_metric(SENT, &[r#"result="error""#], 1.0);
    assert!(elsewhere.posts_with("").is_empty());
}

#[test]
fn alerts_go_through_the_proxy() {
    let [receiver, proxy] = [(); 2].map(|()| Receiver::new());
    let address = format!("http://{}", proxy.address());
    let (password, _web, _reroll) = scene(&receiver, |it| {
        it.env("ALERT_WEBHOOK_PROXY", address.as_str())
    });

    password.set("password", "b");

    assert_eq!(proxy.await_post(1, RESTART).target, receiver.url());
    assert!(receiver.posts_with("").is_empty());
}

#[test]
fn neither_the_url_nor_the_secret_shows_anywhere() {
    const VALUE: &str = "correct-horse-battery";
    let mut receiver = Receiver::dead();
    receiver.answer(Answer::Status(404));
    let url = receiver
        .url()
        .replace("//", &format!("//user:{URL_TOKEN}@"));
    let (password, web, reroll) = scene(&receiver, |it| {
        let it = it.env("ALERT_WEBHOOK_URL", url.as_str());
        it.env("RUST_LOG", "trace").arg("--log-level=trace")
    });

    password.set("password", VALUE);
    reroll.await_log(&["cannot reach the receiver"]);
    receiver.revive();
    reroll.await_log(&["giving up", "404"]);

    web.await_event("Reloaded");
    let stored = password.get()["data"]["password"]
        .as_str()
        .unwrap()
        .to_owned();
    for shown in [
        reroll.log(),
        reroll.http("/metrics").1,
        json!([reroll.home().list(CONFIG_MAP), web.ns.list(EVENT)]).to_string(),
        receiver.await_post(1, RESTART).text,
    ] {
        for hidden in [URL_TOKEN, &receiver.address(), VALUE, &stored] {
            assert!(!shown.contains(hidden), "{hidden} is in {shown}");
        }
    }
}
