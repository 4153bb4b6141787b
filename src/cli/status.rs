//! `reroll status`: a row for each opted-in workload. It reads workloads only.

use std::collections::BTreeMap;

use anyhow::bail;
use jiff::Timestamp;
use serde_json::json;

use super::args::{StatusArgs, StatusFormat};
use super::cluster::{Follower, Found, Session, Update, place};
use super::names::{self, AnyKind};
use super::output::{self, Line, Pipe, STRONG, Table};
use super::state::{ObjectRef, Standing, age, is_managed};
use crate::accessor::Kind;
use crate::fingerprint::Workload;

pub async fn run(session: &Session, args: &StatusArgs) -> anyhow::Result<()> {
    let kinds = if args.names.is_empty() {
        &session.fingerprinter.kinds
    } else {
        &session.kinds
    };
    let mut targets = names::parse(&args.names, kinds)?;
    let mut kinds: Vec<Kind> = Vec::new();
    for target in &targets {
        match &target.kind {
            AnyKind::Workload(kind) => kinds.extend((!kinds.contains(kind)).then(|| kind.clone())),
            AnyKind::Source(kind) => bail!(
                "status shows workloads; `explain {}/NAME` shows a source's users",
                kind.singular()
            ),
        }
    }
    targets.retain(|target| target.name.is_some());
    let mut named = Vec::new();
    for found in session.find(&targets, &args.selection).await? {
        if let Found::Workload(workload, _) = found {
            if !is_managed(session, &workload) {
                session.note(format!(
                    "{0} has not opted in; `explain {0}` says how",
                    workload.id
                ));
            }
            named.push(*workload);
        }
    }

    let scope = session.scope(args.selection.all_namespaces);
    let mut view = View {
        session,
        args,
        table: Table::default(),
        has_header: false,
        shown: BTreeMap::new(),
    };
    if !named.is_empty() && !args.watch {
        return view.print_all(named.iter()).map(drop);
    }
    let mut follower = Follower::new(session);
    let workloads = follower
        .add(&kinds, scope, args.selection.selector.as_ref())
        .await?;
    let is_wanted = |workload: &&Workload| {
        named.is_empty() || named.iter().any(|named| named.id == workload.id)
    };
    let mut pipe = view.print_all(workloads.iter().filter(is_wanted))?;
    if view.shown.is_empty() && named.is_empty() && !view.is_data() {
        session.note(format!("no workload {} has opted in", place(scope)));
    }
    while args.watch && pipe == Pipe::Open {
        match follower.next().await {
            Some(Update::Changed(workload)) if is_wanted(&&*workload) => {
                pipe = view.print_change(&workload)?
            }
            Some(Update::Changed(_)) => {}
            Some(Update::Deleted(id)) => drop(view.shown.remove(&(&id).into())),
            None => break,
        }
    }
    Ok(())
}

struct View<'a> {
    session: &'a Session,
    args: &'a StatusArgs,
    table: Table,
    has_header: bool,
    shown: BTreeMap<ObjectRef, Standing>,
}

impl View<'_> {
    fn is_data(&self) -> bool {
        matches!(
            self.args.output,
            Some(StatusFormat::Json | StatusFormat::Yaml)
        )
    }

    fn print_all<'w>(
        &mut self,
        workloads: impl Iterator<Item = &'w Workload>,
    ) -> anyhow::Result<Pipe> {
        let managed = workloads.filter(|workload| is_managed(self.session, workload));
        let standings = managed.map(|workload| Standing::of(self.session, workload));
        self.shown = standings
            .map(|standing| (standing.object.clone(), standing))
            .collect();
        self.print(&self.shown.values().cloned().collect::<Vec<_>>())
    }

    fn print_change(&mut self, workload: &Workload) -> anyhow::Result<Pipe> {
        let standing = Standing::of(self.session, workload);
        let before = self.shown.remove(&standing.object);
        if !is_managed(self.session, workload) {
            return Ok(Pipe::Open);
        }
        self.shown.insert(standing.object.clone(), standing.clone());
        match before.as_ref() == Some(&standing) {
            true => Ok(Pipe::Open),
            false => self.print(&[standing]),
        }
    }

    fn print(&mut self, standings: &[Standing]) -> anyhow::Result<Pipe> {
        let list = || json!({"items": standings, "notes": self.session.notes()});
        let each = standings.iter();
        let text = match (self.args.output, self.args.watch) {
            (Some(StatusFormat::Json), false) => output::json(&list())?,
            (Some(StatusFormat::Yaml), false) => output::yaml(&list())?,
            (Some(StatusFormat::Json), true) => {
                each.map(output::json_line).collect::<Result<_, _>>()?
            }
            (Some(StatusFormat::Yaml), true) => each
                .map(|item| Ok(format!("---\n{}", output::yaml(item)?)))
                .collect::<anyhow::Result<_>>()?,
            (Some(StatusFormat::Wide) | None, _) => self.rows(standings),
        };
        Ok(output::print(&text)?)
    }

    fn rows(&mut self, standings: &[Standing]) -> String {
        let (wide, now) = (
            self.args.output == Some(StatusFormat::Wide),
            Timestamp::now(),
        );
        let or_dash = |text: &str| Line::from(if text.is_empty() { "-" } else { text });
        let cells = |standing: &Standing| {
            let restarted = standing
                .last_restart
                .as_ref()
                .map(|last| format!("{} ago", age(last.at, now)));
            let is_quiet = standing.detail.is_empty() && !wide;
            [
                standing.object.namespace.as_str().into(),
                standing.object.short().into(),
                standing.state.line(),
                or_dash(standing.reason),
                or_dash(&restarted.unwrap_or_default()),
                standing.strategy.into(),
                or_dash(&standing.sources.join(",")),
                or_dash(standing.cause()),
                if is_quiet {
                    standing.cause()
                } else {
                    &standing.detail
                }
                .into(),
            ]
        };
        let header = [
            "NAMESPACE",
            "NAME",
            "STATE",
            "REASON",
            "RESTARTED",
            "STRATEGY",
            "SOURCES",
            "CAUSE",
            "DETAIL",
        ];
        let is_shown = [
            self.args.selection.all_namespaces,
            true,
            true,
            true,
            true,
            wide,
            wide,
            wide,
            true,
        ];
        let needs_header = !standings.is_empty() && !std::mem::replace(&mut self.has_header, true);
        let header = needs_header.then(|| header.map(|title| Line::styled(STRONG, title)));
        let shown = |row: [Line; 9]| {
            row.into_iter()
                .zip(is_shown)
                .filter(|(_, shown)| *shown)
                .map(|(cell, _)| cell)
                .collect()
        };
        let rows: Vec<Vec<Line>> = header
            .into_iter()
            .chain(standings.iter().map(cells))
            .map(shown)
            .collect();
        let mut page = output::page();
        self.table.add_rows(&mut page, &rows);
        page.text().to_owned()
    }
}
