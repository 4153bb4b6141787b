//! The doctor's findings for a terminal.

use anstyle::Style;

use super::{Checkup, Severity};
use crate::cli::output::{self, ACCENT, BAD, FAINT, GOOD, Line, PENDING, Page, STRONG};

impl Severity {
    fn mark(self) -> (Style, &'static str) {
        match self {
            Self::Ok => (GOOD, "ok      "),
            Self::Skipped => (FAINT, "skipped "),
            Self::Warning => (PENDING, "warning "),
            Self::Fault => (BAD.bold(), "fault   "),
        }
    }
}

pub(super) fn page(home: Option<&str>, version: Option<&str>, checks: &[Checkup]) -> Page {
    const INDENT: &str = "          ";
    let mut page = output::page();
    if let Some((home, version)) = home.zip(version) {
        page.wrapped(
            "",
            "  ",
            &Line::styled(STRONG, &format!("reroll {version} in namespace {home}")),
        );
        page.gap();
    }
    for check in checks {
        let lead = |severity: Severity| {
            let (style, word) = severity.mark();
            Line::styled(style, word).then(STRONG, check.name)
        };
        if check.findings.is_empty() {
            page.verbatim("", &lead(check.result));
        }
        for diagnosis in &check.findings {
            let object = diagnosis
                .object
                .as_ref()
                .map(|it| format!("{}: ", it.seen_from("")));
            let text = format!(
                ": {}{}",
                object.unwrap_or_default(),
                diagnosis.finding.message
            );
            page.wrapped("", INDENT, &lead(diagnosis.severity).plain(&text));
            if let Some(fix) = &diagnosis.finding.fix {
                page.verbatim(&format!("{INDENT}fix: "), &Line::styled(ACCENT, fix));
            }
        }
    }
    let count = |severity| {
        let all = checks.iter().flat_map(|it| &it.findings);
        all.filter(|it| it.severity == severity).count()
    };
    let skipped = match count(Severity::Skipped) {
        0 => String::new(),
        skipped => format!("; {} could not be made", output::count(skipped, "check")),
    };
    let (faults, warnings) = (
        output::count(count(Severity::Fault), "fault"),
        output::count(count(Severity::Warning), "warning"),
    );
    page.gap();
    page.wrapped(
        "",
        "",
        &Line::styled(STRONG, &format!("{faults} and {warnings}{skipped}.")),
    );
    page
}
