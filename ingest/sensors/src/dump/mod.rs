//! Writes a recording as the audit log of an x86-64 host. See `docs/exports.md`.
//!
//! A recording names objects where audit names descriptors. So each flow is preceded by synthetic
//! calls that give its process a descriptor for the object. The `translator` walks the events, the
//! `caller` turns each into calls, and `records` writes those as text.

mod call;
mod caller;
mod descriptor_table;
mod files;
mod host;
mod identity;
mod lru;
mod paths;
mod process;
mod records;
mod socket;
#[cfg(test)]
mod tests;
mod translator;

use std::io::{Read, Write};

use backtrail_event::{Error, LogReader, Sorter, Summary};

use self::translator::Translator;

/// Writes the undamaged part of the `.btl` log as RAW audit records, and returns the log's summary.
pub fn dump_as_audit(log: impl Read, mut output: impl Write) -> Result<Summary, Error> {
    let mut reader = LogReader::new(log)?;
    let mut translator = Translator::new(reader.header(), &mut output);
    let mut sorter = Sorter::default();
    let mut events = Vec::new();
    while reader.next_frame(&mut events)? {
        translator.update_gaps(&reader.summary().gaps);
        for event in events.drain(..) {
            translator.preview(&event);
            sorter.push(event).try_for_each(|event| translator.push(event))?;
        }
    }
    let summary = reader.finish()?;
    translator.update_gaps(&summary.gaps);
    sorter.release_all().try_for_each(|event| translator.push(event))?;
    translator.finish(summary.end)?;
    Ok(summary)
}
