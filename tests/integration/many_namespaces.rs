//! `--namespaces` with more watches than the process has file descriptors.

use crate::harness::*;
use crate::tunnel::Tunnel;

/// Sixty names make 420 watches.
const NAMES: usize = 60;
const DESCRIPTORS: u32 = 128;

/// Watches `used`, and other namespaces up to `NAMES`. Those need not exist.
fn watching_many(used: &[&Namespace]) -> Launch {
    let unused = (used.len()..NAMES).map(|number| format!("{}-{number}", used[0].name()));
    let names = used.iter().map(|ns| ns.name().to_owned()).chain(unused);
    let names = names.collect::<Vec<_>>().join(",");
    let launch = used[0].reroll().cluster_wide().descriptors(DESCRIPTORS);
    launch.arg(format!("--namespaces={names}"))
}

#[test]
fn watches_share_connections_also_after_a_restart_of_the_api_server() {
    let cluster = Cluster::bare();
    let namespaces = ["a", "z"].map(|name| Namespace::named(&cluster, name));
    let apps = namespaces.each_ref().map(config_and_user);
    let reroll = watching_many(&namespaces.each_ref()).adopting([&apps[0].1, &apps[1].1]);
    let discoveries = reroll.requests().into_iter();
    assert!(discoveries.filter(|it| it.resource.is_empty()).count() < NAMES / 2);

    cluster.restart_apiserver();
    for (config, web) in &apps {
        config.set("mode", "b");
        web.await_record("the restart", |record| record["last"].is_object());
    }

    reroll.await_ready();
    assert!(!reroll.log().contains("descriptors"), "{}", reroll.log());
    assert!(!reroll.log().contains("restored"), "{}", reroll.log());
}

#[test]
fn they_share_connections_through_a_tunnel() {
    let ns = Namespace::new();
    let (config, web) = config_and_user(&ns);
    let tunnel = Tunnel::to(ns.cluster());
    let launch = watching_many(&[&ns]).through(tunnel.connection("http"));
    let _reroll = launch.adopting([&web]);

    config.set("mode", "b");

    web.assert_restarts(1);
}

#[test]
fn a_server_without_http2_uses_up_the_descriptors_and_the_log_says_why() {
    let ns = Namespace::new();
    let reroll = watching_many(&[&ns]).proxied().spawn();

    reroll.await_log(&["file descriptors", "HTTP/2", "--namespaces"]);
}

#[test]
fn a_command_follows_workloads_in_more_namespaces_than_it_has_descriptors() {
    let cluster = Cluster::private();
    let namespaces: Vec<_> = (0..140).map(|_| Namespace::on(&cluster)).collect();
    for ns in &namespaces {
        let web = deployment("web").auto().replicas(0).label("tier", "web");
        let collection = DEPLOYMENT.collection(ns.name());
        ns.api().post(&collection, &web.json).ok();
    }
    let _reroll = namespaces[0].reroll().cluster_wide().start();

    for verb in ["wait", "status"] {
        let mut command = namespaces[0].cli_command();
        command.args([verb, "deploy", "-A", "-l", "tier=web", "-o", "json"]);
        let output = with_descriptors(128, &command).run();
        assert!(!output.stderr.contains("descriptors"), "{}", output.stderr);
        assert_eq!(output.json()["items"].as_array().unwrap().len(), 140);
    }
}
