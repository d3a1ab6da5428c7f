//! Opens the logs that commands read, and warns of damage and lost events in them.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow, bail};

use crate::{output, progress};

/// The end of each warning about lost events.
pub const LOSS_ADVICE: &str =
    "answers show each gap with its cause; for a full ring, try a larger --ring-size";

/// A log file, or standard input.
pub struct Input {
    pub reader: Box<dyn Read + Send>,
    /// The length in bytes, which is known only for a regular file.
    len: Option<u64>,
}

/// Opens a log. The path `-` stands for standard input.
pub fn open(path: &Path) -> Result<Input> {
    if path == Path::new("-") {
        return Ok(Input { reader: Box::new(io::stdin()), len: None });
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
        bail!("{path:?} is a directory; name the logs in it");
    }
    Ok(Input { reader: Box::new(file), len: metadata.is_file().then_some(metadata.len()) })
}

/// Opens a log, and shows a progress bar while it is read.
pub fn open_with_progress(path: &Path) -> Result<Box<dyn Read + Send>> {
    let Input { reader, len } = open(path)?;
    Ok(Box::new(progress::bytes_bar(&path.to_string_lossy(), len).wrap_read(reader)))
}

/// Warns of each damaged part of a log, and of the events that its recorder has lost.
pub fn warn_of_faults(path: &Path, faults: &[impl Display], lost_events: u64) {
    for fault in faults {
        output::warn(format_args!(
            "{path:?}: {fault}; what is whole was read, and a good copy can be imported later"
        ));
    }
    if lost_events > 0 {
        output::warn(format_args!(
            "{path:?}: {lost_events} events were lost while recording, and {LOSS_ADVICE}"
        ));
    }
}
