//! The recipes of `docs/pipelines.md`, run from that page with real Helm and kubectl.

use std::path::Path;

use super::*;

const PAGE: &str = include_str!("../../../docs/pipelines.md");

/// The first script below a heading, started in `folder` with `ns` for the namespace `shop`.
fn recipe(heading: &str, ns: &Namespace, folder: &Path) -> Running {
    let section = PAGE.split_once(&format!("## {heading}\n")).unwrap().1;
    let script = section
        .split_once("```sh\n")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    let script = script.replace("-n shop", &format!("-n {}", ns.name()));
    let mut shell = shell(ns.cluster(), &format!("set -e\n{script}"));
    Running::spawn(
        shell
            .env("KUBECONFIG", ns.cluster().kubeconfig())
            .current_dir(folder),
    )
}

fn app(mode: &str) -> [Manifest; 2] {
    let config = config_map("app").data("mode", mode);
    [config.clone(), deployment("web").auto().env_from(&config)]
}

struct Shop {
    ns: Namespace,
    folder: tempfile::TempDir,
    web: Object,
    _reroll: Controller,
}

impl Shop {
    /// Deploys it for the first time by a recipe. `commit` writes its files for one value of the config.
    fn deployed(heading: &str, commit: fn(&Path, &str)) -> Self {
        let (ns, folder) = (Namespace::new(), tempfile::tempdir().unwrap());
        let reroll = start(ns.reroll());
        commit(folder.path(), "a");
        let mut pipeline = recipe(heading, &ns, folder.path());
        pipeline.await_line(&["deployment/web rolling"]);
        let web = ns.object(DEPLOYMENT, "web").track();
        web.roll_out();
        pipeline.finish().ok();
        Self {
            ns,
            folder,
            web,
            _reroll: reroll,
        }
    }

    /// Runs a recipe that must restart `web`, whose rollout then goes as `outcome` makes it.
    #[track_caller]
    fn run(&self, heading: &str, outcome: fn(&Object)) -> Output {
        let mut pipeline = recipe(heading, &self.ns, self.folder.path());
        pipeline.await_line(&["deployment/web rolling", "key mode"]);
        outcome(&self.web);
        pipeline.finish()
    }
}

#[test]
fn a_bad_config_fails_a_helm_pipeline_and_the_rollback_passes() {
    let commit = |folder: &Path, mode: &str| {
        std::fs::create_dir_all(folder.join("chart/templates")).unwrap();
        std::fs::write(
            folder.join("chart/Chart.yaml"),
            "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
        )
        .unwrap();
        std::fs::write(
            folder.join("chart/templates/all.yaml"),
            documents(&app(mode)),
        )
        .unwrap();
    };
    let shop = Shop::deployed("Helm", commit);
    commit(shop.folder.path(), "b");
    shop.run("Helm", Object::roll_out).ok();

    commit(shop.folder.path(), "bad");
    assert_fails(
        shop.run("Helm", Object::miss_deadline),
        1,
        &["deployment/web failed"],
    );

    shop.run("Rolling back with Helm", Object::roll_out).ok();
    assert_eq!(shop.ns.object(CONFIG_MAP, "app").get()["data"]["mode"], "b");
    let mut status = shop.ns.cluster().helm();
    let status = status
        .args(["status", "shop", "-o", "json", "-n", shop.ns.name()])
        .run()
        .json();
    assert_eq!(status["info"]["status"], "deployed");
    shop.web.assert_restarts(3);
}

#[test]
fn a_bad_config_fails_a_kustomize_pipeline_and_its_fix_passes() {
    let commit = |folder: &Path, mode: &str| {
        let kustomization = json!({
            "resources": ["web.yaml"],
            "configMapGenerator": [{"name": "app", "literals": [format!("mode={mode}")]}],
            "generatorOptions": {"disableNameSuffixHash": true},
        });
        std::fs::create_dir_all(folder.join("overlay")).unwrap();
        std::fs::write(
            folder.join("overlay/kustomization.yaml"),
            kustomization.to_string(),
        )
        .unwrap();
        std::fs::write(folder.join("overlay/web.yaml"), documents(&app(mode)[1..])).unwrap();
    };
    let shop = Shop::deployed("kustomize", commit);

    commit(shop.folder.path(), "bad");
    assert_fails(
        shop.run("kustomize", Object::miss_deadline),
        1,
        &["deployment/web failed"],
    );

    commit(shop.folder.path(), "b");
    shop.run("kustomize", Object::roll_out).ok();
    shop.web.assert_restarts(2);
}
