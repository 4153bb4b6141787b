//! Argo CD's application controller and repo server, on a Git repository in a folder.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use super::{Tool, assert_coexists, folder, yaml};
use crate::harness::*;

const APPLICATION: Kind = Kind::new("argoproj.io/v1alpha1", "Application", "applications");
const PROJECT: Kind = Kind::new("argoproj.io/v1alpha1", "AppProject", "appprojects");
const REFRESH: &str = "argocd.argoproj.io/refresh";

struct ArgoCd {
    controller: Neighbour,
    _services: [Neighbour; 2],
    repository: PathBuf,
    application: Object,
}

fn free_port() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port().to_string()
}

impl ArgoCd {
    fn start(ns: &Namespace, sync_options: &[&str]) -> Self {
        let (home, repository) = (Namespace::on(ns.cluster()), folder(ns, "repository"));
        home.install_crds_from("ARGO_CD_CRDS");
        for settings in [
            config_map("argocd-cm"),
            secret("argocd-secret").data("server.secretkey", "test"),
        ] {
            home.create(settings.label("app.kubernetes.io/part-of", "argocd"));
        }
        let anywhere =
            json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]});
        home.create(manifest(PROJECT, "default").spec(anywhere));

        let (redis_port, repo_port) = (free_port(), free_port());
        let argocd = |name: &str| {
            let (mut command, scratch) = (ns.cluster().neighbour("ARGO_CD"), folder(ns, name));
            command
                .env("ARGOCD_BINARY_NAME", name)
                .env("ARGOCD_FAKE_IN_CLUSTER", "true")
                .env("ARGOCD_GPG_ENABLED", "false")
                .env("ARGOCD_ASK_PASS_SOCK", scratch.join("ask"))
                .env("TMPDIR", scratch)
                .args([
                    "--metrics-port=0",
                    &format!("--redis=127.0.0.1:{redis_port}"),
                ]);
            command
        };
        let mut redis = ns.cluster().neighbour("REDIS_SERVER");
        let services = [
            Neighbour::spawn(redis.args([
                "--bind",
                "127.0.0.1",
                "--port",
                &redis_port,
                "--save",
                "",
            ])),
            Neighbour::spawn(argocd("argocd-repo-server").args([
                "--disable-tls",
                "--client-ca-path=",
                "--address=127.0.0.1",
                "--port",
                &repo_port,
            ])),
        ];
        let controller = Neighbour::spawn(argocd("argocd-application-controller").args([
            "--logformat=text",
            "--repo-server-plaintext",
            &format!("--repo-server=127.0.0.1:{repo_port}"),
            &format!("--namespace={}", home.name()),
        ]));
        let application = home.create(manifest(APPLICATION, "app").spec(json!({
            "project": "default",
            "source": {"repoURL": format!("file://{}", repository.display()), "path": "."},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": ns.name()},
            "syncPolicy": {"automated": {"selfHeal": true}, "syncOptions": sync_options},
        })));
        Self {
            controller,
            _services: services,
            repository,
            application,
        }
    }

    #[track_caller]
    fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir(&self.repository);
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        git.args(args).run().ok()
    }

    fn refresh(&self) -> Value {
        self.application.annotate(REFRESH, "hard");
        self.application.await_that("the refresh", |it| {
            it["metadata"]["annotations"][REFRESH].is_null()
        })
    }

    fn push(&self, manifests: &[Manifest]) {
        std::fs::write(self.repository.join("all.yaml"), yaml(manifests)).unwrap();
        self.git(&["init"]);
        self.git(&["add", "."]);
        self.git(&["commit", "--message=Edit"]);
    }

    fn await_synced(&self) {
        let head = self.git(&["rev-parse", "HEAD"]);
        self.application.await_some("the sync", || {
            let application = self.refresh();
            let status = &application["status"];
            let is_synced =
                status["sync"]["status"] == "Synced" && status["sync"]["revision"] == head.trim();
            let is_idle = application["operation"].is_null()
                && status["operationState"]["phase"] == "Succeeded";
            (is_synced && is_idle).then_some(())
        });
    }
}

