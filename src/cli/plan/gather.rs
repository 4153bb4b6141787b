//! Reads what a plan needs, and no more: the input's objects, and the users of those that change.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::SourceEdit;
use super::apply::applied;
use super::keys::{Edit, edits, member_edits};
use crate::accessor::group_of;
use crate::accessor::json::text;
use crate::cli::cluster::{CONCURRENCY, Inventory, Reading, Session};
use crate::cli::finding::Finding;
use crate::fingerprint::{Name, SourceId, SourceKind, Workload, WorkloadId};
use crate::index::Users;

/// The cluster before and after the apply.
#[derive(Default)]
pub struct Scene {
    pub before: Inventory,
    pub after: Inventory,
    /// The sources whose content changes, each with its position in the input.
    pub changed: BTreeMap<SourceId, (usize, SourceEdit)>,
    pub subjects: BTreeMap<WorkloadId, PlannedWorkload>,
    /// The other workloads of their namespaces, for which they may have to wait.
    pub others: Vec<Workload>,
    pub warnings: Vec<Finding>,
}

/// A workload that is in the input, or may use a source that changes.
pub struct PlannedWorkload {
    /// `None` if the apply creates it.
    pub before: Option<Workload>,
    pub after: Workload,
    pub position: Option<usize>,
    pub sources: Vec<SourceId>,
}

/// Each object's position and manifest. Of two for one object, the later is what stays.
type NamedManifest<'a, Id> = BTreeMap<Id, (usize, &'a Value)>;

pub async fn gather(
    session: &Session,
    manifests: &[Value],
    replace: bool,
) -> anyhow::Result<Scene> {
    let (sources, workloads) = sort_input(session, manifests);
    let mut scene = Scene::default();
    add_sources(session, &mut scene, sources, replace).await?;
    add_workloads(session, &mut scene, workloads).await?;

    let namespaces: BTreeSet<Name> = scene
        .changed
        .keys()
        .map(|id| id.namespace.clone())
        .collect();
    let lists = stream::iter(&namespaces).map(|namespace| session.neighbours(namespace));
    let lists: Vec<Vec<Workload>> = lists.buffered(CONCURRENCY).try_collect().await?;
    for workload in lists.into_iter().flatten() {
        let subject = || PlannedWorkload {
            before: Some(workload.clone()),
            after: workload.clone(),
            position: None,
            sources: Vec::new(),
        };
        scene
            .subjects
            .entry(workload.id.clone())
            .or_insert_with(subject);
    }
    let mut users = Users::default();
    scene
        .subjects
        .values()
        .for_each(|subject| users.insert(&subject.after));
    for id in scene.changed.keys() {
        for user in users.of(id) {
            scene
                .subjects
                .entry(user)
                .and_modify(|subject| subject.sources.push(id.clone()));
        }
    }
    let is_other =
        |_: &_, it: &mut PlannedWorkload| it.sources.is_empty() && !it.changes_template();
    let others = scene.subjects.extract_if(.., is_other);
    scene.others = others.map(|(_, other)| other.after).collect();

    // A missing source holds a restart back, whether or not it is in the input.
    let references = scene
        .subjects
        .values()
        .flat_map(|subject| &subject.after.template.references);
    let required = references.filter(|reference| {
        !reference.optional && reference.source.kind != SourceKind::SecretProviderClass
    });
    let required: Vec<SourceId> = required.map(|reference| reference.source.clone()).collect();
    session
        .stock(&mut [&mut scene.before, &mut scene.after], required)
        .await?;
    Ok(scene)
}

impl PlannedWorkload {
    pub fn changes_template(&self) -> bool {
        self.before
            .as_ref()
            .is_none_or(|before| before.template.digest != self.after.template.digest)
    }
}

/// The sources and the workloads among `manifests`.
pub(in crate::cli) fn sort_input<'a>(
    session: &Session,
    manifests: &'a [Value],
) -> (NamedManifest<'a, SourceId>, NamedManifest<'a, WorkloadId>) {
    let (mut sources, mut workloads) = (NamedManifest::new(), NamedManifest::new());
    for (position, manifest) in manifests.iter().enumerate() {
        let (api_version, kind) = (text(&manifest["apiVersion"]), text(&manifest["kind"]));
        let name = text(&manifest["metadata"]["name"]);
        let namespace = match text(&manifest["metadata"]["namespace"]) {
            "" => session.namespace.clone(),
            namespace => namespace.into(),
        };
        let source = [SourceKind::ConfigMap, SourceKind::Secret]
            .into_iter()
            .find(|known| api_version == "v1" && known.name() == kind);
        let workload = session
            .kinds
            .enabled()
            .iter()
            .find(|known| known.is_in(api_version, kind));
        let mut custom = session.fingerprinter.kinds.custom_sources().iter();
        let custom =
            custom.find(|it| it.entry.kind == kind && it.entry.group == group_of(api_version));
        if let Some(kind) = custom.filter(|_| !name.is_empty()) {
            sources.insert(
                session.custom_id(kind, namespace.clone(), name),
                (position, manifest),
            );
        }
        if name.is_empty() {
            continue;
        } else if let Some(kind) = source {
            sources.insert(SourceId::new(kind, namespace, name), (position, manifest));
        } else if let Some(kind) = workload {
            workloads.insert(
                WorkloadId::new(kind.clone(), namespace, name),
                (position, manifest),
            );
        }
    }
    (sources, workloads)
}

