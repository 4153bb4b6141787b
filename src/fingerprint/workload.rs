//! A workload of any kind, reduced to its policy, its template, its record and its progress.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::metadata::Metadata;
use super::policy::Problem;
use super::references::CountedVolumes;
use super::{
    DecodeError, Digest, Fingerprinter, Name, Operator, Pin, Policy, Reference, SourceKind,
    Template, WorkloadId, policy, template,
};
use crate::accessor::json::{items, text};
use crate::accessor::{Kind, Origin, Progress, Restart, Status};
use crate::settings::Strategy;
use crate::text::{printable, truncate};

pub const RECORD_ANNOTATION: &str = "reroll/state";
pub const REQUEST_ANNOTATION: &str = "reroll/request";
/// A request is `VERB:TOKEN`. Any other verb asks only for an answer.
pub(crate) const RELEASE_VERB: &str = "release";
/// On a CronJob's run: a digest of the content that it was started for.
pub const CONTENT_ANNOTATION: &str = "reroll/content";

const MAX_REQUEST_BYTES: usize = 128;
const PROPAGATES_RECORD: &str = "its operator would copy reroll's record to the pods";

#[derive(Clone, Debug)]
pub struct Workload {
    pub id: WorkloadId,
    pub uid: Name,
    /// The resourceVersion.
    pub version: u64,
    pub generation: i64,
    pub deleting: bool,
    pub has_annotations: bool,
    /// Why this workload is left alone whatever its annotations say.
    pub exempt: Option<&'static str>,
    pub policy: Arc<Policy>,
    pub template: Arc<Template>,
    /// The Deployment whose template a Rollout borrows. Until [`Self::with_template`] supplies it,
    /// `template` is empty.
    pub template_of: Option<Name>,
    /// The value of the kind's restart field or restart annotation.
    pub restart_at: Option<Name>,
    /// Reloader's `paused-at`. One that cannot be read counts as long past.
    pub paused_at: Option<Timestamp>,
    pub record: Option<Box<str>>,
    pub request: Option<Name>,
    pub status: Status,
    /// Set for a Job that a CronJob owns.
    pub run: Option<Box<Run>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub cronjob: Name,
    pub cronjob_uid: Name,
    /// Set if we started it.
    pub content: Option<Name>,
    /// In Unix seconds.
    pub created: i64,
}

impl Workload {
    pub fn is_opted_in(&self) -> bool {
        self.exempt.is_none() && self.policy.is_opted_in()
    }

    /// The problems with its annotations that matter. Few do for a workload that is exempt.
    pub(crate) fn problems(&self) -> &[Problem] {
        match self.exempt {
            None | Some(PROPAGATES_RECORD) => &self.policy.problems,
            Some(_) => &[],
        }
    }

    /// The operator of a workload whose user has asked for restarts, and may not get them right.
    pub(crate) fn misplaced_under(&self) -> Option<&Operator> {
        let policy = &self.policy;
        let is_deliberate = policy.strategy == Strategy::Evict
            && self.exempt.is_none()
            && policy.operator.iter().any(|it| it.watched.is_some());
        let is_annotated = policy.is_opted_in() && !policy.is_implicit();
        policy
            .operator
            .as_deref()
            .filter(|_| is_annotated && !is_deliberate)
    }

    /// Identifies the text of its record.
    pub(crate) fn record_digest(&self) -> Option<Digest> {
        self.record.as_deref().map(Digest::of_record)
    }

    pub fn requests_release(&self) -> bool {
        let parts = self
            .request
            .as_deref()
            .and_then(|text| text.split_once(':'));
        parts.is_some_and(|(verb, _)| verb == RELEASE_VERB)
    }

    /// False until the Deployment that lends it, or the pods that stand in for it, have been seen.
    pub fn has_template(&self) -> bool {
        match self.id.kind.is_described_by_pods() {
            true => !self.template.owners.is_empty(),
            false => !self.lacks_lender(),
        }
    }

    /// Whether it borrows a template that we have not seen.
    pub(crate) fn lacks_lender(&self) -> bool {
        self.template_of.is_some() && self.template.containers.is_empty()
    }

