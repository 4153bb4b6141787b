//! The subcommands, run as the built binary beside a running controller.

mod access;
mod cleanup;
mod doctor;
mod explain;
mod halts;
mod liveness;
mod manifests;
mod nulls;
mod pipelines;
mod plan;
mod prediction;
mod program;
mod requests;
mod status;
mod suggestions;

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::harness::*;

/// Starts a controller, and waits until the commands can find its settings. In a namespace that no
/// controller covers, they would take the settings of another test's.
#[track_caller]
fn start(launch: Launch) -> Controller {
    let controller = launch.start();
    let published = controller.home().object(CONFIG_MAP, "reroll-settings");
    published.await_that("its publication", |_| true);
    controller
}

const HEARTBEAT: &str = "reroll/heartbeat";

fn settings_of(controller: &Controller) -> Object {
    controller.home().object(CONFIG_MAP, "reroll-settings")
}

/// Kills it, and dates its last heartbeat back, as time would.
fn kill_long_ago(controller: &mut Controller) {
    controller.kill();
    let settings = settings_of(controller);
    let mut heartbeat: Value =
        serde_json::from_str(&settings.annotation(HEARTBEAT).unwrap()).unwrap();
    heartbeat["at"] = "2020-01-01T00:00:00Z".into();
    settings.annotate(HEARTBEAT, heartbeat.to_string().as_str());
}

/// Runs a line as a user's shell would, which has reroll and kubectl, and no default cluster.
fn shell(cluster: &Cluster, line: &str) -> Command {
    let folder =
        |program: &std::ffi::OsStr| std::path::Path::new(program).parent().unwrap().to_owned();
    let folders = [reroll_command(), cluster.kubectl()].map(|it| folder(it.get_program()));
    let mut shell = Command::new("/bin/bash");
    shell.env_clear().env("HOME", cluster.dir());
    shell.env("PATH", std::env::join_paths(folders).unwrap());
    shell.args(["-o", "pipefail", "-c", line]);
    shell
}

fn documents(manifests: &[Manifest]) -> String {
    let document =
        |manifest: &Manifest| format!("---\n{}", serde_saphyr::to_string(&manifest.json).unwrap());
    manifests.iter().map(document).collect()
}

fn plan(ns: &Namespace, manifests: &[Manifest], args: &[&str]) -> Output {
    ns.cli_command()
        .args(["plan", "-f", "-"])
        .args(args)
        .run_with_input(&documents(manifests))
}

fn kubectl(ns: &Namespace, verb: &str, manifests: &[Manifest]) -> Output {
    let mut kubectl = ns.cluster().kubectl();
    kubectl.args([verb, "--validate=false", "-n", ns.name(), "-f", "-"]);
    kubectl.run_with_input(&documents(manifests))
}

/// A client-side `kubectl apply`, which is what `plan` predicts.
#[track_caller]
fn apply(ns: &Namespace, manifests: &[Manifest]) -> Vec<Object> {
    kubectl(ns, "apply", manifests).ok();
    manifests
        .iter()
        .map(|manifest| ns.object(manifest.kind, manifest.name()).track())
        .collect()
}

/// These fields of each element of a JSON list, joined by spaces.
#[track_caller]
fn column(list: &Value, fields: &[&str]) -> Vec<String> {
    let cell = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let row = |item: &Value| {
        fields
            .iter()
            .map(|field| cell(&item[field]))
            .collect::<Vec<_>>()
            .join(" ")
            .trim()
            .to_owned()
    };
    list.as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
fn assert_fails(output: Output, code: i32, parts: &[&str]) {
    assert_eq!(output.code, Some(code), "{output:?}");
    assert_says(&output.stderr, parts);
}

/// A command that goes on while the test acts. Killed when dropped.
struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    fn spawn(command: &mut Command) -> Self {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines }
    }

    /// Reads on to a line that holds all of `words`.
    #[track_caller]
    fn await_line(&mut self, words: &[&str]) {
        let (done, watchdog) = std::sync::mpsc::channel::<()>();
        let (child, lines) = (&mut self.child, &mut self.lines);
        let mut passed = Vec::new();
        let found = std::thread::scope(|scope| {
            scope.spawn(move || {
                if watchdog
                    .recv_timeout(std::time::Duration::from_secs(90))
                    .is_err()
                {
                    child.kill().unwrap();
                }
            });
            let mut lines = lines
                .map(Result::unwrap)
                .inspect(|line| passed.push(line.clone()));
            let found = lines.any(|line| words.iter().all(|word| line.contains(word)));
            done.send(()).ok();
            found
        });
        assert!(found, "no line holds {words:?}: {passed:#?}");
    }

    #[track_caller]
    fn finish(mut self) -> Output {
        let status = eventually_some("the command to end", || self.child.try_wait().unwrap());
        Output {
            code: status.code(),
            stdout: self
                .lines
                .by_ref()
                .map(|line| line.unwrap() + "\n")
                .collect(),
            stderr: std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
