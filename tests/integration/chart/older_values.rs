//! Values in the shapes of Reloader's charts 0.x and 1.x.

use super::release::Release;
use super::rendering::{assert_refused, render};
use super::{IMAGE, items, text, with_values};
use crate::harness::*;

const OLD_IMAGE: &str = "reloader: {deployment: {image: {
    name: mirror.example/restarter, base: old/restarter, tag: v1.0.1, digest: 'sha256:12ab', pullPolicy: Always}}}";
const OLD_VOLUMES: &str = "reloader: {
    volumes: [{name: extra, emptyDir: {}}], volumeMounts: [{name: extra, mountPath: /extra}]}";

/// What Helm prints after an install.
#[track_caller]
fn notes(values: &str) -> String {
    let mut helm = Cluster::shared().helm();
    helm.args(["install", "prod", "--dry-run=client", "--output=json"]);
    text(&with_values(&mut helm, values).json()["info"]["notes"]).to_owned()
}

#[test]
fn an_old_file_installs_and_the_controller_works() {
    let home = Namespace::new();
    let release = Release::install(
        &home,
        "
        reloader:
          watchGlobally: false
          legacy: {rbac: true}
          volumes: []
          volumeMounts: []
          deployment:
            image: {name: stakater/reloader, tag: v0.0.1, pullPolicy: Always}
            labels: {version: v0.0.1}
            securityContext: false
            nodeSelector: null
            livenessProbe: {}
            env: {open: null}
        ",
    );
    assert!(text(&release.objects.container()["image"]).starts_with(IMAGE));
    let (config, web) = config_and_user(&home);
    let _reroll = release.start();
    web.await_adoption();
    config.set("mode", "changed");
    web.await_restarts(1);
}

#[test]
fn the_old_image_and_volumes_change_no_object() {
    let plain = render("{}").0;
    assert_eq!(render(OLD_IMAGE).0, plain);
    assert_eq!(render(OLD_VOLUMES).0, plain);
}

#[test]
fn the_old_image_never_stands_in_for_a_missing_one() {
    let registry = "global: {imageRegistry: mirror.example}";
    assert_refused(&[
        (&format!("image: {{}}\n{OLD_IMAGE}"), "set image.repository"),
        (
            &format!("image: {{}}\n{OLD_IMAGE}"),
            "reloader.deployment.image is not read",
        ),
        (
            &format!("image: {{}}\n{registry}\n{OLD_IMAGE}"),
            "set image.name",
        ),
    ]);
}

#[test]
fn the_notes_name_what_has_no_effect() {
    assert!(notes(OLD_IMAGE).contains(&format!(
        "reloader.deployment.image has no effect: the pod runs {IMAGE}:"
    )));
    let volumes = notes(OLD_VOLUMES);
    assert!(volumes.contains("reloader.volumes has no effect"));
    assert!(volumes.contains("reloader.volumeMounts has no effect"));
    assert!(!notes("reloader: {volumes: [], volumeMounts: []}").contains("no effect"));
}

#[test]
fn the_notes_doubt_an_image_that_is_named_like_reloaders() {
    let doubted = |repository: &str| {
        let values = json!({"image": {"repository": repository}});
        notes(&values.to_string()).contains("named like Reloader's")
    };
    assert!(doubted("mirror.example:5000/tools/reloader"));
    assert!(doubted("stakater-reloader"));
    assert!(!doubted("mirror.example/reloader/reroll"));
}

#[test]
fn false_leaves_a_security_context_to_the_cluster() {
    let objects = render("reloader: {deployment: {securityContext: false}}");
    assert_eq!(objects.pod()["spec"].get("securityContext"), None);
    let dropped = &objects.container()["securityContext"]["capabilities"]["drop"];
    assert_eq!(items(dropped), ["ALL"]);

    let objects = render(
        "reloader: {readOnlyRootFileSystem: true, deployment: {containerSecurityContext: false}}",
    );
    assert_eq!(
        objects.container()["securityContext"],
        json!({"readOnlyRootFilesystem": true})
    );
}

#[test]
fn a_mistake_in_an_old_value_is_named() {
    assert_refused(&[
        ("reloader: {deployment: {image: {tga: v1}}}", "tga"),
        (
            "reloader: {deployment: {securityContext: true}}",
            "securityContext",
        ),
        ("reloader: {volumes: extra}", "volumes"),
    ]);
}
