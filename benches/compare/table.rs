//! The results as Markdown: the figures, then a verdict on each target.

use std::collections::BTreeSet;
use std::iter::once;

use crate::figures::{Column, Figure, Results, show};
use crate::targets::judge;

pub fn render(results: &Results, baseline: Option<&Results>) -> String {
    let mut text = format!(
        "Kubernetes {} on {}.\n\n{}",
        results.kubernetes,
        results.hardware,
        figures(results)
    );
    for build in results.columns.iter().filter(|column| !column.is_peer()) {
        text += "\n";
        text += &verdicts(build, results, baseline);
    }
    text
}

fn figures(results: &Results) -> String {
    let columns = || results.columns.iter();
    let names = columns().map(|column| column.name.clone());
    let mut text = head(once(format!("At scale {}", results.scale)).chain(names));
    let measured: BTreeSet<_> = columns().flat_map(|c| c.figures.keys().copied()).collect();
    for figure in measured {
        let values = columns().map(|column| cell(column, figure));
        text += &row(once(figure.label().to_owned()).chain(values));
    }
    text
}

fn cell(column: &Column, figure: Figure) -> String {
    let median = column.get(figure).map(show).unwrap_or_default();
    match column.spread(figure) {
        Some((least, most)) => format!("{median} ({}–{})", show(least), show(most)),
        None => median,
    }
}

fn verdicts(build: &Column, results: &Results, baseline: Option<&Results>) -> String {
    let titles = [&build.name, "Target", "At most", "Measured", "Verdict"];
    let mut text = head(titles.map(str::to_owned));
    for verdict in judge(build, results, baseline) {
        let word = if verdict.is_met() {
            "met"
        } else {
            "**missed**"
        };
        text += &row([
            verdict.figure.label().to_owned(),
            verdict.target,
            show(verdict.limit),
            show(verdict.measured),
            word.to_owned(),
        ]);
    }
    text
}

fn head(titles: impl IntoIterator<Item = String>) -> String {
    let titles: Vec<_> = titles.into_iter().collect();
    let rule = "|---".repeat(titles.len());
    format!("{}{rule}|\n", row(titles))
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    let cells: Vec<_> = cells.into_iter().collect();
    format!("| {} |\n", cells.join(" | "))
}
