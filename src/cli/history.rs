//! `reroll history`: the revisions of a pinned workload, the keys that changed in each, and who changed them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::HistoryArgs;
use super::cluster::{Found, Reading, Session};
use super::names;
use super::output::{self, Line, STRONG, Table};
use super::state::{ObjectRef, age};
use crate::accessor::collection;
use crate::clock;
use crate::decide::record::Record;
use crate::decide::{Change, ChangeKind, authors, describe_with_authors};
use crate::fingerprint::pin::PIN_LABEL;
use crate::fingerprint::{
    Author, Content, Marks, Name, RECORD_ANNOTATION, Revision, Source, SourceId, Workload,
};
use crate::index::{PinObject, Pins};
use crate::watch::{List, Query};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HistoryItem {
    /// As `kubectl rollout undo --to-revision` takes it.
    revision: i64,
    name: String,
    created: Timestamp,
    current: bool,
    /// Since the revision that was created before it.
    changes: Vec<ChangedKeys>,
    /// Its pod template differs from that one's in more than a marker.
    deployed: bool,
    /// The sources whose snapshots are missing, or cannot be read.
    unknown: Vec<String>,
    #[serde(skip)]
    summary: String,
}

#[derive(Serialize)]
struct ChangedKeys {
    source: String,
    keys: Vec<String>,
    by: Option<Arc<Author>>,
}

/// What can say who made a revision's changes.
#[derive(Default)]
struct Witnesses {
    /// By revision. Kubernetes copies a workload's annotations to it, and so its record.
    records: BTreeMap<Name, Record>,
    /// The sources as they are now.
    sources: BTreeMap<SourceId, Source>,
}

/// `None` for a snapshot that we could not read.
type Contents = BTreeMap<SourceId, Option<Content>>;

pub async fn run(session: &Session, args: &HistoryArgs) -> anyhow::Result<()> {
    let targets = names::parse(&args.names, &session.kinds)?;
    let found = session.find(&targets, &args.selection).await?;
    let [Found::Workload(workload, _)] = found.as_slice() else {
        bail!("history takes one workload, such as deploy/web");
    };
    session.note_assumptions();
    let mut witnesses = Witnesses::default();
    let pins = revisions(session, workload, &mut witnesses).await?;
    let mut revisions: Vec<_> = pins
        .revisions_of(workload)
        .filter(|it| it.pin.is_some())
        .collect();
    if revisions.is_empty() {
        bail!(
            "{} has no pinned revision: that needs the label {PIN_LABEL} on its pod template, and a controller with --pinning",
            workload.id
        );
    }
    revisions.sort_by_key(|it| (it.created, it.number));

    let pinned = revisions.iter().flat_map(|it| it.snapshots());
    for id in BTreeSet::from_iter(pinned.map(|(source, _)| &source.id)) {
        if let Reading::Object(object) = session.read_source(id).await? {
            let json = object.to_string();
            let source = session.fingerprinter.any_source(id, json.as_bytes())?;
            witnesses.sources.insert(id.clone(), source);
        }
    }

    let (mut items, mut before) = (Vec::new(), None);
    for revision in revisions {
        let contents = contents(session, revision).await?;
        let is_current = pins
            .current(workload)
            .is_some_and(|it| Arc::ptr_eq(it, revision));
        let author_of = |change: &Change, earlier: &Revision| {
            let recorded = witnesses.recorded_author(change, revision, earlier);
            recorded.or_else(|| witnesses.present_author(session, change, revision, &contents))
        };
        items.push(item(
            revision,
            &contents,
            before.as_ref(),
            is_current,
            author_of,
        ));
        before = Some((&**revision, contents));
    }
    match args.output {
        Some(format) => {
            let workload = ObjectRef::from(&workload.id);
            output::print_data(
                format,
                &json!({"workload": workload, "items": items, "notes": session.notes()}),
            )
        }
        None => Ok(output::print(&table(&items)).map(drop)?),
    }
}

async fn revisions(
    session: &Session,
    workload: &Workload,
    witnesses: &mut Witnesses,
) -> anyhow::Result<Pins> {
    let Some(kind) = workload.id.kind.revisions else {
        bail!(
            "a {} has no revisions that can be pinned",
            workload.id.kind.name
        );
    };
    let path = collection("apps/v1", kind.plural(), Some(&workload.id.namespace));
    let mut list = List::new(&session.api, Query::new(path).labelled(PIN_LABEL));
    let mut pins = Pins::default();
    while let Some(json) = list
        .next()
        .await
        .with_context(|| format!("cannot list {}", kind.plural()))?
    {
        let revision = session.fingerprinter.revision(kind, &json)?;
        let object: Value = serde_json::from_slice(&json).unwrap_or_default();
        let record = object["metadata"]["annotations"][RECORD_ANNOTATION].as_str();
        if let Some(Ok(record)) = record.map(Record::parse) {
            witnesses.records.insert(revision.id.name.clone(), record);
        }
        pins.insert(PinObject::Revision(revision.into()), 0);
    }
    Ok(pins)
}

