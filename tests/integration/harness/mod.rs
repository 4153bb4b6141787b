//! Runs reroll as a child process against real etcd, kube-apiserver and kube-controller-manager.
//!
//! Tests are plain blocking functions. Every call panics, naming the test's line, when it fails.
//!
//! ```ignore
//! let ns = Namespace::new();
//! let config = ns.create(config_map("app").data("mode", "a"));
//! let web = ns.create(deployment("web").auto().env_from(&config));
//! let other = ns.create(deployment("other").auto());
//! let _reroll = ns.reroll().adopting([&web, &other]);
//!
//! config.set("mode", "b");
//!
//! web.assert_restarts(1);
//! other.assert_restarts(0);
//! ```
//!
//! Kubernetes' own controllers write the status of the built-in workloads. There is no node, so
//! a rollout stays in flight until the test plays the kubelet with [`Object::roll_out`].

mod admission;
mod audit;
mod client;
mod cluster;
mod controller;
mod fixtures;
mod history;
mod kind;
mod kubelet;
mod launch;
mod mutator;
mod namespace;
mod neighbour;
mod object;
mod program;
mod receiver;
mod rights;
mod status;
mod wait;
mod workload;

pub use {
    audit::Request,
    client::{Client, runtime},
    cluster::Cluster,
    controller::Controller,
    fixtures::*,
    kind::*,
    launch::Launch,
    mutator::MUTATE,
    namespace::{Namespace, config_and_user},
    neighbour::Neighbour,
    object::{Object, is_being_deleted},
    program::{Output, Run, reroll_command, with_descriptors},
    receiver::{Answer, Receiver, URL_TOKEN},
    serde_json::{Value, json},
    status::await_all_waiting,
    wait::{await_clock, eventually, eventually_some},
    workload::{MARKER, RECORD, RESTARTED_AT, record_in, restarted},
};
