//! Writes a recording as the audit log of an x86-64 host. See `docs/exports.md`.
//!
//! A recording names objects, and audit names descriptors. So each flow is preceded by calls, made up
//! here, that give its process a descriptor for the object.

mod acts;
mod call;
mod changes;
mod describe;
mod descriptors;
mod files;
mod flows;
mod process;
mod recent;
mod records;
mod sockets;
#[cfg(test)]
mod tests;
mod translate;

use std::io::{Read, Write};

use backtrail_event::{Error, LogReader, Sorter, Summary};

use self::translate::Translator;

/// Writes what is whole in `log` as RAW audit records, and says what that was.
pub fn dump_as_audit(log: impl Read, mut output: impl Write) -> Result<Summary, Error> {
    let mut reader = LogReader::new(log)?;
    let mut translator = Translator::new(reader.header(), &mut output);
    let (mut sorter, mut events) = (Sorter::default(), Vec::new());
    while reader.next_frame(&mut events)? {
        translator.expect_holes(&reader.summary().gaps);
        for event in events.drain(..) {
            translator.preview(&event);
            sorter.push(event).try_for_each(|event| translator.push(event))?;
        }
    }
    let summary = reader.finish()?;
    translator.expect_holes(&summary.gaps);
    sorter.release_all().try_for_each(|event| translator.push(event))?;
    translator.finish(summary.end)?;
    Ok(summary)
}
