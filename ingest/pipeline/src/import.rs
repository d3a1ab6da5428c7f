//! Imports a log that is read once from its start to its end: a file, a pipe or the body of a
//! request. Importing the same log again is safe, and a more complete copy replaces an earlier one.
//!
//! The store describes each log as a *source*, and keeps its edges and facts in batches called
//! *slices*. A *recording* is a `.btl` log, and a *frame* is a checksummed block of its records.

use std::io::{self, BufRead, Read};

use backtrail_event::{Header, LogReader, Summary};
use backtrail_graph::{
    Batch, FinishOptions, GapCode, Graph, Source, SourceId, SourceOrigin, SourceState,
    SourceWriter, Span, Time,
};

use crate::checkpoint::Checkpoint;
use crate::external::{self, JournalOptions};
use crate::recording::{Digester, LogHeader, Recording, RunOptions};
use crate::run::Delivery;
use crate::{DateOptions, Error, ExternalLogSummary, Policy};

const READ_BYTES: usize = 1 << 16;

/// The result of importing a log of any format.
pub enum ImportOutcome {
    Recording(ImportedRecording),
    /// An external sensor's log was added to the journals. Its events reach the graph with the next
    /// [`replay`](crate::replay).
    External(ExternalLogSummary),
}

/// The result of importing a `.btl` log.
pub struct ImportedRecording {
    pub host: String,
    pub span: Span,
    /// The number of edges that the store now has for the log's source.
    pub edges: u64,
    /// Whether the store already had everything in this log.
    pub was_already_imported: bool,
    pub summary: Summary,
}

/// Imports the intact frames of a `.btl` log with the default policy. `host` overrides the host in
/// the log's header.
pub fn import(
    graph: &Graph,
    input: impl Read,
    host: Option<&str>,
) -> Result<ImportedRecording, Error> {
    Import { host, ..Import::default() }.run(graph, input)
}

/// The settings of one import.
#[derive(Clone, Default)]
pub struct Import<'a> {
    pub policy: Policy,
    /// Where the log came from, which decides what retention may do with its source.
    pub origin: SourceOrigin,
    /// The host to use in place of the one that the log names.
    pub host: Option<&'a str>,
    /// How to interpret the dates in an external sensor's log.
    pub dates: DateOptions,
}

impl Import<'_> {
    /// Imports a log of any supported format, compressed or not.
    pub fn run_any_format(&self, graph: &Graph, input: impl Read) -> Result<ImportOutcome, Error> {
        let io_error = backtrail_event::Error::Io;
        let mut input = backtrail_sensors::decompress(input).map_err(io_error)?;
        if Header::matches_signature(input.fill_buf().map_err(io_error)?) {
            return self.run(graph, input).map(ImportOutcome::Recording);
        }
        let options = JournalOptions {
            policy: &self.policy,
            origin: self.origin,
            host: self.host,
            dates: self.dates.clone(),
        };
        external::read(graph, &options, input).map(ImportOutcome::External)
    }

    /// Returns the stored source of the log with this header, or a new source.
    ///
    /// Anyone can write a log with another log's session id, so the name of an imported source
    /// includes a digest of the whole header.
    fn find_source(&self, graph: &Graph, host: &str, header: &Header) -> Result<Source, Error> {
        let id = SourceId::recording(self.origin, host, &header.session);
        if self.origin != SourceOrigin::Import {
            return Ok(graph.source_or_new(id));
        }
        // Release 0.1.0 named an imported source by its session alone, and stored no digest. Its
        // start time is the only evidence that the headers are the same.
        if let Some(legacy) = graph.find_source(&id).filter(Source::has_legacy_key) {
            let offset_ns = graph.clock_offset(&id, &header.boot, header.clock_offset_ns())?;
            if legacy.span.start == Time::clamped(i128::from(header.boot_ns) + offset_ns) {
                return Ok(legacy);
            }
        }
        let name = format!("{}.{}", header.session, hex::encode(&header.digest[..16]));
        Ok(graph.source_or_new(SourceId { name, ..id }))
    }

    /// Imports a `.btl` log.
    pub fn run(&self, graph: &Graph, mut input: impl Read) -> Result<ImportedRecording, Error> {
        let header = LogHeader::read(&mut input)?;
        let host = self.host.unwrap_or(&header.fields.host).to_owned();
        let source = self.find_source(graph, &host, &header.fields)?;
        let writer = SourceWriter::open(graph, &source)?;
        let stored = writer.source();
        if let Some(stored) = &stored
            && stored.state == SourceState::Complete
            && !writer.restores_dropped_data()
        {
            let summary = check_same_log(stored, header.bytes.as_slice().chain(input))?;
            return Ok(ImportedRecording {
                host,
                span: stored.span,
                edges: writer.stored_edge_count(),
                was_already_imported: true,
                summary,
            });
        }

        let checkpoint = Checkpoint::load(&writer).map_err(backtrail_graph::Error::from)?;
        if let Some(checkpoint) = &checkpoint {
            let skipped_bytes = checkpoint.offset()?.saturating_sub(header.bytes.len() as u64);
            io::copy(&mut input.by_ref().take(skipped_bytes), &mut io::sink())
                .map_err(backtrail_event::Error::Io)?;
        }
        let earlier =
            stored.filter(|stored| writer.has_earlier_slices() || stored.state.is_finished());
        let options = RunOptions {
            delivery: Delivery::Stored { batch_size: Batch::FULL_SIZE },
            checkpoint: checkpoint.as_ref(),
            unverifiable: None,
        };
        let mut recording = Recording::open(graph, &self.policy, &source, writer, header, options)?;
        let mut buffer = vec![0; READ_BYTES];
        while !recording.scanner.is_ended() {
            let fed = recording.scanner.feed_from(&mut input, &mut buffer);
            fed.map_err(backtrail_event::Error::Io)?;
            recording.read(None)?;
        }
        let (source, summary) = recording.close()?;

        let span = source.span;
        let Merged { source, replaces_earlier, was_already_imported } =
            merge_with_earlier(source, earlier, &summary, &recording);
        recording.finish(source, FinishOptions { replaces_earlier, ..FinishOptions::default() })?;
        graph.flush()?;
        let edges = recording.run.writer.stored_edge_count();
        Ok(ImportedRecording { host, span, edges, was_already_imported, summary })
    }
}

