//! The results as an SVG: a panel of bars for each headline figure, and a line for each soak.

use crate::figures::{Column, Figure, Results, show};
use crate::soak::SAMPLE_EVERY;

const HEADLINES: [Figure; 6] = [
    Figure::PeakMemory,
    Figure::StartCpu,
    Figure::Latency,
    Figure::FanOut,
    Figure::UnrelatedCpu,
    Figure::RestartCpu,
];

const PANEL_WIDTH: usize = 420;
const LINE_HEIGHT: usize = 22;
const MARGIN: usize = 16;
/// Room for the names, left of the bars.
const PLOT_LEFT: f64 = 110.0;
const PLOT_WIDTH: f64 = 240.0;

pub fn render(results: &Results) -> String {
    let lines = results.columns.len().max(4);
    let panel_height = (lines + 2) * LINE_HEIGHT;
    let bars = HEADLINES.iter().filter_map(|&figure| bars(figure, results));
    let soaks = results.columns.iter().filter_map(|c| soak(c, lines));
    let panels: Vec<_> = bars.chain(soaks).collect();

    let width = 2 * (PANEL_WIDTH + MARGIN);
    let height = panels.len().div_ceil(2) * panel_height + 2 * MARGIN;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>The benchmark at scale {}; less is better</title>
<rect width="100%" height="100%" fill="#fff"/>
"##,
        results.scale
    );
    for (position, panel) in panels.iter().enumerate() {
        let x = MARGIN + position % 2 * PANEL_WIDTH;
        let y = MARGIN + position / 2 * panel_height;
        svg += &format!("<g transform=\"translate({x} {y})\">\n{panel}</g>\n");
    }
    svg + "</svg>\n"
}

fn bars(figure: Figure, results: &Results) -> Option<String> {
    let values = results.columns.iter().filter_map(|c| c.get(figure));
    let longest = values.reduce(f64::max)?.max(f64::MIN_POSITIVE);
    let mut panel = title(figure.label());
    for (line, column) in (1..).zip(&results.columns) {
        let Some(value) = column.get(figure) else {
            continue;
        };
        let (top, width) = (line * LINE_HEIGHT, (value / longest * PLOT_WIDTH).max(1.0));
        panel += &text(0.0, top, &column.name);
        panel += &format!(
            "<rect x=\"{PLOT_LEFT}\" y=\"{top}\" width=\"{width:.1}\" height=\"17\" fill=\"{}\"/>\n",
            colour(column)
        );
        panel += &text(PLOT_LEFT + width + 6.0, top, &show(value));
    }
    Some(panel)
}

/// Memory over time, on an axis that starts at zero.
fn soak(column: &Column, lines: usize) -> Option<String> {
    let samples = &column.soak_memory;
    let most = samples.iter().copied().reduce(f64::max)?;
    let (top, plot_height) = (LINE_HEIGHT + 8, ((lines - 1) * LINE_HEIGHT) as f64);
    let point = |(step, mib): (usize, &f64)| {
        let x = PLOT_LEFT + PLOT_WIDTH * step as f64 / samples.len() as f64;
        format!(
            "{x:.1},{:.1} ",
            top as f64 + plot_height * (1.0 - mib / most)
        )
    };
    let points: String = samples.iter().enumerate().map(point).collect();
    let minutes = (SAMPLE_EVERY.as_secs_f64() * samples.len() as f64 / 60.0).round();
    Some(
        title(&format!("{}: {minutes} minutes of churn", column.name))
            + &text(0.0, LINE_HEIGHT, &format!("{} MiB", show(most)))
            + &text(0.0, lines * LINE_HEIGHT, "0")
            + &format!(
                "<path d=\"M{PLOT_LEFT} {top}v{plot_height}h{PLOT_WIDTH}\" fill=\"none\" stroke=\"#d0d7de\"/>\n\
                 <polyline points=\"{points}\" fill=\"none\" stroke=\"{}\" stroke-width=\"2\"/>\n",
                colour(column)
            ),
    )
}

fn title(words: &str) -> String {
    format!("<text y=\"13\" font-weight=\"bold\">{words}</text>\n")
}

fn text(x: f64, top: usize, words: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{}\">{words}</text>\n", top + 13)
}

fn colour(column: &Column) -> &'static str {
    if column.is_peer() {
        "#8c959f"
    } else {
        "#0969da"
    }
}
