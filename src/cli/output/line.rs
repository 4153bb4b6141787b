//! Styled lines, and pages that wrap them at the terminal's edge.

use std::fmt::Write;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::PLAIN;
use crate::text::printable;

/// The columns that styled text takes up.
pub fn width_of(text: &str) -> usize {
    anstream::adapter::strip_str(text).map(str::width).sum()
}

/// Pieces of printable text, each with its style.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line(Vec<(Style, String)>);

impl Line {
    pub fn styled(style: Style, text: &str) -> Self {
        Self::default().then(style, text)
    }

    pub fn then(mut self, style: Style, text: &str) -> Self {
        self.0.push((style, printable(text).into_owned()));
        self
    }

    pub fn plain(self, text: &str) -> Self {
        self.then(PLAIN, text)
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    /// Breaks at spaces. A word longer than a line stays whole, so that names can be copied.
    fn wrap(&self, first_width: usize, later_width: usize) -> Vec<Line> {
        let (mut lines, mut line) = (Vec::new(), Line::default());
        let mut room = first_width;
        for (style, text) in &self.0 {
            for word in text.split_inclusive(' ') {
                if word.trim_end().width() > room && !line.0.is_empty() {
                    lines.push(std::mem::take(&mut line));
                    room = later_width;
                }
                room = room.saturating_sub(word.width());
                match line.0.last_mut() {
                    Some((last, text)) if last == style => text.push_str(word),
                    _ => line.0.push((*style, word.to_owned())),
                }
            }
        }
        lines.push(line);
        for (_, text) in lines.iter_mut().filter_map(|line| line.0.last_mut()) {
            text.truncate(text.trim_end().len());
        }
        lines
    }

    pub(super) fn render(&self, output: &mut String) {
        for (style, text) in &self.0 {
            // Writing to a String cannot fail.
            let _ = write!(output, "{style}{text}{style:#}");
        }
    }
}

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|(_, text)| f.write_str(text))
    }
}

impl From<&str> for Line {
    fn from(text: &str) -> Self {
        Self::styled(PLAIN, text)
    }
}

impl From<String> for Line {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

pub struct Tree {
    pub line: Line,
    pub children: Vec<Tree>,
}

impl Tree {
    pub fn leaf(line: impl Into<Line>) -> Self {
        Self {
            line: line.into(),
            children: Vec::new(),
        }
    }
}

pub struct Page {
    text: String,
    width: Option<usize>,
}

impl Page {
    pub fn new(width: Option<usize>) -> Self {
        Self {
            text: String::new(),
            width,
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn width(&self) -> Option<usize> {
        self.width
    }

    /// Separates what follows from what came before, if anything did.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Adds a line that must stay as it is: a command to copy, or a line of a diff.
    pub fn verbatim(&mut self, prefix: &str, line: &Line) {
        self.text.push_str(prefix);
        line.render(&mut self.text);
        self.text.push('\n');
    }

    /// Adds `line` after `prefix`; what does not fit continues after `indent`.
    pub fn wrapped(&mut self, prefix: &str, indent: &str, line: &Line) {
        let room = |taken: usize| {
            self.width
                .map_or(usize::MAX, |width| width.saturating_sub(taken))
        };
        let parts = line.wrap(room(width_of(prefix)), room(width_of(indent)));
        for (number, part) in parts.iter().enumerate() {
            self.verbatim(if number == 0 { prefix } else { indent }, part);
        }
    }

    pub fn tree(&mut self, tree: &Tree) {
        self.wrapped("", "  ", &tree.line);
        self.branches("", &tree.children);
    }

    fn branches(&mut self, stem: &str, children: &[Tree]) {
        for (number, child) in (1..).zip(children) {
            let (fork, below) = if number == children.len() {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            let below = format!("{stem}{below}");
            let hanging = if child.children.is_empty() {
                "  "
            } else {
                "│ "
            };
            self.wrapped(
                &format!("{stem}{fork}"),
                &format!("{below}{hanging}"),
                &child.line,
            );
            self.branches(&below, &child.children);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_wraps_inside_its_branches_and_shows_no_control_character() {
        let long = Tree {
            line: "one two three four".into(),
            children: vec![Tree::leaf("\x1b[2J")],
        };
        let mut page = Page::new(Some(16));
        page.tree(&Tree {
            line: "root".into(),
            children: vec![long, Tree::leaf("日本語 日本語 x")],
        });
        let expected =
            "root\n├─ one two three\n│  │ four\n│  └─ \\u{1b}[2J\n└─ 日本語 日本語\n     x\n";
        assert_eq!(page.text(), expected);
    }
}
