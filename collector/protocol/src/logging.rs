//! Prints `tracing` events to standard error, one line each, for the server and the agent alike.
//!
//! A lasting fault, such as a full disk, raises the same warning for every request. A warning or an
//! error that was printed a moment ago is therefore counted, and the count is printed later. A
//! line that differs from all recent ones is always printed.

use std::collections::HashMap;
use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// How long repeats of a line are counted before the line is printed again.
const REPEAT_WINDOW: Duration = Duration::from_secs(10);
/// The most lines whose repeats are counted at once. Further lines are printed every time.
const MAX_RECENT_LINES: usize = 4096;
/// The prefix that the names of all of Backtrail's crates share.
const OWN_TARGETS: &str = "backtrail";

#[derive(clap::Args, Clone, Debug)]
pub struct LogArgs {
    /// Least severe messages to print on standard error: off, error, warn, info, debug or trace
    ///
    /// Add MODULE=LEVEL for one part of the program or for a library, as in
    /// `warn,backtrail_ingest=debug`. Libraries print nothing unless they are named.
    #[arg(long, global = true, value_name = "FILTER", default_value = "info", value_parser = parse_filter)]
    log_level: Targets,
}

fn parse_filter(text: &str) -> Result<Targets, String> {
    let mut filter = Targets::new().with_target(OWN_TARGETS, Level::INFO);
    for directive in text.split(',') {
        let (target, level) = directive.split_once('=').unwrap_or((OWN_TARGETS, directive));
        let level = level.trim();
        match level.parse::<LevelFilter>() {
            Ok(parsed) if !level.is_empty() => filter = filter.with_target(target.trim(), parsed),
            _ => {
                return Err(format!(
                    "{level:?} is not a level; give off, error, warn, info, debug or trace"
                ));
            }
        }
    }
    Ok(filter)
}

/// Prints the counts of repeated lines that are still due when it is dropped.
#[must_use]
pub struct LogGuard(Arc<Mutex<RecentLines>>);

impl Drop for LogGuard {
    fn drop(&mut self) {
        print_repeat_counts(&self.0);
    }
}

/// Installs the subscriber of this process. Each line starts with the name of the `program`.
///
/// Messages can quote recorded text or a peer's reply, so `escape` must make a line safe for a
/// terminal.
pub fn init(program: &'static str, args: &LogArgs, escape: fn(&str) -> String) -> LogGuard {
    let recent = Arc::<Mutex<RecentLines>>::default();
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .event_format(LineFormat { program, escape, recent: recent.clone() });
    tracing_subscriber::registry().with(args.log_level.clone()).with(layer).init();
    LogGuard(recent)
}

struct LineFormat {
    program: &'static str,
    escape: fn(&str) -> String,
    recent: Arc<Mutex<RecentLines>>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, DefaultFields> for LineFormat {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, DefaultFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let level = *event.metadata().level();
        let label = match level {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "",
            Level::DEBUG => "debug: ",
            Level::TRACE => "trace: ",
        };
        let mut line = format!("{}: {label}", self.program);
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            match span.extensions().get::<FormattedFields<DefaultFields>>() {
                Some(fields) if !fields.is_empty() => {
                    write!(line, "{}{{{fields}}}: ", span.name())?
                }
                _ => write!(line, "{}: ", span.name())?,
            }
        }
        context.format_fields(Writer::new(&mut line), event)?;
        let line = (self.escape)(&line);
        if level <= Level::WARN && self.count_if_repeated(&line) {
            return Ok(());
        }
        writeln!(writer, "{line}")
    }
}

impl LineFormat {
    /// Returns whether the line is a repeat. The first repeat starts a timer that prints the counts.
    fn count_if_repeated(&self, line: &str) -> bool {
        let mut recent = self.recent.lock();
        if !recent.count_if_repeated(line, Instant::now()) {
            return false;
        }
        if !recent.has_timer {
            let shared = self.recent.clone();
            let timer = thread::Builder::new().spawn(move || {
                thread::sleep(REPEAT_WINDOW);
                print_repeat_counts(&shared);
            });
            recent.has_timer = timer.is_ok();
        }
        true
    }
}

fn print_repeat_counts(recent: &Mutex<RecentLines>) {
    let counts = recent.lock().take_repeat_counts();
    for (line, count) in counts {
        let _ = writeln!(io::stderr(), "{line} (repeats: {count})");
    }
}

/// The warnings and errors that were printed lately.
#[derive(Default)]
struct RecentLines {
    lines: HashMap<String, RecentLine>,
    /// Whether a thread is waiting to print the counts.
    has_timer: bool,
}

struct RecentLine {
    printed_at: Instant,
    repeats: u64,
}

impl RecentLine {
    fn counts_repeats(&self, now: Instant) -> bool {
        self.repeats > 0 || now < self.printed_at + REPEAT_WINDOW
    }
}

impl RecentLines {
    fn count_if_repeated(&mut self, line: &str, now: Instant) -> bool {
        if let Some(recent) = self.lines.get_mut(line).filter(|recent| recent.counts_repeats(now)) {
            recent.repeats += 1;
            return true;
        }
        self.lines.retain(|_, recent| recent.counts_repeats(now));
        if self.lines.len() < MAX_RECENT_LINES {
            self.lines.insert(line.to_owned(), RecentLine { printed_at: now, repeats: 0 });
        }
        false
    }

    fn take_repeat_counts(&mut self) -> Vec<(String, u64)> {
        self.has_timer = false;
        let repeated = self.lines.extract_if(|_, recent| recent.repeats > 0);
        repeated.map(|(line, recent)| (line, recent.repeats)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_counted_and_different_lines_are_all_printed() {
        let mut recent = RecentLines::default();
        let now = Instant::now();
        let lines = ["disk full", "disk full", "no route", "disk full"];
        assert_eq!(
            lines.map(|line| recent.count_if_repeated(line, now)),
            [false, true, false, true]
        );
        assert_eq!(recent.take_repeat_counts(), [("disk full".to_owned(), 2)]);
        assert!(!recent.count_if_repeated("disk full", now));
        assert!(!recent.count_if_repeated("no route", now + REPEAT_WINDOW));
    }

    #[test]
    fn a_bare_level_applies_to_backtrail_and_not_to_libraries() {
        let filter = parse_filter("warn,backtrail_ingest=debug").unwrap();
        assert!(filter.would_enable("backtrail_api::fleet", &Level::WARN));
        assert!(!filter.would_enable("backtrail_api::fleet", &Level::INFO));
        assert!(filter.would_enable("backtrail_ingest", &Level::DEBUG));
        assert!(!filter.would_enable("sqlx", &Level::ERROR));
        assert!(parse_filter("verbose").unwrap_err().contains("not a level"));
    }
}
