//! A controller under test: how it is started, and what the kernel says that it uses.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::population::CONTROLLER_NAMESPACE;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Product {
    Reroll,
    ReloaderV1,
    ReloaderV2,
    Wave,
}

impl Product {
    /// Each at its fastest, logging at the info level and serving metrics.
    fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Reroll => &["--debounce=0s", "--metrics-addr=127.0.0.1:0"],
            Self::ReloaderV1 => &[],
            Self::ReloaderV2 => &["--metrics-addr=127.0.0.1:0", "--health-addr=127.0.0.1:0"],
            Self::Wave => &["--update-rate=Inf", "--zap-devel=false"],
        }
    }
}

pub struct Subject {
    pub name: String,
    pub product: Product,
    binary: PathBuf,
}

impl Subject {
    pub fn new(name: &str, product: Product, binary: &Path) -> Result<Self> {
        // The name goes into a file name, a Markdown table and an SVG as it is.
        let plain = |letter: char| letter.is_ascii_alphanumeric() || " -_.()".contains(letter);
        ensure!(
            !name.is_empty() && name.chars().all(plain),
            "the name {name:?} may hold only letters, digits, spaces and -_.()"
        );
        ensure!(binary.is_file(), "{} is not a file", binary.display());
        Ok(Self {
            name: name.to_owned(),
            product,
            binary: binary.canonicalize()?,
        })
    }

    pub fn spawn(&self, kubeconfig: &Path, logs: &Path, arguments: &[&str]) -> Result<Process> {
        let log_path = logs.join(format!("{}.log", self.name));
        let log = File::options().create(true).append(true).open(&log_path)?;
        let child = Command::new(&self.binary)
            .args(self.product.arguments())
            .args(arguments)
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .env("POD_NAMESPACE", CONTROLLER_NAMESPACE)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {}", self.binary.display()))?;
        Ok(Process { child, log_path })
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    log_path: PathBuf,
}

impl Process {
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("it ended with {status}; see {}", self.log_path.display()),
            None => Ok(()),
        }
    }

    /// User and system time of all threads. `stat` counts in steps of 10 ms, too coarse here;
    /// `schedstat` counts nanoseconds, but of living threads only. The larger is the nearer.
    pub fn cpu(&self) -> Result<Duration> {
        let mut living = 0;
        for thread in fs::read_dir(self.proc("task"))? {
            let counters = fs::read_to_string(thread?.path().join("schedstat"));
            living += counters.map_or(Ok(0), |counters| number(&counters, 0))?;
        }
        let stat = fs::read_to_string(self.proc("stat"))?;
        let (_, after_name) = stat.rsplit_once(')').context("no name in stat")?;
        let ticks = number(after_name, 11)? + number(after_name, 12)?;
        Ok(Duration::from_nanos(living).max(Duration::from_millis(ticks * 10)))
    }

    /// The most that was ever resident, the program's own code included.
    pub fn peak_mib(&self) -> Result<f64> {
        self.status_mib("VmHWM:")
    }

    /// What is resident apart from code, which the kernel may drop and so hide a leak.
    pub fn anonymous_mib(&self) -> Result<f64> {
        self.status_mib("RssAnon:")
    }

    fn status_mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(self.proc("status"))?;
        let (_, kib) = status.split_once(field).context("it has ended")?;
        Ok(number(kib, 0)? as f64 / 1024.0)
    }

    fn proc(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.child.id())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn number(words: &str, position: usize) -> Result<u64> {
    let word = words.split_whitespace().nth(position);
    Ok(word.context("a file in /proc is too short")?.parse()?)
}
