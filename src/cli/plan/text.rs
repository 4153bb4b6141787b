//! A plan for a terminal.

use super::keys::Edit;
use super::{Consequence, Plan, SourceEdit};
use crate::cli::output::{
    self, ACCENT, BAD, FAINT, GOOD, Line, PENDING, PLAIN, Page, STRONG, Table,
};

pub(super) fn render(plan: &Plan, home: &str) -> Page {
    let mut page = output::page();
    for source in &plan.sources {
        page.gap();
        render_source(&mut page, source, home);
    }

    let mut rows = Vec::new();
    for item in &plan.items {
        let style = if item.action == Consequence::Apply {
            ACCENT
        } else {
            PENDING
        };
        let mut why = Line::from(item.why.as_str());
        for hold in &item.holds {
            why = why
                .plain("; ")
                .then(PENDING, &format!("waits ({})", hold.reason))
                .plain(&format!(": {}", hold.detail));
        }
        rows.push(vec![
            Line::styled(style, &item.verb()),
            item.object.seen_from(home).into(),
            why,
        ]);
    }
    for other in &plan.untouched {
        rows.push(
            ["none", &other.object.seen_from(home), &other.why]
                .map(|cell| Line::styled(FAINT, cell))
                .to_vec(),
        );
    }
    if !rows.is_empty() {
        rows.insert(
            0,
            ["ACTION", "WORKLOAD", "WHY"]
                .map(|title| Line::styled(STRONG, title))
                .to_vec(),
        );
        page.gap();
        Table::default().add_rows(&mut page, &rows);
    }

    page.gap();
    plan.warnings
        .iter()
        .for_each(|warning| warning.render(&mut page));
    page.gap();
    page.wrapped("", "", &Line::styled(STRONG, &plan.summary()));
    page
}

fn render_source(page: &mut Page, source: &SourceEdit, home: &str) {
    let remark = match source.change {
        "created" => " (new)",
        "unknown" => " (you may not read it, so any key may differ)",
        _ => "",
    };
    page.wrapped(
        "",
        "  ",
        &Line::styled(STRONG, &source.object.seen_from(home)).plain(remark),
    );
    for key in &source.keys {
        let (style, sign, remark) = match key.change {
            Edit::Added => (GOOD, "+", ""),
            Edit::Changed => (PENDING, "~", ""),
            Edit::Removed => (BAD, "-", ""),
            Edit::Kept => (FAINT, "=", " (left out, but kept: no earlier apply set it)"),
            Edit::Unknown => (PENDING, "?", ""),
        };
        page.wrapped(
            "  ",
            "    ",
            &Line::styled(style, &format!("{sign} {}", key.name)).then(FAINT, remark),
        );
        for line in &key.diff {
            let style = match line.chars().next() {
                Some('+') => GOOD,
                Some('-') => BAD,
                Some('@') => FAINT,
                _ => PLAIN,
            };
            page.verbatim("      ", &Line::styled(style, line));
        }
    }
}
