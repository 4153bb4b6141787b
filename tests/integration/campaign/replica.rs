//! One controller process, started again when it ends, as the kubelet would.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::server::Server;
use crate::proxy::Proxy;

pub struct Replica {
    pub name: String,
    pub proxy: Proxy,
    pub log: PathBuf,
    process: Mutex<Process>,
    /// Kills its own process group, which the controller is in, when the tests end in any way.
    guard: Child,
}

struct Process {
    command: Command,
    child: Option<Child>,
    /// How many faults want it to stay down.
    held_down: usize,
}

impl Replica {
    pub fn new(
        name: String,
        mut command: Command,
        server: &Server,
        user: &str,
        logs: &Path,
    ) -> Self {
        let proxy = Proxy::to(server.config_for(user));
        let kubeconfig = server.file(&format!("{name}.kubeconfig"));
        // Without an authority of its own, each start would parse the system's.
        let mut connection = server.connection();
        connection["server"] = proxy.connection()["server"].take();
        let through_proxy = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": connection}],
            "users": [{"name": "proxy", "user": {}}],
        });
        std::fs::write(&kubeconfig, through_proxy.to_string()).expect("a kubeconfig");

        let log = logs.join(format!("{name}.log"));
        let guard = Command::new("sh")
            .args(["-c", "read _; kill -9 0"])
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .expect("a shell");
        command.env("KUBECONFIG", kubeconfig).env("POD_NAME", &name);
        attach(&mut command, &guard, &log);
        let process = Mutex::new(Process {
            command,
            child: None,
            held_down: 0,
        });
        Self {
            name,
            proxy,
            log,
            process,
            guard,
        }
    }

    /// Starts the process unless it runs or is held down.
    pub fn tend(&self) {
        let mut process = self.process.lock().unwrap();
        let ended = |child: &mut Child| child.try_wait().expect("our child").is_some();
        if process.child.as_mut().is_none_or(ended) {
            process.child = (process.held_down == 0)
                .then(|| process.command.spawn().expect("the controller to start"));
        }
    }

    /// False if there is no process.
    pub fn signal(&self, signal: Signal) -> bool {
        // A child is reaped only under this lock, so its id cannot have gone to another process.
        let process = self.process.lock().unwrap();
        let id = process.child.as_ref().map(Pid::from_child);
        id.is_some_and(|id| kill_process(id, signal).is_ok())
    }

    /// Changes the command, from the next start on.
    pub fn reconfigure(&self, change: impl FnOnce(&mut Command)) {
        change(&mut self.process.lock().unwrap().command);
    }

    /// Runs `program` in place of the present one, from the next start on.
    pub fn replace_program(&self, program: &Path) {
        self.reconfigure(|old| {
            let mut new = Command::new(program);
            let variables = old.get_envs();
            new.args(old.get_args())
                .env_clear()
                .envs(variables.filter_map(|(name, value)| Some((name, value?))));
            attach(&mut new, &self.guard, &self.log);
            *old = new;
        });
    }

    /// Sends `signal`, and starts no new process until `until` is over.
    pub async fn take_down(&self, signal: Signal, until: impl Future) -> bool {
        self.process.lock().unwrap().held_down += 1;
        let ran = self.signal(signal);
        until.await;
        self.process.lock().unwrap().held_down -= 1;
        ran
    }

    pub fn stop(&self) {
        let mut process = self.process.lock().unwrap();
        process.held_down += 1;
        if let Some(mut child) = process.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

fn attach(command: &mut Command, guard: &Child, log: &Path) {
    let file = File::options().create(true).append(true).open(log);
    let file = file.expect("a log file");
    command
        .process_group(guard.id() as i32)
        .stdin(Stdio::null())
        .stdout(file.try_clone().expect("a file handle"))
        .stderr(file);
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.stop();
        // Waiting closes the guard's input first.
        let _ = self.guard.wait();
    }
}
