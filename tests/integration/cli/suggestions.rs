//! A command that is suggested works when it is pasted, whatever the shell's own cluster and namespace.

use super::*;

/// Runs a command that must suggest another in backticks or after `fix: `, and then that one.
#[track_caller]
fn follow(ns: &Namespace, args: &str) -> String {
    let kubeconfig = ns.cluster().kubeconfig();
    let line = format!(
        "reroll {args} -n {} --kubeconfig {}",
        ns.name(),
        kubeconfig.display()
    );
    let output = shell(ns.cluster(), &line).run();
    let said = output.stdout + &output.stderr;
    let fix = said
        .split_once("fix: ")
        .and_then(|(_, rest)| rest.lines().next());
    let suggested = fix.or(said.split('`').nth(1));
    shell(ns.cluster(), suggested.unwrap_or_else(|| panic!("{said}")))
        .run()
        .ok()
}

#[test]
fn each_pointer_to_explain_can_be_pasted() {
    let ns = Namespace::new();
    ns.create(config_map("unused"));
    ns.create(deployment("plain"));
    let _reroll = start(ns.reroll());

    for (args, answer) in [
        ("status deploy/plain", "deployment/plain"),
        ("status cm/unused", "configmap/unused"),
        ("status cm", "configmap/unused"),
        ("wait deploy/plain", "deployment/plain"),
        ("release deploy/plain", "deployment/plain"),
        ("wait cm/unused", "configmap/unused"),
    ] {
        assert_says(&follow(&ns, args), &[answer]);
    }
}

#[test]
fn each_fix_can_be_pasted_and_works() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app"));
    let [plain, misspelt] = [
        deployment("plain"),
        deployment("misspelt").annotate("reloader.stakater.com/atuo", "true"),
    ]
    .map(|it| ns.create(it.env_from(&config)));
    let selector = format!("--namespace-selector=scene={}", ns.name());
    let reroll = start(ns.reroll().cluster_wide().arg(selector));
    let explain = |what| {
        format!(
            "explain {what} --controller-namespace {}",
            reroll.home().name()
        )
    };

    assert_says(&follow(&ns, &explain("cm/app")), &["labeled"]);
    follow(&ns, &explain("deploy/plain"));
    plain.await_adoption();
    follow(&ns, &explain("deploy/misspelt"));
    misspelt.await_adoption();
}

#[test]
fn the_release_that_status_suggests_can_be_pasted() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(HOLD, "true"));
    let _reroll = start(ns.reroll());
    web.await_adoption();
    config.set("mode", "b");
    web.await_waiting("hold");

    let status = ns.cli(&["status"]).ok();
    let mut pasted = shell(ns.cluster(), status.split('`').nth(1).unwrap());
    pasted
        .env("KUBECONFIG", ns.cluster().kubeconfig())
        .run()
        .ok();

    web.assert_restarts(1);
}
