//! The Secrets Store CSI driver keeps one status object per pod, and rotation raises its versions.

use super::namespace;
use crate::harness::*;

const API: &str = "secrets-store.csi.x-k8s.io/v1";
const CLASS: Kind = Kind::new(API, "SecretProviderClass", "secretproviderclasses");
const POD_STATUS: Kind = Kind::new(
    API,
    "SecretProviderClassPodStatus",
    "secretproviderclasspodstatuses",
);
const FLAG: &str = "--enable-csi-integration=true";

fn mounting(name: &str, class: &Object) -> Manifest {
    let attributes = json!({"secretProviderClass": class.name});
    let csi = json!({"driver": "secrets-store.csi.k8s.io", "volumeAttributes": attributes});
    deployment(name)
        .replicas(0)
        .volume(json!({"csi": csi}), json!({}))
}

fn versions(version: &str) -> Value {
    json!({"status": {"objects": [{"id": "secret/db", "version": version}]}})
}

fn mount_in(pod: &str, class: &Object, version: &str) -> Object {
    let status = json!({"podName": pod, "secretProviderClassName": class.name, "mounted": true});
    let name = format!("{pod}-{}-{}", class.ns.name(), class.name);
    let object = manifest(POD_STATUS, &name).with(json!({"status": status}));
    class.ns.create(object.with(versions(version)))
}

/// A class `vault`, mounted at version `v1` by two pods of the Deployment `web`.
struct Scene {
    class: Object,
    pods: [Object; 2],
    web: Object,
    reroll: Controller,
}

impl Scene {
    fn new() -> Self {
        let ns = namespace();
        let class = ns.create(manifest(CLASS, "vault").spec(json!({"provider": "vault"})));
        let pods = ["web-a", "web-b"].map(|pod| mount_in(pod, &class, "v1"));
        let web = ns.create(mounting("web", &class).auto());
        let reroll = ns.reroll().arg(FLAG).start();
        await_class(&web, &class);
        Self {
            class,
            pods,
            web,
            reroll,
        }
    }

    /// Returns once the controller has seen all edits of classes and their statuses so far.
    fn barrier(&self, name: &str) {
        let class = self.class.ns.create(manifest(CLASS, name));
        let pod = mount_in(name, &class, "v1");
        let sentinel = class.ns.create(mounting(name, &class).auto());
        await_class(&sentinel, &class);
        pod.patch(versions("v2"));
        sentinel.await_restarts(1);
    }
}

fn await_class(workload: &Object, class: &Object) {
    let source = class.to_string();
    workload.await_record(&source, |record| !record["sources"][&source].is_null());
}

#[test]
fn a_rotation_restarts_the_users_of_that_class_once() {
    let scene = Scene::new();
    let ns = &scene.web.ns;
    let list = "secretproviderclass.reloader.stakater.com/reload";
    let by_name = ns.create(deployment("by-name").annotate(list, "vault"));
    let bystander = ns.create(deployment("bystander").auto());
    await_class(&by_name, &scene.class);

    scene.pods[0].patch(versions("v2"));
    scene.web.await_restarts(1);
    scene.pods[1].patch(versions("v2"));
    mount_in("web-c", &scene.class, "v2");
    scene.pods.iter().for_each(Object::delete);

    scene.barrier("sentinel");
    scene.web.assert_restarts(1);
    by_name.assert_restarts(1);
    bystander.assert_restarts(0);
    scene.web.await_event_saying("Reloaded", "vault");
}

#[test]
fn pods_that_come_and_go_restart_nothing() {
    let scene = Scene::new();

    scene.pods.iter().for_each(Object::delete);
    scene.barrier("while-there-are-none");
    mount_in("web-c", &scene.class, "v1");

    scene.barrier("after");
    scene.web.assert_restarts(0);
}

#[test]
fn a_rotation_during_downtime_is_caught_up_on() {
    let mut scene = Scene::new();
    scene.reroll.restart();
    scene.web.assert_restarts(0);

    scene.reroll.kill();
    scene.pods.iter().for_each(|pod| pod.patch(versions("v2")));
    scene.reroll.restart();

    scene.web.assert_restarts(1);
}

#[test]
fn a_controller_that_starts_halfway_through_a_rotation_does_not_repeat_it() {
    for first in 0..2 {
        let mut scene = Scene::new();
        scene.pods[first].patch(versions("v2"));
        scene.web.assert_restarts(1);

        scene.reroll.restart();
        scene.web.assert_restarts(1);
        scene.pods[1 - first].patch(versions("v2"));

        scene.barrier("sentinel");
        scene.web.assert_restarts(1);
    }
}

#[test]
fn the_ignore_annotation_is_read_from_the_class() {
    let scene = Scene::new();
    scene.class.annotate("reloader.stakater.com/ignore", "true");
    scene.barrier("before");

    scene.pods.iter().for_each(|pod| pod.patch(versions("v2")));

    scene.barrier("after");
    scene.web.assert_restarts(0);
}
