//! A running controller.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Launch, Namespace, Request, SECRET, eventually, eventually_some};
use crate::proxy::Proxy;

/// Killed when dropped. If the test has failed, its log is printed.
pub struct Controller {
    launch: Launch,
    name: String,
    process: Process,
    audit_position: u64,
}

struct Process {
    child: Child,
    /// Kills its process group, which the child is in, once its input closes: that is when the
    /// test process ends, even by `kill -9`.
    guard: Child,
    /// Where this process's part of the log begins.
    log_start: usize,
}

impl Process {
    fn spawn(launch: &Launch, name: &str) -> Self {
        let guard = Command::new("sh")
            .args(["-c", "read _; kill -9 0"])
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let path = launch.file(&format!("{name}.log"));
        let log = File::options().create(true).append(true).open(path);
        let log = log.unwrap();
        let log_start = log.metadata().unwrap().len() as usize;
        let child = launch
            .command(name)
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .process_group(guard.id() as i32)
            .spawn()
            .unwrap();
        Self {
            child,
            guard,
            log_start,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the guard's input first.
        self.guard.wait().ok();
        self.child.wait().ok();
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(80)..].join("\n");
            eprintln!("--- the end of the log of {} ---\n{tail}", self.name);
        }
    }
}

impl Controller {
    pub(super) fn spawn(launch: Launch, name: String) -> Self {
        Self {
            audit_position: launch.home.cluster().audit_position(),
            process: Process::spawn(&launch, &name),
            launch,
            name,
        }
    }

    /// Its `POD_NAME`, and the name of its service account.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its own namespace.
    pub fn home(&self) -> &Namespace {
        &self.launch.home
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.launch.kubeconfig(&self.name)
    }

    #[track_caller]
    pub fn proxy(&self) -> &Proxy {
        self.launch.proxy.as_ref().expect("not started `proxied`")
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.child.kill().unwrap();
        self.process.child.wait().unwrap();
    }

    /// Sends SIGTERM and gives the exit code.
    #[track_caller]
    pub fn terminate(&mut self) -> Option<i32> {
        self.signal(Signal::TERM);
        self.await_exit()
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> Option<i32> {
        let child = &mut self.process.child;
        eventually_some("the controller to exit", || child.try_wait().unwrap()).code()
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.child), signal).unwrap();
    }

    /// Kills the process if it still runs, starts another like it, and waits until that is ready.
    #[track_caller]
    pub fn restart(&mut self) {
        self.respawn();
        self.await_ready();
    }

    /// As [`Self::restart`], without the wait.
    pub fn respawn(&mut self) {
        self.kill();
        self.process = Process::spawn(&self.launch, &self.name);
    }

    /// Takes rights away: `revoke("patch", "deployments")`. Watches that are open stay open.
    #[track_caller]
    pub fn revoke(&mut self, verbs: &str, resource: &str) {
        self.launch.rights.remove(verbs, resource);
        self.launch.grant(&self.launch.rights);
    }

    /// Gives back what [`Self::revoke`] and [`Launch::without`] withheld.
    #[track_caller]
    pub fn restore_rights(&mut self) {
        self.launch.rights.restore();
        self.launch.grant(&self.launch.rights);
    }

    /// Both output streams, of this process and of those before a restart.
    pub fn log(&self) -> String {
        let log = std::fs::read(self.launch.file(&format!("{}.log", self.name)));
        String::from_utf8_lossy(&log.unwrap_or_default()).into()
    }

    /// Waits for a line of the present process that holds all of `words`, and gives it.
    #[track_caller]
    pub fn await_log(&self, words: &[&str]) -> String {
        eventually_some(&format!("a log line with {words:?}"), || {
            let log = self.log();
            let mut lines = log.get(self.process.log_start..)?.split_inclusive('\n');
            let wanted = |line: &&str| words.iter().all(|word| line.contains(word));
            let line = lines.find(wanted)?.strip_suffix('\n')?;
            Some(line.to_owned())
        })
    }

    /// The address of the first listener, which the log tells at level `info`.
    #[track_caller]
    pub fn address(&self) -> String {
        let line = self.await_log(&["listening", "127.0.0.1:"]);
        let address = regex_lite::Regex::new(r"127\.0\.0\.1:\d+").unwrap();
        address.find(&line).unwrap().as_str().to_owned()
    }

    /// The status and body of a GET to that listener.
    #[track_caller]
    pub fn http(&self, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.address()).expect("the controller has ended");
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        (status, body.to_owned())
    }

    #[track_caller]
    pub fn await_ready(&self) {
        eventually("the controller to be ready", || {
            self.http("/readyz").0 == 200
        });
    }

    /// The sum of the series called `name` whose labels hold all of `labels`, such as `kind="Job"`.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let (_, text) = self.http("/metrics");
        text.lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name))
            .filter(|line| labels.iter().all(|label| line.contains(label)))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    #[track_caller]
    pub fn await_metric(&self, name: &str, labels: &[&str], value: f64) {
        eventually(&format!("{name}{labels:?} to be {value}"), || {
            self.metric(name, labels) == value
        });
    }

    /// The copies of Jobs that it is recreating.
    #[track_caller]
    pub fn saved_jobs(&self) -> Vec<Value> {
        let mut secrets = self.home().list(SECRET);
        secrets.retain(|it| it["metadata"]["labels"]["reroll/saved-job"] == "true");
        secrets
    }

    #[track_caller]
    pub fn await_no_saved_jobs(&self) {
        eventually("the saved Jobs to go", || self.saved_jobs().is_empty());
    }

    /// Every request that it has made, across restarts.
    pub fn requests(&self) -> Vec<Request> {
        let user = format!("system:serviceaccount:{}:{}", self.home().name(), self.name);
        let cluster = self.home().cluster();
        cluster.requests_of(&user, self.audit_position)
    }

    #[track_caller]
    pub fn await_request(&self, what: &str, wanted: impl Fn(&Request) -> bool) -> Request {
        eventually_some(what, || self.requests().into_iter().find(&wanted))
    }
}