/// What to store for a log that may have been imported before.
struct Merged {
    source: Source,
    /// Whether the slices of earlier imports can be retired.
    replaces_earlier: bool,
    was_already_imported: bool,
}

/// Merges the description of the log that `recording` has just read, `source`, with the description
/// that an earlier import of the same log has left.
fn merge_with_earlier(
    mut source: Source,
    earlier: Option<Source>,
    summary: &Summary,
    recording: &Recording,
) -> Merged {
    let digester = recording.digester.as_ref();
    let replaces_earlier =
        earlier.as_ref().is_none_or(|earlier| covers_stored(&source, summary, digester, earlier));
    let mut was_already_imported = false;
    if let Some(earlier) = earlier {
        // Of two damaged copies, the one with more frames describes what is missing.
        let is_worse_copy = earlier.frames >= source.frames && !summary.is_whole();
        let restores_dropped = replaces_earlier && recording.run.writer.restores_dropped_data();
        was_already_imported = is_worse_copy && !restores_dropped;
        if was_already_imported {
            source = earlier;
        } else if !replaces_earlier {
            // The earlier slices stay, and so do their gaps, which this log is not known to fill.
            let earlier_gaps: Vec<_> = earlier
                .gaps
                .into_iter()
                .filter(|gap| gap.code != GapCode::ImportUnfinished && !source.gaps.contains(gap))
                .collect();
            source.gaps.extend(earlier_gaps);
            source.span = source.span.hull(earlier.span);
            // A source that mixes two logs is not complete, so it must accept further copies.
            source.state = SourceState::Ended;
        }
    }
    if let Some(digester) = digester {
        source.digests = if replaces_earlier {
            vec![digester.digest()]
        } else {
            digester.digests_with_earlier()
        };
    }
    Merged { source, replaces_earlier, was_already_imported }
}

/// Reads `log`, from its header on, and fails if it differs from the complete source `stored`. A
/// damaged or truncated copy with no more frames than `stored` is accepted.
fn check_same_log(stored: &Source, log: impl Read) -> Result<Summary, Error> {
    let mut reader = LogReader::new(log)?;
    let mut digester = Digester::new(reader.header(), &stored.digests);
    let mut events = Vec::new();
    while reader.next_frame(&mut events).map_err(backtrail_event::Error::Io)? {
        let (stream, sequence, bytes) = reader.last_frame();
        digester.add_frame(stream, sequence, bytes);
    }
    let summary = reader.finish()?;
    let differs = summary.frames != stored.frames || digester.covers_earlier() == Some(false);
    if summary.frames > stored.frames || (summary.is_whole() && differs) {
        return Err(Error::ConflictingLog);
    }
    Ok(summary)
}

/// Whether the log that `new` describes has everything that the slices of `stored` were made from.
fn covers_stored(
    new: &Source,
    summary: &Summary,
    digester: Option<&Digester>,
    stored: &Source,
) -> bool {
    // Local recordings have no digests, and retention may have punched holes in their files. So
    // they count only if their sole damage is a truncated end.
    digester.and_then(Digester::covers_earlier).unwrap_or_else(|| {
        let is_only_truncated =
            summary.damage.iter().all(|range| range.offset + range.len >= summary.bytes);
        is_only_truncated && stored.frames <= new.frames && stored.span.end <= new.span.end
    })
}