    /// Whether `object`, a view of this workload, has the same pod template.
    pub(crate) fn has_template_of(&self, object: &Value) -> bool {
        match self.id.kind.is_described_by_pods() {
            // Any part of the spec may be what the operator builds the pods from.
            true => object["metadata"]["generation"] == self.generation,
            false => template::digest(self.id.kind.template_in(object)) == self.template.digest,
        }
    }

    /// Only `--auto-reload-all` has opted it in, and its pods use no source.
    pub(crate) fn has_nothing_to_record(&self) -> bool {
        self.policy.is_implicit() && self.template.references.is_empty() && self.has_template()
    }

    pub(crate) fn mounts_a_class(&self) -> bool {
        let is_class = |it: &Reference| it.source.kind == SourceKind::SecretProviderClass;
        self.template.references.iter().any(is_class)
    }

    /// Whether a missing Secret may be one that the CSI driver makes only while a pod runs.
    pub(crate) fn may_await_synced_secret(&self) -> bool {
        let may_have_no_pod = match self.id.kind.restart {
            Restart::Trigger => true,
            Restart::Recreate => self.status.progress(self.generation) != Progress::Rolling,
            Restart::Patch => self.status.replicas == Some(0),
        };
        may_have_no_pod && self.mounts_a_class()
    }

    #[must_use]
    pub fn with_template(mut self, template: Arc<Template>) -> Self {
        self.template = template;
        self
    }

    /// What restarts have left on the workload, ours or Reloader's.
    pub fn markers(&self) -> impl Iterator<Item = &Name> {
        self.template.markers.iter().chain(&self.restart_at)
    }

    pub fn has_marker(&self, marker: &str) -> bool {
        self.markers().any(|found| &**found == marker)
    }
}

