//! What the commands read from the cluster. A missing right is noted and worked around.

mod follow;
mod installation;
mod inventory;
mod liveness;
mod lookup;
mod metadata;
mod neighbours;
mod recent_pods;
mod templates;
mod warnings;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;

pub use follow::{Follower, Update};
pub use installation::{Installation, Provenance};
pub use inventory::{Inventory, Reading, Unwatched, labels_of};
pub(super) use liveness::ControllerLife;
pub use lookup::Found;
pub(super) use lookup::list;
use lookup::query;
pub(super) use metadata::list_metadata;
pub use neighbours::Neighbours;
pub use recent_pods::RecentPods;
pub use warnings::{CONTESTED, MUTATING_ADMISSION, RecordWarnings};

use super::args::Program;
use super::finding::{Finding, shell_word};
use super::output;
use crate::accessor::{Kinds, Origin};
use crate::api::{Api, Overrides};
use crate::engine::Snapshot;
use crate::fingerprint::{Fingerprinter, Key, Name, Workload, WorkloadId};
use crate::settings::{Detect, Settings};
use crate::watch::discover_source;

/// How many requests one command has in flight.
pub const CONCURRENCY: usize = 16;

/// How the user named the cluster.
pub struct Connection {
    pub program: Program,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub overrides: Overrides,
}

pub struct Session {
    pub connection: Connection,
    pub api: Api,
    pub namespace: Name,
    pub installation: Installation,
    /// Decodes as the controller does, but under a key of its own: its digests compare only with
    /// each other, and are never shown.
    pub fingerprinter: Fingerprinter,
    /// Every kind that can be named, including those that the controller leaves alone.
    pub kinds: Kinds,
    notes: RefCell<Vec<String>>,
    /// Some list of workloads was refused.
    lacks_workloads: Cell<bool>,
}

impl Session {
    /// `subject` is the namespace that the command is about, when that is not the context's.
    pub async fn open(
        connection: Connection,
        controller: Option<&str>,
        subject: Option<&str>,
    ) -> anyhow::Result<Self> {
        let api = Api::connect_with(
            connection.kubeconfig.as_deref(),
            connection.context.as_deref(),
            &connection.overrides,
        )?;
        let namespace: Name = connection
            .namespace
            .as_deref()
            .unwrap_or(api.default_namespace())
            .into();
        let installation =
            Installation::find(&api, controller, subject.unwrap_or(&namespace)).await;
        let installation = installation
            .with_context(|| format!("cannot use the cluster at {}", api.server()))?
            .reached_with(connection.flags());
        let settings = installation.settings.clone();
        let kinds = Kinds::new(&Settings {
            is_argo_rollouts: true,
            is_openshift: Detect::Auto,
            ignored_workload_types: Vec::new(),
            ..settings.clone()
        });
        let fingerprinter = Fingerprinter::new(Key::new(&[0; Key::LENGTH]), Arc::new(settings));
        // How a workload names a custom source depends on its scope. One that we cannot find reads as missing.
        let custom_sources = fingerprinter.kinds.custom_sources().iter();
        futures::future::join_all(custom_sources.map(|kind| discover_source(&api, kind))).await;
        Ok(Self {
            connection,
            api,
            namespace,
            installation,
            fingerprinter,
            kinds,
            notes: RefCell::default(),
            lacks_workloads: Cell::new(false),
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.installation.settings
    }

    /// The engine's view of `workloads`, yet to be published.
    pub fn snapshot<'a>(
        &self,
        workloads: impl IntoIterator<Item = &'a Workload>,
        now: Timestamp,
    ) -> Snapshot {
        let is_complete = self.installation.home().is_some() && !self.lacks_workloads.get();
        Snapshot::new(&self.fingerprinter, workloads, is_complete, now)
    }

    /// Whether some list of workloads was refused.
    pub fn lacks_workloads(&self) -> bool {
        self.lacks_workloads.get()
    }

    /// The namespace to list in, or `None` for all.
    pub fn scope(&self, all_namespaces: bool) -> Option<&str> {
        (!all_namespaces).then_some(&self.namespace)
    }

    /// Why the controller does not look at this workload.
    pub fn out_of_scope(&self, id: &WorkloadId) -> Option<Finding> {
        if self.fingerprinter.kinds.is_enabled(&id.kind) {
            return self.installation.out_of_scope(&id.namespace);
        }
        let plural = id.kind.resource();
        let finding = Finding::new(
            "out-of-scope",
            format!("the controller does not watch {plural}"),
        );
        Some(
            if self
                .settings()
                .ignored_workload_types
                .iter()
                .any(|ignored| ignored == plural)
            {
                finding.fixed_by(format!(
                    "take {plural} out of the controller's --ignored-workload-types"
                ))
            } else if id.kind.origin == Origin::Detected {
                finding.fixed_by_flag("--is-openshift=true")
            } else {
                finding.fixed_by_flag("--is-argo-rollouts")
            },
        )
    }

    /// Says on standard error, once, what could not be seen or had to be assumed.
    pub fn note(&self, message: String) {
        let mut notes = self.notes.borrow_mut();
        if !notes.contains(&message) {
            output::note(&message);
            notes.push(message);
        }
    }

    pub fn note_assumptions(&self) {
        if let Some(caveat) = self.installation.caveat() {
            self.note(caveat);
        }
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.borrow().clone()
    }

    /// The flags that point a suggested command at this cluster and at `namespace`.
    pub fn flags_for(&self, namespace: &str) -> String {
        format!("-n {}{}", shell_word(namespace), self.connection.flags())
    }

    /// A command of ours about one object, to paste.
    pub fn command(&self, verb: &str, object: &impl std::fmt::Display, namespace: &str) -> String {
        let (program, flags) = (
            self.connection.program.invocation(),
            self.flags_for(namespace),
        );
        format!(
            "{program} {verb} {} {flags}",
            shell_word(&object.to_string())
        )
    }
}

impl Connection {
    /// The flags that point a suggested command at this cluster, each after a space.
    pub fn flags(&self) -> String {
        let Connection {
            kubeconfig,
            context,
            overrides,
            ..
        } = self;
        let mut flags = String::new();
        flags.extend(
            context
                .iter()
                .map(|name| format!(" --context {}", shell_word(name))),
        );
        flags.extend(
            kubeconfig
                .iter()
                .map(|path| format!(" --kubeconfig {}", shell_word(&path.to_string_lossy()))),
        );
        let (user, uid) = (overrides.user.as_slice(), overrides.uid.as_slice());
        for (flag, names) in [
            ("as", user),
            ("as-uid", uid),
            ("as-group", &overrides.groups),
        ] {
            flags.extend(
                names
                    .iter()
                    .map(|name| format!(" --{flag} {}", shell_word(name))),
            );
        }
        flags
    }
}

/// `in namespace shop`, or `in all namespaces`.
pub fn place(scope: Option<&str>) -> String {
    scope.map_or("in all namespaces".into(), |name| {
        format!("in namespace {name}")
    })
}
