//! Shows how a request is going: a block that is redrawn in a terminal, plain lines in a pipe.

use std::collections::BTreeMap;
use std::io;
use std::time::Instant;

use super::ticket::{Answer, Purpose, RELEASED, UNANSWERED, WOULD_RELEASE, is_halted};
use crate::cli::output::{self, BAD, FAINT, GOOD, Line, PENDING, Page};
use crate::cli::state::{ObjectRef, Standing};

const SPINNER: [&str; 4] = ["◐", "◓", "◑", "◒"];

pub struct ProgressView {
    pub purpose: Purpose,
    mode: Mode,
    home: String,
    began: Instant,
}

enum Mode {
    Silent,
    /// The line last printed for each workload.
    Lines(BTreeMap<ObjectRef, Line>),
    /// How many rows the block takes up.
    Live(usize),
}

impl ProgressView {
    pub fn new(purpose: Purpose, is_shown: bool, home: &str) -> Self {
        let can_redraw = output::terminal().is_some()
            && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let mode = match (is_shown, can_redraw && purpose == Purpose::Wait) {
            (false, _) => Mode::Silent,
            (true, false) => Mode::Lines(BTreeMap::new()),
            (true, true) => Mode::Live(0),
        };
        Self {
            purpose,
            mode,
            home: home.into(),
            began: Instant::now(),
        }
    }

    /// In a pipe, prints a line if this is news.
    fn change(&mut self, (verdict, standing): &(Answer, Standing)) -> io::Result<()> {
        // Neither is worth a line yet: each request has a moment of the first, and a Deployment's
        // annotation a moment of the second.
        let is_fleeting = *verdict == Answer::Pending
            && (standing.reason == UNANSWERED && standing.detail.is_empty()
                || standing.reason == "not-ready" && self.began.elapsed().as_secs() < 1);
        let line = self.line(*verdict, standing);
        let Mode::Lines(printed) = &mut self.mode else {
            return Ok(());
        };
        if !is_fleeting
            && printed
                .insert(standing.object.clone(), line.clone())
                .as_ref()
                != Some(&line)
        {
            let mut page = output::page();
            page.wrapped("", "  ", &line);
            output::print(page.text())?;
        }
        Ok(())
    }

    pub fn refresh(&mut self, verdicts: &[(Answer, Standing)]) -> io::Result<()> {
        self.show(verdicts, false)
    }

    pub fn finish(&mut self, verdicts: &[(Answer, Standing)]) -> io::Result<()> {
        self.show(verdicts, true)
    }

    fn show(&mut self, verdicts: &[(Answer, Standing)], is_last: bool) -> io::Result<()> {
        let Mode::Live(drawn) = self.mode else {
            // A halt ends the wait, and is told then: after the failure that is its cause.
            let is_due = |(_, standing): &&(Answer, Standing)| is_last || !is_halted(standing);
            return verdicts
                .iter()
                .filter(is_due)
                .try_for_each(|verdict| self.change(verdict));
        };
        let (columns, rows) = output::terminal().unwrap_or((80, 24));
        let elapsed = self.began.elapsed();
        let frame = SPINNER
            .iter()
            .cycle()
            .nth(elapsed.subsec_millis() as usize / 250)
            .copied();
        let mut page = Page::new(Some(columns));
        let mut ordered: Vec<_> = verdicts.iter().collect();
        if verdicts.len() + 2 > rows {
            ordered.sort_by_key(|(verdict, _)| *verdict == Answer::Done);
        }
        for (verdict, standing) in ordered {
            let (style, mark) = match verdict {
                Answer::Done => (GOOD, "✓"),
                Answer::Failed => (BAD, "✗"),
                Answer::Pending => (PENDING, frame.filter(|_| !is_last).unwrap_or("…")),
            };
            page.wrapped(
                &format!("{style}{mark}{style:#} "),
                "    ",
                &self.line(*verdict, standing),
            );
        }
        // The cursor cannot go back above the screen, so a live block must fit on it.
        let room = if is_last {
            usize::MAX
        } else {
            rows.saturating_sub(2)
        };
        let done = verdicts
            .iter()
            .filter(|(verdict, _)| *verdict == Answer::Done)
            .count();
        let footer = format!(
            "{FAINT}{done} of {} ready after {}s{FAINT:#}",
            verdicts.len(),
            elapsed.as_secs()
        );
        let lines: Vec<&str> = page
            .text()
            .lines()
            .take(room)
            .chain([footer.as_str()])
            .collect();
        let rows_of = |line: &&str| output::width_of(line).div_ceil(columns.max(1)).max(1);
        self.mode = Mode::Live(lines.iter().map(rows_of).sum());
        let rewind = if drawn == 0 {
            String::new()
        } else {
            format!("\x1b[{drawn}F\x1b[J")
        };
        output::print_raw(
            &[
                rewind.as_bytes(),
                &output::coloured(&(lines.join("\n") + "\n"))?,
            ]
            .concat(),
        )
        .map(drop)
    }

    fn line(&self, verdict: Answer, standing: &Standing) -> Line {
        let name = Line::from(format!("{} ", standing.object.seen_from(&self.home)));
        match (self.purpose, verdict, standing.reason) {
            (Purpose::Release, Answer::Done, WOULD_RELEASE) => name
                .then(GOOD, "would be released")
                .plain(&format!(": {}", standing.detail)),
            (Purpose::Release, Answer::Done, RELEASED) => name
                .then(GOOD, "released")
                .plain(&format!(": {}", standing.detail)),
            (Purpose::Release, Answer::Done, _) => name.plain("has no restart waiting"),
            _ => standing.summary(name),
        }
    }
}
