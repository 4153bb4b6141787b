use crate::harness::*;

#[test]
fn a_halted_workload_shows_the_pods_and_files_that_have_the_change_all_the_same() {
    let ns = Namespace::new();
    let config = ns.create(config_map("shared").data("mode", "a"));
    let by_path = (
        json!({"configMap": {"name": "shared"}}),
        json!({"subPath": "mode"}),
    );
    let users = [
        deployment("a-canary").env_from(&config),
        deployment("mounts").mount(&config),
        deployment("sub-path").volume(by_path.0, by_path.1),
    ];
    let users = users.map(|it| ns.create(it.auto()));
    users.iter().for_each(Object::roll_out_long_ago);
    let reroll = ns.reroll().arg("--halt-on-failure").adopting(&users);
    let [canary, mounts, sub_path] = &users;
    config.set("mode", "bad");
    canary.await_restarts(1);
    mounts.await_waiting("canary");

    mounts.patch(json!({"spec": {"replicas": 3}}));
    mounts.roll_out();

    let shown = |it: &Object| {
        let status = it.await_status("waiting", "canary");
        json!([status["podsOnNewContent"], status["mountedLive"]])
    };
    assert_eq!(shown(mounts), json!([2, ["configmap/shared"]]));
    assert_eq!(shown(sub_path), json!([0, []]));
    for command in [
        &["status"][..],
        &["explain", "deploy/mounts"],
        &["explain", "cm/shared"],
    ] {
        let text = ns.ask(command, "").ok();
        let words: Vec<_> = text.split_whitespace().collect();
        assert!(words.join(" ").contains("2 pods have started"), "{text}");
    }
    reroll.await_metric("reroll_pods_on_new_content", &[], 2.0);
    canary.roll_out();
    reroll.await_metric("reroll_pods_on_new_content", &[], 0.0);
}