impl Tool for ArgoCd {
    fn commit(&mut self, manifests: &[Manifest]) {
        self.push(manifests);
        self.await_synced();
    }

    fn sync(&mut self) {
        let options = &self.application.get()["spec"]["syncPolicy"]["syncOptions"];
        self.application
            .patch(json!({"operation": {"sync": {"syncOptions": options}}}));
        self.await_synced();
    }

    fn drifts_reported(&mut self) -> usize {
        self.refresh();
        self.controller.log().matches("-> OutOfSync").count()
    }
}

fn coexists_with(sync_options: &[&str]) {
    for strategy in ["annotations", "env-vars"] {
        let ns = Namespace::on(&Cluster::private());
        assert_coexists(&ns, &mut ArgoCd::start(&ns, sync_options), strategy);
    }
}

#[test]
#[ignore = "needs Argo CD"]
fn argo_cd_with_self_heal_and_reroll_leave_each_other_alone() {
    coexists_with(&[]);
}

#[test]
#[ignore = "needs Argo CD"]
fn argo_cd_applying_on_the_server_and_reroll_leave_each_other_alone() {
    coexists_with(&["ServerSideApply=true"]);
}

/// The test runs the hook's command, and ends its Job as that ends.
#[test]
#[ignore = "needs Argo CD"]
fn argo_cd_fails_the_sync_of_a_bad_config_through_the_hook_in_the_docs() {
    let page = include_str!("../../../docs/pipelines.md");
    let section = page.split_once("## Argo CD\n").unwrap().1;
    let mut blocks = section
        .split("```yaml\n")
        .skip(1)
        .map(|it| serde_saphyr::from_str::<Value>(it.split("```").next().unwrap()).unwrap());
    let hook = Manifest {
        kind: JOB,
        json: blocks.next().unwrap(),
    };
    let ns = Namespace::on(&Cluster::private());
    // Argo CD looks at the Deployment 2 s after its apply. If the restart has begun by then, it
    // fails the sync by itself and runs no hook.
    let _reroll = ns.reroll().arg("--debounce=6s").start();
    let argo = ArgoCd::start(&ns, &[]);
    argo.application.patch(blocks.next().unwrap());
    let (web, job) = (ns.object(DEPLOYMENT, "web"), ns.object(JOB, hook.name()));

    let sync = |mode: &str| {
        let config = config_map("shop-config").data("mode", mode);
        let user = deployment("web").auto().env_from(&config);
        let (earlier, restarted) = (
            job.find().map(|_| job.uid()),
            web.find().map(|_| web.marker()),
        );
        argo.push(&[config, user, hook.clone()]);
        argo.refresh();
        let play_kubelet = || match mode {
            "bad" if Some(web.marker()) != restarted => web.miss_deadline(),
            "bad" => {}
            _ => web.start_pods(),
        };
        let started = job.await_some("a new hook", || {
            play_kubelet();
            job.find()
                .filter(|it| it["metadata"]["uid"].as_str() != earlier.as_deref())
        });
        let args = started["spec"]["template"]["spec"]["containers"][0]["args"]
            .as_array()
            .unwrap();
        let args: Vec<&str> = args.iter().map(|it| it.as_str().unwrap()).collect();
        let waited = std::thread::scope(|scope| {
            let command = scope.spawn(|| ns.cli(&args));
            eventually("the hook's command", || {
                play_kubelet();
                command.is_finished()
            });
            command.join().unwrap()
        });
        if waited.code == Some(0) {
            job.complete()
        } else {
            job.fail()
        }
        waited.code
    };
    let await_operation = |text: &str| {
        argo.application.await_that(text, |it| {
            it["status"]["operationState"].to_string().contains(text)
        });
    };

    assert_eq!(sync("a"), Some(0));
    argo.await_synced();
    assert_eq!(sync("bad"), Some(1));
    await_operation(r#""phase":"Failed""#);
    assert_eq!(sync("good"), Some(0));
    argo.await_synced();
}
