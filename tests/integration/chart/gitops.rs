//! The settings in docs/gitops.md cover what the chart's controller writes to a Deployment.

use super::release::Release;
use crate::harness::*;

const PAGE: &str = include_str!("../../../docs/gitops.md");

/// The first code block under a heading.
#[track_caller]
fn example(heading: &str) -> &'static str {
    let section = PAGE.split("\n## ").find(|it| it.starts_with(heading));
    let block = section.and_then(|it| it.split("```").nth(1));
    block.unwrap_or_else(|| panic!("no example for {heading}"))
}

#[test]
fn the_examples_ignore_every_annotation_that_a_restart_adds() {
    let home = Namespace::new();
    let release = Release::install(&home, "reloader: {watchGlobally: false}");
    let (config, web) = config_and_user(&home);
    let before = web.get();
    let _reroll = release.start();
    web.await_adoption();
    config.set("mode", "b");
    web.await_outcome("succeeded");
    let after = web.get();

    for (pointer, terraform, pulumi) in [
        ("/metadata", "metadata[0]", "metadata"),
        (
            "/spec/template/metadata",
            "spec[0].template[0].metadata[0]",
            "spec.template.metadata",
        ),
    ] {
        let [old, new] = [&before, &after].map(|it| &it.pointer(pointer).unwrap()["annotations"]);
        let keys = new.as_object().unwrap().keys();
        let added: Vec<_> = keys
            .filter(|key| old.get(key).is_none() && !key.contains("kubernetes.io/"))
            .collect();
        assert!(!added.is_empty(), "{pointer}");
        for key in added {
            for (tool, entry) in [
                ("Terraform", format!(" {terraform}.annotations[\"{key}\"],")),
                ("Pulumi", format!("'{pulumi}.annotations[\"{key}\"]',")),
            ] {
                assert!(example(tool).contains(&entry), "{tool} lacks {entry}");
            }
        }
    }
}
