//! The log: one line per entry on standard error, as text or JSON.
//!
//! Only this crate's entries are written, at any level, and `RUST_LOG` is not read. Our HTTP
//! libraries log URLs, headers and reply bodies, which here are credentials and Secret values.

use std::fmt::Write as _;
use std::io;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, Registry};

use crate::settings::{LogFormat, LogLevel, Settings};

/// Starts the log. A second call changes nothing.
pub fn init(settings: &Settings) {
    let level = match settings.log_level {
        LogLevel::Trace => LevelFilter::TRACE,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Error => LevelFilter::ERROR,
    };
    let log = subscriber(level, settings.log_format, io::stderr);
    let _ = tracing::subscriber::set_global_default(log);
}

fn subscriber<W: io::Write>(
    level: LevelFilter,
    format: LogFormat,
    output: impl Fn() -> W + Send + Sync + 'static,
) -> impl tracing::Subscriber {
    let lines = tracing_subscriber::fmt::layer::<Registry>()
        .with_writer(move || OneLine(output()))
        .with_ansi(false)
        .with_target(false)
        // Reporting a closed standard error on standard error would panic.
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
    };
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    Registry::default().with(lines).with(ours)
}

/// Takes one whole entry per write and escapes its control characters, so that text from the
/// cluster can neither forge an entry nor drive a terminal. The escape is also valid in JSON.
struct OneLine<W>(W);

impl<W: io::Write> io::Write for OneLine<W> {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(entry);
        let mut line = String::with_capacity(text.len());
        for character in text.trim_end_matches('\n').chars() {
            if crate::text::is_disruptive(character) {
                let _ = write!(line, "\\u{:04x}", u32::from(character));
            } else {
                line.push(character);
            }
        }
        line.push('\n');
        self.0.write_all(line.as_bytes())?;
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\nERROR forged\r\u{1b}[2J\u{9b}0m\u{7f}";

    fn logged(level: LevelFilter, format: LogFormat, entries: impl FnOnce()) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let output = std::sync::Arc::new(file.reopen().unwrap());
        let log = subscriber(level, format, move || output.clone());
        tracing::subscriber::with_default(log, entries);
        std::fs::read_to_string(file.path()).unwrap()
    }

    #[test]
    fn other_crates_are_silent_at_every_level() {
        let log = logged(LevelFilter::TRACE, LogFormat::Text, || {
            tracing::error!(target: "kube_client::client", "hunter2");
            tracing::trace!(target: "hyper_util::client", "hunter2");
            tracing::trace!("ours");
        });
        assert!(log.contains("ours") && !log.contains("hunter2"), "{log}");
    }

    #[test]
    fn entries_below_the_level_are_left_out() {
        let log = logged(LevelFilter::WARN, LogFormat::Text, || {
            tracing::info!("quiet");
            tracing::warn!("loud");
        });
        assert!(log.contains("loud") && !log.contains("quiet"), "{log}");
    }

    #[test]
    fn an_entry_is_one_line_without_control_characters() {
        for format in [LogFormat::Text, LogFormat::Json] {
            let log = logged(LevelFilter::INFO, format, || {
                tracing::info!(shown = %HOSTILE, quoted = HOSTILE, "{HOSTILE}");
            });
            let line = log.strip_suffix('\n').unwrap();
            assert!(!line.contains(char::is_control), "{line:?}");
        }
    }

    #[test]
    fn json_keeps_the_text_of_a_field() {
        let log = logged(LevelFilter::INFO, LogFormat::Json, || {
            tracing::info!(name = %HOSTILE, "restarted");
        });
        let entry: serde_json::Value = serde_json::from_str(&log).unwrap();
        assert_eq!(entry["message"], "restarted");
        assert_eq!(entry["name"], HOSTILE);
    }
}
