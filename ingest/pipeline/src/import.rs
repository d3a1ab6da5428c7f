//! The transport for a log that is read from its start to its end: a file, a pipe or the body of a request.

use std::io::{self, BufRead, Read};

use backtrail_event::{Header, Scanner, Summary};
use backtrail_graph::{
    Batch, FinishOptions, GapCode, Graph, Source, SourceId, SourceOrigin, SourceState,
    SourceWriter, Span, Time,
};

use crate::checkpoint::Checkpoint;
use crate::recording::{Digester, LogHeader, Recording, RunOptions};
use crate::run::Delivery;
use crate::{DateOptions, ExternalLogSummary, Policy, external};

const READ_BYTES: usize = 1 << 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Log(#[from] backtrail_event::Error),
    #[error(transparent)]
    Store(#[from] backtrail_graph::Error),
    #[error(transparent)]
    Sensor(#[from] backtrail_sensors::Error),
    #[error("the log has {0}")]
    TooManyHosts(String),
    #[error(
        "the log names no host, and its serial numbers show that it is from another machine than other \
        events of the same time; import each machine's logs with a --host of its own"
    )]
    TwoMachines,
    #[error(
        "the store has a different log with the same header, so one of the two has been altered; \
        to keep both, import this one with another --host"
    )]
    ConflictingLog,
}

pub enum ImportOutcome {
    Recording(ImportedRecording),
    /// The graph has it after the next `replay`.
    External(ExternalLogSummary),
}

pub struct ImportedRecording {
    pub host: String,
    pub span: Span,
    pub edges: u64,
    /// The store had all of this log already.
    pub was_already_imported: bool,
    pub summary: Summary,
}

/// Imports what is whole in `input`, as recorded on `host` if that is given.
pub fn import(
    graph: &Graph,
    input: impl Read,
    host: Option<&str>,
) -> Result<ImportedRecording, Error> {
    Import { host, ..Import::default() }.run(graph, input)
}

#[derive(Clone, Default)]
pub struct Import<'a> {
    pub policy: Policy,
    pub origin: SourceOrigin,
    /// Stands in place of the host that the log names.
    pub host: Option<&'a str>,
    /// These apply to external sensors' logs.
    pub options: DateOptions,
}

