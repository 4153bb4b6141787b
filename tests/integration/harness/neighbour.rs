//! Programs that the test cluster does not bring. A variable holds the path of each.

use std::process::{Child, Command};

use tempfile::NamedTempFile;

use super::program::isolated_command;
use super::{Cluster, Namespace, Run, eventually};

/// A running program, which ends with the test. A failing test prints the end of its log.
pub struct Neighbour {
    process: Child,
    log: NamedTempFile,
}

impl Neighbour {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        let process = command.stdout(output()).stderr(output()).spawn().unwrap();
        Self { process, log }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap_or_default()
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
        if std::thread::panicking() {
            let log = self.log();
            let earlier = log.lines().count().saturating_sub(20);
            log.lines()
                .skip(earlier)
                .for_each(|line| eprintln!("{line}"));
        }
    }
}

#[track_caller]
fn path_in(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("set {variable}; see scripts/test-neighbours.sh"))
}

impl Cluster {
    /// The program that `variable` names, as an administrator of this cluster.
    #[track_caller]
    pub fn neighbour(&self, variable: &str) -> Command {
        let program = path_in(variable);
        let (folder, _) = program.rsplit_once('/').unwrap();
        let mut command = isolated_command(&program);
        command
            .env("PATH", format!("{folder}:/usr/bin:/bin"))
            .env("HOME", self.dir())
            .env("KUBECONFIG", self.kubeconfig());
        command
    }
}

impl Namespace {
    /// Installs the CRDs in the folder that `variable` names.
    #[track_caller]
    pub fn install_crds_from(&self, variable: &str) {
        for file in std::fs::read_dir(path_in(variable)).unwrap() {
            let path = file.unwrap().path();
            if !path.ends_with("kustomization.yaml") {
                self.kubectl(&["create", "-f", path.to_str().unwrap()]);
            }
        }
        let established = ["wait", "--for=condition=Established", "crds", "--all"];
        eventually("the CRDs", || {
            self.cluster().kubectl().args(established).run().code == Some(0)
        });
    }
}