impl Witnesses {
    /// For a revision that a restart made. One that is returned to gets a later restart's record,
    /// which its marker gives away.
    fn recorded_author(
        &self,
        change: &Change,
        revision: &Revision,
        earlier: &Revision,
    ) -> Option<Arc<Author>> {
        let record = self.records.get(&revision.id.name)?;
        let last = record.body.notes.last.as_ref()?;
        let marker = last.marker.as_deref()?;
        let made_it = has_marker(&revision.marks, marker) && !has_marker(&earlier.marks, marker);
        let mut causes = last.causes(&revision.id.namespace).into_iter();
        let cause = causes.find(|it| it.touches_same_content(change))?;
        cause.author.filter(|_| made_it)
    }

    /// For any other, as long as the source has not been written since.
    fn present_author(
        &self,
        session: &Session,
        change: &Change,
        revision: &Revision,
        contents: &Contents,
    ) -> Option<Arc<Author>> {
        let (id, kinds) = (&change.source, &session.fingerprinter.kinds);
        let (source, snapshot) = (self.sources.get(id)?, contents.get(id)?.as_ref()?);
        let is_kept = |key: &Name| source.content.get(key) == snapshot.get(key);
        let fields = source.managed_fields.as_deref();
        let author = authors(id, Some(&source.content), fields, kinds)(&change.keys)?;
        (change.keys.iter().all(is_kept) && author.at.as_second() <= revision.created)
            .then_some(author)
    }
}

fn has_marker(marks: &Marks, marker: &str) -> bool {
    let mut annotations = marks.annotations.iter().flatten();
    annotations.any(|it| it.contains(marker))
        || marks.variables.iter().any(|(.., it)| it["value"] == marker)
}

async fn contents(session: &Session, revision: &Revision) -> anyhow::Result<Contents> {
    let mut contents = Contents::new();
    for (source, id) in revision.snapshots() {
        let content = match session.read_source(&id).await? {
            Reading::Object(object) => Some(
                session
                    .fingerprinter
                    .snapshot(id.kind, object.to_string().as_bytes())?
                    .content,
            ),
            _ => None,
        };
        contents.insert(source.id.clone(), content);
    }
    Ok(contents)
}

fn item(
    revision: &Revision,
    contents: &Contents,
    before: Option<&(&Revision, Contents)>,
    current: bool,
    author_of: impl Fn(&Change, &Revision) -> Option<Arc<Author>>,
) -> HistoryItem {
    let change = |(source, content): (&SourceId, &Option<Content>)| {
        let keys = before?
            .1
            .get(source)?
            .as_ref()?
            .changed_keys(content.as_ref()?);
        let mut change = (!keys.is_empty()).then(|| Change {
            keys,
            kind: ChangeKind::Changed,
            ..Change::of_unknown_keys(source.clone())
        })?;
        change.author = author_of(&change, before?.0);
        Some(change)
    };
    let changes: Vec<Change> = contents.iter().filter_map(change).collect();
    let unknown = contents.iter().filter(|(_, content)| content.is_none());
    let unknown: Vec<String> = unknown.map(|(source, _)| source.to_string()).collect();
    let unmarked = |it: &Revision| it.pin.as_ref().map(|pin| pin.unmarked);
    let deployed = before.is_some_and(|(before, _)| unmarked(before) != unmarked(revision));
    let remarks = [
        before.is_none().then(|| "the oldest that is kept".into()),
        deployed.then(|| "its pod template changed".into()),
        (!changes.is_empty()).then(|| describe_with_authors(&changes, &revision.id.namespace)),
        (!unknown.is_empty())
            .then(|| format!("cannot read its snapshot of {}", unknown.join(", "))),
    ];
    let listed = |change: &Change| ChangedKeys {
        source: change.source.to_string(),
        keys: change.keys.iter().map(ToString::to_string).collect(),
        by: change.author.clone(),
    };
    HistoryItem {
        revision: revision.number,
        name: revision.id.name.to_string(),
        created: Timestamp::from_second(revision.created).unwrap_or_default(),
        current,
        changes: changes.iter().map(listed).collect(),
        deployed,
        unknown,
        summary: remarks
            .into_iter()
            .flatten()
            .collect::<Vec<String>>()
            .join("; "),
    }
}

fn table(items: &[HistoryItem]) -> String {
    let header =
        ["REVISION", "NAME", "AGE", "CURRENT", "CHANGE"].map(|it| Line::styled(STRONG, it));
    let row = |it: &HistoryItem| {
        let age = age(it.created, clock::now());
        let summary = if it.summary.is_empty() {
            "no pinned key changed"
        } else {
            &it.summary
        };
        let cells = [
            &*it.revision.to_string(),
            &it.name,
            &age,
            if it.current { "*" } else { "" },
            summary,
        ];
        cells.map(Line::from).into()
    };
    let rows: Vec<Vec<Line>> = [header.into()]
        .into_iter()
        .chain(items.iter().map(row))
        .collect();
    let mut page = output::page();
    Table::default().add_rows(&mut page, &rows);
    page.text().to_owned()
}
