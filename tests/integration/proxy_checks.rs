//! The proxy itself: a fault that does nothing would let every test under it pass.

use crate::harness::*;
use crate::proxy::{Fault, Match, Proxy};

#[test]
fn a_refused_write_is_not_applied_and_one_whose_reply_is_lost_is() {
    let ns = Namespace::new();
    let config = ns.create(config_map("app").data("mode", "a"));
    let proxy = Proxy::before(ns.cluster());
    let admin = std::fs::read_to_string(ns.cluster().kubeconfig()).unwrap();
    let mut kubeconfig: Value = serde_saphyr::from_str(&admin).unwrap();
    kubeconfig["clusters"][0]["cluster"] = proxy.connection();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let client = Client::new(file.path());
    let write = |mode: &str| client.patch(&config.path(), &json!({"data": {"mode": mode}}));

    for (mode, fault, status, stored) in [
        ("b", Fault::Refuse(429), 429, "a"),
        ("c", Fault::Drop, 0, "a"),
        ("d", Fault::LoseReply, 0, "d"),
        ("e", Fault::ReplaceReply(504), 504, "e"),
        ("f", Fault::None, 200, "f"),
    ] {
        let _elsewhere = proxy.inject(Match::any().on("secrets"), Fault::Refuse(500));
        let injected = proxy.inject(Match::writes().on("configmaps").named("app"), fault);
        assert_eq!(write(mode).status, status, "{fault:?}");
        assert_eq!(config.get()["data"]["mode"], stored, "{fault:?}");
        assert_eq!(injected.strikes(), 1, "{fault:?}");
    }

    let held = proxy.inject(Match::writes(), Fault::HoldRequest);
    std::thread::scope(|scope| {
        let late = scope.spawn(|| write("g"));
        held.await_strike();
        proxy.cut();
        assert_eq!(late.join().unwrap().status, 0);
    });
    assert_eq!(config.get()["data"]["mode"], "f");
    drop(held);
    config.await_that("the late write", |config| config["data"]["mode"] == "g");
}
