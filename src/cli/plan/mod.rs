//! `reroll plan`: what applying manifests would restart. It only ever reads from the cluster.

mod apply;
mod gather;
mod keys;
mod markdown;
mod predict;
mod text;

use serde::Serialize;

use super::args::{PlanArgs, PlanFormat};
use super::cluster::{Connection, Session};
use super::finding::Finding;
use super::state::ObjectRef;
use super::{input, output};
use crate::clock;
use crate::decide::ChangeKind;
pub(super) use gather::sort_input;
use keys::KeyEdit;

#[derive(Default, Serialize)]
struct Plan {
    /// The workloads that would get new pods.
    items: Vec<Item>,
    /// The sources whose content would change.
    sources: Vec<SourceEdit>,
    /// The other workloads that use those sources.
    untouched: Vec<Untouched>,
    warnings: Vec<Finding>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Item {
    #[serde(flatten)]
    object: ObjectRef,
    action: Consequence,
    strategy: &'static str,
    /// False if it depends on content that cannot be read.
    certain: bool,
    causes: Vec<PlannedCause>,
    /// The causes, for people.
    why: String,
    holds: Vec<Hold>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Consequence {
    Restart,
    Recreate,
    Trigger,
    /// Its template changes, so the apply itself rolls it.
    Apply,
}

#[derive(Serialize)]
struct PlannedCause {
    #[serde(flatten)]
    source: ObjectRef,
    change: ChangeKind,
    keys: Vec<String>,
}

#[derive(Serialize)]
struct Hold {
    reason: &'static str,
    detail: String,
}

#[derive(Serialize)]
struct SourceEdit {
    #[serde(flatten)]
    object: ObjectRef,
    /// `created`, `changed`, or `unknown` if the live one cannot be read.
    change: &'static str,
    keys: Vec<KeyEdit>,
}

#[derive(Serialize)]
struct Untouched {
    #[serde(flatten)]
    object: ObjectRef,
    why: String,
}

impl Item {
    fn verb(&self) -> String {
        let verb = match self.action {
            Consequence::Restart => "restart",
            Consequence::Recreate => "recreate",
            Consequence::Trigger => "trigger",
            Consequence::Apply => "apply",
        };
        format!("{verb}{}", if self.certain { "" } else { "?" })
    }
}

impl Plan {
    /// `2 sources change, 3 workloads get new pods (1 held).`
    fn summary(&self) -> String {
        let held = self
            .items
            .iter()
            .filter(|item| !item.holds.is_empty())
            .count();
        let unsure = self.items.iter().filter(|item| !item.certain).count();
        let remarks = [(held, "after a wait"), (unsure, "only if content differs")];
        let remarks: Vec<String> = remarks
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect();
        let remarks = if remarks.is_empty() {
            String::new()
        } else {
            format!(" ({})", remarks.join(", "))
        };
        let verb = if self.sources.iter().any(|source| source.change == "unknown") {
            "may"
        } else {
            "would"
        };
        format!(
            "{} {verb} change, and {} would get new pods{remarks}.",
            output::count(self.sources.len(), "source"),
            output::count(self.items.len(), "workload")
        )
    }
}

/// Returns whether any workload would get new pods.
pub async fn run(connection: Connection, args: &PlanArgs) -> anyhow::Result<bool> {
    let manifests = input::read(&args.files, args.recursive, args.selector.as_ref())?;
    let subject = input::first_namespace(&manifests);
    let session = Session::open(
        connection,
        args.controller.controller_namespace.as_deref(),
        subject,
    )
    .await?;
    session.note_assumptions();

    let scene = gather::gather(&session, &manifests, args.replace).await?;
    let mut plan = predict::predict(&session, scene, clock::now());
    plan.notes = session.notes();
    output::print(&match args.output {
        None => text::render(&plan, &session.namespace).text().to_owned(),
        Some(PlanFormat::Json) => output::json(&plan)?,
        Some(PlanFormat::Yaml) => output::yaml(&plan)?,
        Some(PlanFormat::Markdown) => markdown::render(&plan),
    })?;
    Ok(!plan.items.is_empty())
}
