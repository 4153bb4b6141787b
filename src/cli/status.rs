//! `reroll status`: a row for each opted-in workload. It reads no source.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::bail;
use clap::ValueEnum;
use futures::FutureExt;
use serde_json::json;
use tokio::time::Instant;

use super::args::{StatusArgs, StatusFormat};
use super::cluster::{Follower, Found, Neighbours, RecentPods, RecordWarnings, Session, place};
use super::names::{self, AnyKind, Target};
use super::output::{self, Line, Pipe, STRONG, Table};
use super::state::{ObjectRef, Standing, age, is_managed};
use crate::accessor::Kind;
use crate::clock;
use crate::engine::{Snapshot, State};
use crate::fingerprint::{Workload, WorkloadId};

/// A wait can end by the clock, with no write to any workload.
const REFRESH: Duration = Duration::from_secs(30);
/// Each round looks at every workload, so the updates of this long share one.
const BATCH: Duration = Duration::from_millis(50);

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
            AnyKind::Source(kind) => bail!(is_a_source(session, kind.singular(), target)),
            AnyKind::CustomSource(kind) => bail!(is_a_source(session, kind, target)),
        }
    }
    targets.retain(|target| target.name.is_some());
    let mut named = Vec::new();
    for found in session.find(&targets, &args.selection).await? {
        if let Found::Workload(workload, _) = found {
            if !is_managed(session, &workload) {
                session.note(not_opted_in(session, &workload.id));
            }
            named.push(*workload);
        }
    }

    session
        .installation
        .absence()
        .into_iter()
        .for_each(|it| session.note(it));
    let scope = session.scope(args.selection.all_namespaces);
    let selector = args.selection.selector.as_ref();
    let mut follower = Follower::new(session);
    let names: Vec<WorkloadId> = named.iter().map(|workload| workload.id.clone()).collect();
    let list = async {
        match named.is_empty() || args.watch {
            true => follower.add(&kinds, scope, selector).await,
            false => Ok(named),
        }
    };
    let (listed, warnings) = futures::join!(list, RecordWarnings::find(session, scope));
    let by_id = |workload: Workload| (workload.id.clone(), workload);
    let mut workloads: BTreeMap<WorkloadId, Workload> = listed?.into_iter().map(by_id).collect();
    let has_all = args.names.is_empty() && selector.is_none();
    let mut neighbours = Neighbours::new(session, has_all.then_some(scope));
    let mut view = View {
        session,
        args,
        warnings,
        pods: RecentPods::default(),
        table: Table::default(),
        has_header: false,
        shown: BTreeMap::new(),
    };

    let mut refresh_at = Instant::now() + REFRESH;
    for round in 0_u64.. {
        let snapshot = neighbours.snapshot(workloads.values()).await;
        let wanted = workloads
            .values()
            .filter(|it| names.is_empty() || names.contains(&it.id));
        view.pods.add(session, wanted.clone()).await;
        let pipe = view.print_news(&snapshot, wanted)?;
        if round == 0 && view.shown.is_empty() && names.is_empty() && !view.is_data() {
            session.note(format!("no workload {} has opted in", place(scope)));
        }
        if !args.watch || pipe != Pipe::Open {
            break;
        }
        let mut next = tokio::select! {
            update = follower.next() => if update.is_some() { update } else { break },
            () = neighbours.changed() => None,
            () = tokio::time::sleep_until(refresh_at) => {
                refresh_at = Instant::now() + REFRESH;
                view.pods = RecentPods::default();
                view.warnings = RecordWarnings::find(session, scope).await;
                None
            }
        };
        tokio::time::sleep(BATCH).await;
        while let Some(update) = next {
            update.apply_to(&mut workloads);
            next = follower.next().now_or_never().flatten();
        }
    }
    Ok(())
}

fn is_a_source(session: &Session, kind: &str, target: &Target) -> String {
    let name = target.name.as_ref().map(|name| format!("{kind}/{name}"));
    let explain = session.command(
        "explain",
        &name.as_deref().unwrap_or(kind),
        &session.namespace,
    );
    format!("status shows workloads; `{explain}` shows a source's users")
}

pub(super) fn not_opted_in(session: &Session, id: &WorkloadId) -> String {
    let explain = session.command("explain", id, &id.namespace);
    format!("{id} has not opted in; `{explain}` says how")
}

struct View<'a> {
    session: &'a Session,
    args: &'a StatusArgs,
    warnings: RecordWarnings,
    pods: RecentPods,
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

    /// Prints the workloads that do not stand as they were last shown.
    fn print_news<'w>(
        &mut self,
        snapshot: &Snapshot,
        workloads: impl Iterator<Item = &'w Workload>,
    ) -> anyhow::Result<Pipe> {
        let managed = workloads.filter(|workload| is_managed(self.session, workload));
        let standings = managed.map(|workload| self.standing(snapshot, workload));
        let shown = standings.map(|it| (it.object.clone(), it)).collect();
        let before = std::mem::replace(&mut self.shown, shown);
        let is_news = |standing: &&Standing| before.get(&standing.object) != Some(standing);
        let states = &self.args.states;
        let is_wanted = |it: &&Standing| states.is_empty() || states.contains(&it.state);
        let news = self.shown.values().filter(is_news).filter(is_wanted);
        let mut news: Vec<Standing> = news.cloned().collect();
        if !self.is_data() {
            news.sort_by_key(|it| it.state != State::Failed);
        }
        self.print(&news)
    }

    /// How many workloads are in each state, those that `--state` hides included.
    fn counts(&self) -> impl Iterator<Item = (State, usize)> {
        let count = |state| self.shown.values().filter(|it| it.state == state).count();
        State::value_variants()
            .iter()
            .map(move |&state| (state, count(state)))
    }

    /// `12 workloads: 1 failed, 11 waiting`
    fn summary(&self) -> Line {
        let total = Line::styled(STRONG, &output::count(self.shown.len(), "workload"));
        let counts = self.counts().filter(|(_, count)| *count > 0).enumerate();
        counts.fold(total, |line, (position, (state, count))| {
            let (style, word) = state.word();
            line.plain(if position == 0 { ": " } else { ", " })
                .then(style, &format!("{count} {word}"))
        })
    }

    fn standing(&self, snapshot: &Snapshot, workload: &Workload) -> Standing {
        Standing::of(self.session, snapshot, workload)
            .warned(self.warnings.of(workload))
            .exposed(&self.pods, snapshot, workload)
    }

    fn print(&mut self, standings: &[Standing]) -> anyhow::Result<Pipe> {
        let list = || {
            let counts = self.counts().map(|(state, count)| (state.word().1, count));
            json!({
                "items": standings,
                "counts": counts.collect::<BTreeMap<_, _>>(),
                "controller": self.session.installation.liveness().as_str(),
                "notes": self.session.notes(),
            })
        };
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
        let (wide, now) = (self.args.output == Some(StatusFormat::Wide), clock::now());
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
                match standing.exposure() {
                    _ if is_quiet => standing.cause().into(),
                    Some(exposure) => format!("{}; {exposure}", standing.detail).into(),
                    None => standing.detail.as_str().into(),
                },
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
        if !self.args.watch && !self.shown.is_empty() {
            page.gap();
            page.wrapped("", "  ", &self.summary());
        }
        page.text().to_owned()
    }
}
