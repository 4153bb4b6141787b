//! `reroll history`: the revisions of a pinned workload, and the keys that changed in each.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::args::HistoryArgs;
use super::cluster::{Found, Reading, Session};
use super::names;
use super::output::{self, Line, STRONG, Table};
use super::state::{ObjectRef, age};
use crate::accessor::collection;
use crate::decide::{Change, ChangeKind, describe};
use crate::fingerprint::pin::PIN_LABEL;
use crate::fingerprint::{Content, Revision, SourceId, Workload};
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
    let pins = revisions(session, workload).await?;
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

    let (mut items, mut before) = (Vec::new(), None);
    for revision in revisions {
        let contents = contents(session, revision).await?;
        let is_current = pins
            .current(workload)
            .is_some_and(|it| Arc::ptr_eq(it, revision));
        items.push(item(revision, &contents, before.as_ref(), is_current));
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

async fn revisions(session: &Session, workload: &Workload) -> anyhow::Result<Pins> {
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
        pins.insert(
            PinObject::Revision(session.fingerprinter.revision(kind, &json)?.into()),
            0,
        );
    }
    Ok(pins)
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
) -> HistoryItem {
    let change = |(source, content): (&SourceId, &Option<Content>)| {
        let keys = before?
            .1
            .get(source)?
            .as_ref()?
            .changed_keys(content.as_ref()?);
        (!keys.is_empty()).then(|| Change {
            keys,
            kind: ChangeKind::Changed,
            ..Change::of_unknown_keys(source.clone())
        })
    };
    let changes: Vec<Change> = contents.iter().filter_map(change).collect();
    let unknown = contents.iter().filter(|(_, content)| content.is_none());
    let unknown: Vec<String> = unknown.map(|(source, _)| source.to_string()).collect();
    let unmarked = |it: &Revision| it.pin.as_ref().map(|pin| pin.unmarked);
    let deployed = before.is_some_and(|(before, _)| unmarked(before) != unmarked(revision));
    let remarks = [
        before.is_none().then(|| "the oldest that is kept".into()),
        deployed.then(|| "its pod template changed".into()),
        (!changes.is_empty()).then(|| describe(&changes, &revision.id.namespace)),
        (!unknown.is_empty())
            .then(|| format!("cannot read its snapshot of {}", unknown.join(", "))),
    ];
    let listed = |change: &Change| ChangedKeys {
        source: change.source.to_string(),
        keys: change.keys.iter().map(ToString::to_string).collect(),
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
        let age = age(it.created, Timestamp::now());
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
