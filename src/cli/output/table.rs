//! Tables laid out like kubectl's.

use super::{Line, Page};

const GUTTER: usize = 3;
/// A last column narrower than this moves to a line of its own.
const NARROWEST_LAST_COLUMN: usize = 20;

/// Remembers its column widths, so that rows added later line up with those already printed.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// The last column is free text, and wraps in a terminal.
    pub fn add_rows(&mut self, page: &mut Page, rows: &[Vec<Line>]) {
        for row in rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.width().max(*width);
            }
        }
        for (last, cells) in rows.iter().filter_map(|row| row.split_last()) {
            let (mut prefix, mut taken) = (String::new(), 0);
            for (cell, width) in cells.iter().zip(&self.widths) {
                cell.render(&mut prefix);
                prefix.push_str(&" ".repeat(width.saturating_sub(cell.width()) + GUTTER));
                taken += width + GUTTER;
            }
            let needed = taken + last.width().min(NARROWEST_LAST_COLUMN);
            if last.width() == 0 {
                page.verbatim(prefix.trim_end(), last);
            } else if page.width().is_some_and(|width| width < needed) {
                page.verbatim(prefix.trim_end(), &Line::default());
                page.wrapped("    ", "    ", last);
            } else {
                page.wrapped(&prefix, &" ".repeat(taken), last);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn laid_out(width: Option<usize>) -> String {
        let rows = [
            ["NAME", "WHY"],
            ["a", ""],
            ["longer", "waits until the window opens"],
        ];
        let mut page = Page::new(width);
        Table::default().add_rows(&mut page, &rows.map(|row| row.map(Line::from).to_vec()));
        page.text().into()
    }

    #[test]
    fn only_a_terminal_wraps_the_last_column() {
        assert_eq!(
            laid_out(None),
            "NAME     WHY\na\nlonger   waits until the window opens\n"
        );
        assert_eq!(
            laid_out(Some(32)),
            "NAME     WHY\na\nlonger   waits until the window\n         opens\n"
        );
        assert_eq!(
            laid_out(Some(20)),
            "NAME     WHY\na\nlonger\n    waits until the\n    window opens\n"
        );
    }
}
