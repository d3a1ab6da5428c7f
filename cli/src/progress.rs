//! Progress on standard error. It is drawn only on a terminal, and cleared when the work ends.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use backtrail_graph::text::escape_for_terminal;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub type Input = Box<dyn Read + Send>;

const TICK: Duration = Duration::from_millis(120);

fn start(len: Option<u64>, template: &str, message: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = len.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
    let bar = bar.with_message(escape_for_terminal(message)).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(TICK);
    }
    bar
}

pub fn while_waiting<T>(message: &str, work: impl FnOnce() -> T) -> T {
    let _spinner = start(None, "{spinner} {msg} {elapsed}", message);
    work()
}

/// `-` is standard input. Also returns the length, if it is known.
pub fn open(path: &Path) -> Result<(Input, Option<u64>)> {
    if path == Path::new("-") {
        return Ok((Box::new(io::stdin()), None));
    }
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::PermissionDenied => anyhow!(
            "cannot read {path:?}: {error}; only its owner may read a log, so run with sudo"
        ),
        _ => anyhow!("cannot read {path:?}: {error}; check the path"),
    };
    let file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        return Err(anyhow!("{path:?} is a folder; name the logs in it"));
    }
    Ok((Box::new(file), metadata.is_file().then_some(metadata.len())))
}

/// Opens a file, and shows how far it has been read.
pub fn reading(path: &Path) -> Result<Input> {
    let (input, len) = open(path)?;
    let template = match len {
        Some(_) => "{spinner} {msg} {wide_bar} {bytes}/{total_bytes}",
        None => "{spinner} {msg} {bytes}",
    };
    Ok(Box::new(start(len, template, &path.to_string_lossy()).wrap_read(input)))
}