impl Fingerprinter {
    /// Only malformed metadata is an error. Elsewhere a field of the wrong type reads as absent.
    pub fn workload(&self, kind: &Kind, json: &[u8]) -> Result<Workload, DecodeError> {
        let WorkloadObject { metadata, rest } = serde_json::from_slice(json)?;
        let namespace = self.sharing.name(&metadata.namespace);
        let id = WorkloadId::new(kind.clone(), namespace, &*metadata.name);
        let template = kind.template_in(&rest);
        let mut policy = policy::read(self, &id, &metadata, template);

        let borrowed = &rest["spec"]["workloadRef"];
        let borrows = kind.may_borrow_template && borrowed["kind"] == "Deployment";
        policy.by_field |= borrows;
        let lacks_template = kind.origin != Origin::BuiltIn
            && !borrows
            && !kind.is_described_by_pods()
            && !template["spec"].is_object();
        if lacks_template && policy.is_opted_in() {
            // A marker written there would replace whatever the object has in its place.
            let problem = Problem {
                annotation: "podTemplate".into(),
                value: printable(&kind.pod_template).into(),
                why: "this object has no pod template there".into(),
                holds: true,
            };
            policy.problems = policy.problems.into_iter().chain([problem]).collect();
        }
        let restart_at = match kind.restart_annotation() {
            Some(it) if it.target == "object" => metadata.annotation(&it.key),
            Some(it) => it
                .map()
                .and_then(|map| rest.pointer(map)?[&it.key].as_str()),
            None => kind.restart_field.and_then(|it| rest.pointer(it)?.as_str()),
        };
        let record = metadata.annotation(RECORD_ANNOTATION);
        let is_noticed =
            kind.restart == Restart::Patch && (policy.is_opted_in() || record.is_some());
        policy.operator = is_noticed
            .then(|| self.operator(&metadata, template))
            .flatten()
            .map(Box::new);
        let own_strategy = metadata
            .annotation(policy::STRATEGY)
            .and_then(|it| it.parse().ok());
        let propagation = record_propagation(kind, &metadata).filter(|_| is_noticed);
        let is_propagated = propagation.is_some();
        policy.problems = propagation.map_or(policy.problems, |it| [it].into());
        let is_left_to_owner = policy.operator.iter().any(|it| it.takes_over(own_strategy));
        let paused_at = metadata.annotation(&self.settings.pause_deployment_time_annotation);
        let request = metadata.annotation(REQUEST_ANNOTATION);
        let is_job = kind.restart == Restart::Recreate;
        let cronjob = metadata
            .controller()
            .filter(|owner| is_job && owner.kind == "CronJob");

        let volumes = match policy.is_wave {
            true => CountedVolumes::All,
            false => CountedVolumes::Mounted,
        };
        let mut status = kind.status(&rest);
        status.orphans_pods = metadata.orphans_dependents() && kind.restart == Restart::Patch;
        if metadata.labels.iter().any(|it| it.kueue_queue.is_some()) && is_job {
            // It is suspended until Kueue admits it, and waits for no person.
            status.on_hold = None;
        }
        let count = |containers: &str| items(&template["spec"][containers]).len();
        status.has_sole_container = count("containers") + count("initContainers") == 1;

        Ok(Workload {
            uid: (*metadata.uid).into(),
            version: metadata.version()?,
            generation: metadata.generation,
            deleting: metadata.is_deleting(),
            has_annotations: metadata
                .annotations
                .as_ref()
                .is_some_and(|map| !map.is_empty()),
            exempt: if is_job {
                job_exemption(&metadata)
            } else if is_propagated {
                Some(PROPAGATES_RECORD)
            } else {
                is_left_to_owner.then_some(Operator::EXEMPTION)
            },
            policy: self.sharing.policy(policy),
            template: Arc::new(if borrows || kind.is_described_by_pods() {
                Template::default()
            } else {
                let mut reduced =
                    Template::new(template, &rest["spec"]["selector"], &id.namespace, volumes);
                let pin = Pin::read(template, &reduced, &id.namespace, self.settings.pinning);
                reduced.pin = pin.filter(|_| kind.revisions.is_some()).map(Box::new);
                reduced
            }),
            template_of: borrows.then(|| text(&borrowed["name"]).into()),
            restart_at: restart_at.map(Name::from),
            paused_at: paused_at
                .filter(|_| kind.pausable)
                .map(|time| time.trim().parse().unwrap_or_default()),
            // An operator may copy its resource's record here, and would put it back if we removed it.
            record: record
                .filter(|_| !is_left_to_owner && !is_propagated)
                .map(Box::from),
            request: request.map(|request| truncate(request, MAX_REQUEST_BYTES).into()),
            status,
            run: cronjob.map(|owner| {
                Box::new(Run {
                    cronjob: owner.name.as_str().into(),
                    cronjob_uid: owner.uid.as_str().into(),
                    content: metadata.annotation(CONTENT_ANNOTATION).map(Name::from),
                    created: metadata.created(),
                })
            }),
            id,
        })
    }
}

/// Each write of the record would restart the pods, and each restart is followed by a write.
fn record_propagation(kind: &Kind, metadata: &Metadata) -> Option<Problem> {
    let annotation = kind.entry.as_ref()?.propagation_annotation.as_ref()?;
    let mut copied = policy::list_items(metadata.annotation(annotation)?);
    let value = copied.find(|it| ["*", RECORD_ANNOTATION].contains(it))?;
    Some(Problem {
        annotation: annotation.clone(),
        value: value.into(),
        why: format!(
            "the operator would copy {RECORD_ANNOTATION} to the pods, and so restart them for ever; list the other annotations by name"
        ),
        holds: true,
    })
}

fn job_exemption(metadata: &Metadata) -> Option<&'static str> {
    if metadata.controller().is_some() {
        Some("another controller owns this Job")
    } else if metadata.hook_phases().next().is_some() {
        Some("this Job is a hook")
    } else {
        None
    }
}

/// Splits off the metadata, whose `managedFields` is often most of the object. The rest stays
/// untyped so that the accessor can find its way through any kind.
pub(super) struct WorkloadObject<'a> {
    pub metadata: Metadata<'a>,
    pub rest: Value,
}

impl<'de> Deserialize<'de> for WorkloadObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = WorkloadObject<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (mut metadata, mut rest) = (Metadata::default(), Map::new());
        while let Some(name) = fields.next_key::<String>()? {
            if name == "metadata" {
                metadata = fields.next_value()?;
            } else {
                rest.insert(name, fields.next_value()?);
            }
        }
        Ok(WorkloadObject {
            metadata,
            rest: rest.into(),
        })
    }
}
