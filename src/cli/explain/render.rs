//! An explanation as a tree.

use super::link::{KeyVerdict, Link};
use super::{Explanation, OfSource, OfWorkload};
use crate::cli::output::{FAINT, GOOD, Line, PENDING, Page, STRONG, Tree};
use crate::cli::state::{ObjectRef, Standing, age};
use crate::clock;
use crate::engine::{Delivery, State};
use crate::fingerprint::Author;

/// Past this many keys, a line gives the number of the rest.
const MAX_KEYS_SHOWN: usize = 24;

pub(super) fn explanation(page: &mut Page, explanation: &Explanation) {
    let (tree, findings) = match explanation {
        Explanation::Workload(workload) => (of_workload(workload), &workload.findings),
        Explanation::Source(source) => (of_source(source), &source.findings),
    };
    page.tree(&tree);
    for finding in findings {
        page.gap();
        finding.render(page);
    }
}

fn heading(object: &ObjectRef) -> Line {
    Line::styled(STRONG, &object.short()).plain(&format!(" in {}", object.namespace))
}

fn of_workload(workload: &OfWorkload) -> Tree {
    let lead = heading(&workload.object).plain(" is ");
    let mut children = Vec::new();
    if let Some(last) = workload
        .status
        .as_ref()
        .and_then(|status| status.last_restart.as_ref())
    {
        let (ago, outcome) = (age(last.at, clock::now()), last.outcome.as_str());
        children.push(Tree::leaf(format!(
            "last restart {ago} ago ({outcome}): {}",
            workload.cause
        )));
    }
    let exposure = workload.status.as_ref().and_then(Standing::exposure);
    children.extend(exposure.map(Tree::leaf));
    if !workload.pacing.is_empty() {
        children.push(Tree::leaf(workload.pacing.join(", ")));
    }
    if workload.sources.is_empty() {
        children.push(Tree::leaf("it uses no ConfigMap or Secret"));
    }
    for source in &workload.sources {
        let remark = match source.exists {
            Some(true) => "",
            Some(false) => " (does not exist)",
            None => " (you may not read it)",
        };
        let name = Line::styled(STRONG, &source.object.seen_from(&workload.object.namespace))
            .then(PENDING, remark);
        let mut tree = branch(name, source, [" counts", " is skipped"]);
        tree.children
            .extend(source.last_write.as_deref().map(written));
        children.push(tree);
    }
    let line = match &workload.status {
        Some(status) => status.summary(lead),
        None => lead.then(PENDING, "not opted in"),
    };
    Tree { line, children }
}

fn of_source(source: &OfSource) -> Tree {
    let line = heading(&source.object).plain(&match source.exists {
        Some(true) if source.keys.is_empty() => String::new(),
        Some(true) => format!(
            ", with {}",
            key_list(source.keys.iter().map(String::as_str).collect())
        ),
        Some(false) => " does not exist".into(),
        None => " (you may not read it)".into(),
    });
    let user = |user: &Link| {
        let name = Line::styled(STRONG, &user.object.seen_from(&source.object.namespace));
        let status = user.status.as_ref().filter(|_| user.counts);
        let verb = match user.delivery {
            Delivery::Notify => " is reported",
            Delivery::Recreate(_) => " is recreated",
            Delivery::Trigger(_) => " runs",
            Delivery::Template(_) | Delivery::Field(_) | Delivery::Evict | Delivery::Request => {
                " restarts"
            }
        };
        let mut tree = branch(name, user, [verb, " does not restart"]);
        let unsettled = status.filter(|status| status.state != State::Current);
        tree.children
            .extend(unsettled.map(|status| Tree::leaf(status.summary("now ".into()))));
        tree.children
            .extend(unsettled.and_then(Standing::exposure).map(Tree::leaf));
        tree
    };
    let mut children: Vec<Tree> = source.workloads.iter().map(user).collect();
    if children.is_empty() {
        children.push(Tree::leaf("no workload uses or names it"));
    }
    children.splice(..0, source.last_write.as_deref().map(written));
    Tree { line, children }
}

fn written(author: &Author) -> Tree {
    Tree::leaf(Line::styled(FAINT, &format!("last written {author}")))
}

fn branch(name: Line, link: &Link, [counts, is_skipped]: [&str; 2]) -> Tree {
    let name = name.then(FAINT, if link.pinned { " (pinned)" } else { "" });
    if !link.counts {
        return Tree::leaf(name.then(FAINT, &format!("{is_skipped}: {}", link.why)));
    }
    let mut keys: Vec<&KeyVerdict> = link.keys.iter().collect();
    keys.sort_by_key(|key| (!key.counts, key.why));
    let group = |keys: &[&KeyVerdict]| {
        let (first, names) = (
            keys.first()?,
            key_list(keys.iter().map(|key| &*key.name).collect()),
        );
        Some(Tree::leaf(match (first.counts, first.why) {
            (true, "") if link.all_keys => {
                Line::styled(GOOD, "+ ").plain(&format!("{names}, and any that is added"))
            }
            (true, "") => Line::styled(GOOD, "+ ").plain(&names),
            (true, why) => Line::styled(PENDING, "+ ").plain(&format!("{names}: {why}")),
            (false, why) => Line::styled(FAINT, &format!("- {names}: {why}")),
        }))
    };
    let mut children: Vec<Tree> = keys
        .chunk_by(|a, b| (a.counts, a.why) == (b.counts, b.why))
        .filter_map(group)
        .collect();
    if children.is_empty() && link.all_keys {
        children.push(Tree::leaf(Line::styled(GOOD, "+ ").plain("every key")));
    }
    Tree {
        line: name.then(GOOD, counts).plain(&format!(", {}", link.why)),
        children,
    }
}

fn key_list(mut keys: Vec<&str>) -> String {
    let noun = if keys.len() == 1 { "key" } else { "keys" };
    let more = keys
        .len()
        .checked_sub(MAX_KEYS_SHOWN)
        .filter(|more| *more > 0);
    keys.truncate(MAX_KEYS_SHOWN);
    format!(
        "{noun} {}{}",
        keys.join(", "),
        more.map(|more| format!(" and {more} more"))
            .unwrap_or_default()
    )
}