async fn add_sources(
    session: &Session,
    scene: &mut Scene,
    input: NamedManifest<'_, SourceId>,
    replace: bool,
) -> anyhow::Result<()> {
    let read =
        |(id, entry)| async move { anyhow::Ok((session.read_source(&id).await?, id, entry)) };
    let mut readings = stream::iter(input).map(read).buffered(CONCURRENCY);
    while let Some((reading, id, (position, manifest))) = readings.try_next().await? {
        let (live, before, change) = match &reading {
            Reading::Object(live) => (Some(live), Some(live), "changed"),
            Reading::Missing => (None, Some(&Value::Null), "created"),
            Reading::Forbidden => (None, None, "unknown"),
        };
        let mut after = applied(live, &placed(manifest, &id.namespace), replace);
        let keys = match session.fingerprinter.custom_kind_of(&id) {
            Some(kind) => {
                let members = |object| session.fingerprinter.members(kind, object);
                member_edits(before.map(members), &members(&after))
            }
            None => edits(id.kind, before, &after, manifest),
        };
        let mut differs = live.is_none() || keys.iter().any(|key| key.change != Edit::Kept);
        if let Some(live) = live.filter(|live| differs && live["immutable"] == true) {
            let message = format!("{id} is immutable, so the API server will refuse this change");
            scene.warnings.push(Finding::new("immutable", message));
            (after, differs) = (live.clone(), false);
        } else if !differs && !keys.is_empty() {
            let kept: Vec<&str> = keys.iter().map(|key| key.name.as_str()).collect();
            let kept = crate::text::truncate(&kept.join(", "), 200).into_owned();
            let message = format!(
                "{id} keeps keys that the manifest leaves out, since no earlier apply set them: {kept}"
            );
            scene.warnings.push(Finding::new("kept-keys", message));
        }
        scene.before.add(session, &id, &reading)?;
        scene.after.add(session, &id, &Reading::Object(after))?;
        if differs {
            let edit = SourceEdit {
                object: (&id).into(),
                change,
                keys,
            };
            scene.changed.insert(id, (position, edit));
        }
    }
    Ok(())
}

async fn add_workloads(
    session: &Session,
    scene: &mut Scene,
    input: NamedManifest<'_, WorkloadId>,
) -> anyhow::Result<()> {
    let read =
        |(id, entry)| async move { anyhow::Ok((session.read_workload(&id).await?, id, entry)) };
    let mut readings = stream::iter(input).map(read).buffered(CONCURRENCY);
    while let Some((reading, id, (position, manifest))) = readings.try_next().await? {
        let live = match &reading {
            Reading::Object(live) => Some(live),
            Reading::Missing => None,
            Reading::Forbidden => {
                session.note(format!(
                    "you may not read {} in namespace {}; they are left out",
                    id.kind.resource(),
                    id.namespace
                ));
                continue;
            }
        };
        let decode = |object: &Value| session.decode(&id.kind, object.to_string().as_bytes());
        let Some(mut after) = decode(&applied(live, &placed(manifest, &id.namespace), false))
        else {
            continue;
        };
        let mut before = live.and_then(decode);
        for workload in before.iter_mut().chain([&mut after]) {
            session.complete_template(workload).await?;
        }
        scene.subjects.insert(
            id,
            PlannedWorkload {
                before,
                after,
                position: Some(position),
                sources: Vec::new(),
            },
        );
    }
    Ok(())
}

/// The manifest in its namespace, without what an export carries and the server would not take.
fn placed(manifest: &Value, namespace: &str) -> Value {
    let mut manifest = manifest.clone();
    manifest
        .as_object_mut()
        .map(|fields| fields.remove("status"));
    if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|field, _| {
            matches!(
                field.as_str(),
                "name" | "labels" | "annotations" | "ownerReferences"
            )
        });
        metadata.insert("namespace".into(), namespace.into());
    }
    manifest
}
