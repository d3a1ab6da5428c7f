//! Progress bars and spinners on standard error. They are drawn only on a terminal, and are cleared
//! when the work ends.

use std::time::Duration;

use backtrail_graph::text::escape_for_terminal;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const REDRAW_INTERVAL: Duration = Duration::from_millis(120);

fn start(len: Option<u64>, template: &str, message: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = len
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style)
        .with_message(escape_for_terminal(message))
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(REDRAW_INTERVAL);
    }
    bar
}

/// Shows a spinner and the elapsed time while `work` runs.
pub fn with_spinner<T>(message: &str, work: impl FnOnce() -> T) -> T {
    let _spinner = start(None, "{spinner} {msg} {elapsed}", message);
    work()
}

/// Starts a bar that counts bytes, towards `total_bytes` if that is known.
pub fn bytes_bar(message: &str, total_bytes: Option<u64>) -> ProgressBar {
    let template = match total_bytes {
        Some(_) => "{spinner} {msg} {wide_bar} {bytes}/{total_bytes}",
        None => "{spinner} {msg} {bytes}",
    };
    start(total_bytes, template, message)
}
