//! Counts a controller's requests in the API server's audit log.
//!
//! Nothing else talks to the benchmark's cluster, so a request that is neither the benchmark's, nor
//! the server's own, nor a readiness probe is the controller's.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::client::AGENT;
use crate::population::CONTROLLER_NAMESPACE;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// Every request but those on a timer: the renewal of watches, and reroll's heartbeat.
    pub requests: usize,
    /// Reads of all Secrets in scope, as a list or as a watch that begins with the existing objects.
    pub secret_lists: usize,
}

pub struct Audit {
    log: BufReader<File>,
    /// The server may be in the middle of writing the last line.
    line: Vec<u8>,
    tally: Tally,
}

impl Audit {
    /// Counts from now on.
    pub fn follow(path: &Path) -> Result<Self> {
        let mut file = File::open(path).with_context(|| path.display().to_string())?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self {
            log: BufReader::new(file),
            line: Vec::new(),
            tally: Tally::default(),
        })
    }

    pub fn tally(&mut self) -> Result<Tally> {
        while self.log.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            let entry: Entry = serde_json::from_slice(&self.line).context("the audit log")?;
            entry.count(&mut self.tally);
            self.line.clear();
        }
        Ok(self.tally)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    stage: String,
    verb: String,
    #[serde(rename = "requestURI")]
    uri: String,
    user_agent: String,
    response_status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
}

impl Entry {
    fn count(&self, tally: &mut Tally) {
        let is_watch = self.verb == "watch";
        let counted_stage = if is_watch {
            "ResponseStarted"
        } else {
            "ResponseComplete"
        };
        let by_other = self.user_agent == AGENT
            || self.user_agent.starts_with("kube-apiserver/")
            || self.uri.starts_with("/readyz");
        if by_other || self.stage != counted_stage {
            return;
        }
        let is_heartbeat = self.verb == "patch" && self.uri.contains("/configmaps/reroll-settings");
        tally.requests += usize::from(!is_watch && !is_heartbeat);
        let lists = self.verb == "list" || self.uri.contains("sendInitialEvents=true");
        let path = self.uri.split('?').next().unwrap_or_default();
        let of_secrets = path.ends_with("/secrets") && !path.contains(CONTROLLER_NAMESPACE);
        tally.secret_lists += usize::from(lists && of_secrets && self.response_status.code == 200);
    }
}
