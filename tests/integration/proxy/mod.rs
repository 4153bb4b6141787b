//! A proxy on loopback between a controller and the test API server, which breaks on demand.
//!
//! ```ignore
//! let proxy = Proxy::before(ns.cluster());
//! let _reroll = ns.reroll().through(proxy.connection()).start();
//! let lost = proxy.inject(Match::writes().on("deployments").once(), Fault::LoseReply);
//! config.set("mode", "b");
//! lost.await_strike();
//! ```
//!
//! Every reply comes from the real server, except the refusals that a test asks for.

mod relay;
mod rules;

use std::net::SocketAddr;
use std::sync::Arc;

use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::harness::{Cluster, runtime};
use relay::{Break, Relay};
pub use rules::{Fault, Injection, Match, Verb};

pub struct Proxy {
    relay: Arc<Relay>,
    address: SocketAddr,
    _listening: JoinSet<()>,
}

impl Proxy {
    /// Adds no credentials: a client has the rights of the token that it sends.
    pub fn before(cluster: &Cluster) -> Self {
        let file = Kubeconfig::read_from(cluster.kubeconfig()).expect("a kubeconfig");
        let options = KubeConfigOptions::default();
        let config = runtime().block_on(kube::Config::from_custom_kubeconfig(file, &options));
        let mut config = config.expect("a usable kubeconfig");
        config.auth_info = AuthInfo::default();
        Self::to(config)
    }

    /// Relays as the user of `upstream`, for clients that send no token over plain HTTP.
    pub fn to(mut upstream: kube::Config) -> Self {
        upstream.default_retry = false;
        upstream.proxy_url = None;
        let _in_runtime = runtime().enter();
        let socket = tokio::net::TcpSocket::new_v4().expect("a socket");
        socket.bind(([127, 0, 0, 1], 0).into()).expect("a port");
        let address = socket.local_addr().expect("a bound port");
        let listener = socket.listen(1024).expect("a listener");

        let client = kube::Client::try_from(upstream).expect("a client");
        let relay = Arc::new(Relay::new(client));
        let mut listening = JoinSet::new();
        listening.spawn(Arc::clone(&relay).listen(listener));
        Self {
            relay,
            address,
            _listening: listening,
        }
    }

    /// The `cluster` entry of a kubeconfig that leads through the proxy.
    pub fn connection(&self) -> Value {
        json!({"server": format!("http://{}", self.address)})
    }

    /// From now on, replies are dated as by a server whose clock is ahead of the client's.
    pub fn set_clock_ahead(&self, by: std::time::Duration) {
        self.relay.clock_ahead.set(by).expect("a right clock");
    }

    /// Applies `fault` to matching requests until the result is dropped.
    pub fn inject(&self, requests: Match, fault: Fault) -> Injection {
        self.relay.rules.add(requests, fault)
    }

    /// Holds back the events of the watches on `resource`, open or future. Dropping the result
    /// delivers them, in order.
    pub fn lag(&self, resource: &str) -> Injection {
        self.inject(Match::verb(Verb::Watch).on(resource), Fault::Lag)
    }

    /// Ends the open watches on `resource` with the 410 event that forces a new list. Events that
    /// are being held back are never delivered.
    pub fn expire(&self, resource: &str) {
        self.relay.announce(Break::Expire(resource.to_owned()));
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        self.relay.announce(Break::Cut);
    }

    /// Leaves every open connection open, and never passes another byte over it. New ones work.
    pub fn silence(&self) {
        self.relay.announce(Break::Silence);
    }
}