impl Import<'_> {
    /// Takes a log of any known format, compressed or not.
    pub fn run_any_format(&self, graph: &Graph, input: impl Read) -> Result<ImportOutcome, Error> {
        let unreadable = backtrail_event::Error::Io;
        let mut input = backtrail_sensors::decompress(input).map_err(unreadable)?;
        match Header::matches_signature(input.fill_buf().map_err(unreadable)?) {
            true => self.run(graph, input).map(ImportOutcome::Recording),
            false => external::read(graph, self, input).map(ImportOutcome::External),
        }
    }

    /// Anyone can write a log with another's session id, so imports are told apart by their whole headers.
    fn find_source(&self, graph: &Graph, host: &str, header: &Header) -> Result<Source, Error> {
        let id = SourceId::recording(self.origin, host, &header.session);
        if self.origin != SourceOrigin::Import {
            return Ok(graph.source_or_new(id));
        }
        // Release 0.1.0 named an import by its session alone, and has only the start from its header.
        if let Some(released) = graph.find_source(&id).filter(Source::has_legacy_key) {
            let offset_ns = graph.clock_offset(&id, &header.boot, header.clock_offset_ns())?;
            if released.span.start == Time::clamped(i128::from(header.boot_ns) + offset_ns) {
                return Ok(released);
            }
        }
        let name = format!("{}.{}", header.session, hex::encode(&header.digest[..16]));
        Ok(graph.source_or_new(SourceId { name, ..id }))
    }

    /// Takes a `.btl` log.
    pub fn run(&self, graph: &Graph, mut input: impl Read) -> Result<ImportedRecording, Error> {
        let header = LogHeader::read(&mut input)?;
        let host = self.host.unwrap_or(&header.fields.host).to_owned();
        let source = self.find_source(graph, &host, &header.fields)?;
        let writer = SourceWriter::open(graph, &source)?;
        let known = writer.source();
        if let Some(known) = known.as_ref().filter(|known| known.state == SourceState::Complete)
            && !writer.restores_dropped_data()
        {
            let summary = check_same_log(known, &header, input)?;
            let edges = writer.stored_edge_count();
            return Ok(ImportedRecording {
                host,
                span: known.span,
                edges,
                was_already_imported: true,
                summary,
            });
        }

        let checkpoint = writer.checkpoint()?.map(|bytes| Checkpoint::parse(&bytes)).transpose()?;
        if let Some(checkpoint) = &checkpoint {
            let read = checkpoint.offset()?.saturating_sub(header.bytes.len() as u64);
            io::copy(&mut input.by_ref().take(read), &mut io::sink())
                .map_err(backtrail_event::Error::Io)?;
        }
        let had_slices = writer.has_earlier_slices();
        let delivery = Delivery::Stored(Batch::FULL_SIZE);
        let policy = &self.policy;
        let start = RunOptions { delivery, checkpoint: checkpoint.as_ref(), unverifiable: None };
        let mut recording = Recording::open(graph, policy, &source, writer, header, start)?;
        let mut buffer = vec![0; READ_BYTES];
        while !recording.scanner.is_ended() {
            feed(&mut recording.scanner, &mut input, &mut buffer)?;
            recording.read(None)?;
        }
        let (mut source, summary) = recording.close()?;

        let restores = recording.run.writer.restores_dropped_data();
        let earlier = known.filter(|known| had_slices || known.state.is_finished());
        let digester = recording.digester.as_ref();
        let replaces_earlier =
            earlier.as_ref().is_none_or(|known| covers_stored(&source, &summary, digester, known));
        let span = source.span;
        let mut was_known = false;
        if let Some(known) = earlier {
            // Of two damaged copies, the one with more frames says what is missing.
            let is_worse = known.frames >= source.frames && !summary.is_whole();
            was_known = is_worse && !(replaces_earlier && restores);
            if was_known {
                source = known;
            } else if !replaces_earlier {
                // The earlier slices stay, and this log is not known to have what they lack.
                let gaps =
                    known.gaps.into_iter().filter(|gap| gap.code != GapCode::ImportUnfinished);
                let gaps = Vec::from_iter(gaps.filter(|gap| !source.gaps.contains(gap)));
                source.gaps.extend(gaps);
                source.span = source.span.hull(known.span);
                // A source that mixes two logs is not whole, so it must keep no further copy out.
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
        recording.finish(source, FinishOptions { replaces_earlier, ..FinishOptions::default() })?;
        graph.flush()?;
        Ok(ImportedRecording {
            host,
            span,
            edges: recording.run.writer.stored_edge_count(),
            was_already_imported: was_known,
            summary,
        })
    }
}

/// Gives the scanner what the input has now, or tells it of the end.
fn feed(scanner: &mut Scanner, input: &mut impl Read, buffer: &mut [u8]) -> Result<(), Error> {
    loop {
        match input.read(buffer) {
            Ok(len) => {
                scanner.feed(&buffer[..len]);
                return Ok(());
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(backtrail_event::Error::Io(error).into()),
        }
    }
}

/// Reads a log whose session the store has whole, and refuses it if it is a different log.
fn check_same_log(
    known: &Source,
    header: &LogHeader,
    mut input: impl Read,
) -> Result<Summary, Error> {
    let mut scanner = Scanner::new(&header.fields, header.bytes.len());
    let mut digester = Digester::new(&header.fields, &known.digests);
    let mut buffer = vec![0; READ_BYTES];
    let mut events = Vec::new();
    while !scanner.is_ended() {
        feed(&mut scanner, &mut input, &mut buffer)?;
        while scanner.next_frame(&mut events) {
            let (lane, sequence, bytes) = scanner.last_frame();
            digester.add_frame(lane, sequence, bytes);
        }
    }
    let summary = scanner.close().clone();
    let differs = summary.frames != known.frames || digester.covers_earlier() == Some(false);
    if summary.frames > known.frames || (summary.is_whole() && differs) {
        return Err(Error::ConflictingLog);
    }
    Ok(summary)
}

/// Whether a run has read all that the slices of `known` were made from.
fn covers_stored(
    new: &Source,
    summary: &Summary,
    digester: Option<&Digester>,
    known: &Source,
) -> bool {
    // The store's own logs have no digests, and retention may have punched holes in them.
    digester.and_then(Digester::covers_earlier).unwrap_or_else(|| {
        let is_only_cut = summary.damage.iter().all(|at| at.offset + at.len >= summary.bytes);
        is_only_cut && known.frames <= new.frames && known.span.end <= new.span.end
    })
}
