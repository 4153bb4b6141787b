//! A plan for a pull request. Whatever a manifest or the cluster says stays text: it stands in code
//! spans and blocks, where it can neither format, link nor mention anyone.

use super::keys::Edit;
use super::{Plan, SourceEdit};
use crate::cli::state::ObjectRef;
use crate::text::printable;

pub(super) fn render(plan: &Plan) -> String {
    let mut lines = vec![
        "### reroll plan".to_owned(),
        String::new(),
        format!("**{}**", plan.summary()),
    ];
    if !plan.items.is_empty() {
        lines.extend(
            [
                "",
                "| Consequence | Workload | Why | Waits for |",
                "|---|---|---|---|",
            ]
            .map(String::from),
        );
    }
    for item in &plan.items {
        let holds: Vec<String> = item
            .holds
            .iter()
            .map(|hold| code(&format!("{}: {}", hold.reason, hold.detail)))
            .collect();
        let cells = [
            item.verb(),
            name(&item.object),
            code(&item.why),
            holds.join("<br>"),
        ];
        lines.push(format!(
            "| {} |",
            cells.map(|cell| cell.replace('|', r"\|")).join(" | ")
        ));
    }
    for warning in &plan.warnings {
        lines.extend([
            String::new(),
            format!("> **Warning:** {}", code(&warning.message)),
        ]);
    }
    for note in &plan.notes {
        lines.extend([String::new(), format!("> **Note:** {}", code(note))]);
    }
    for source in &plan.sources {
        lines.extend(render_source(source));
    }
    if !plan.untouched.is_empty() {
        lines.extend(["", "<details><summary>Not restarted</summary>", ""].map(String::from));
        lines.extend(
            plan.untouched
                .iter()
                .map(|other| format!("- {}: {}", name(&other.object), code(&other.why))),
        );
        lines.extend(["", "</details>"].map(String::from));
    }
    lines.join("\n") + "\n"
}

fn render_source(source: &SourceEdit) -> Vec<String> {
    let mut lines = vec![
        String::new(),
        format!("#### {} ({})", name(&source.object), source.change),
        String::new(),
    ];
    for key in &source.keys {
        let change = match key.change {
            Edit::Added => "added",
            Edit::Changed => "changed",
            Edit::Removed => "removed",
            Edit::Kept => "left out, but kept",
            Edit::Unknown => "may differ",
        };
        lines.push(format!("- {} {change}", code(&key.name)));
        if !key.diff.is_empty() {
            let fence = fence(&key.diff.join("\n"), 3);
            lines.push(format!("  {fence}diff"));
            lines.extend(key.diff.iter().map(|line| format!("  {}", printable(line))));
            lines.push(format!("  {fence}"));
        }
    }
    lines
}

fn name(object: &ObjectRef) -> String {
    format!("{} in {}", code(&object.short()), code(&object.namespace))
}

fn code(text: &str) -> String {
    let (fence, padding) = (fence(text, 1), if text.contains('`') { " " } else { "" });
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}

/// More backticks than any run in `text`.
fn fence(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}
