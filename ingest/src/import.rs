//! Imports one log.

use std::io::{BufRead, Read};

use backtrail_event::{BootNs, Header, LogReader, Summary};
use backtrail_graph::{Appender, Gap, Graph, Seal, SealState, Source, Span, Time};

use crate::resolve::{Origin, Resolver};
use crate::run::Run;
use crate::{Observer, Options, Redaction, Sensed, sensed};

const UNFINISHED: &str = "an import did not finish; run it again";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Log(#[from] backtrail_event::Error),
    #[error(transparent)]
    Store(#[from] backtrail_graph::Error),
    #[error(transparent)]
    Sensor(#[from] backtrail_sensors::Error),
    #[error("the log has {0}")]
    Hosts(String),
}

pub enum Taken {
    Recording(Imported),
    /// The graph has it after the next `replay`.
    Sensed(Sensed),
}

pub struct Imported {
    pub host: String,
    pub span: Span,
    pub edges: u64,
    /// The store had all of this log already.
    pub was_known: bool,
    pub summary: Summary,
}

/// Imports what is whole in `input`, as recorded on `host` if that is given.
pub fn import(graph: &Graph, input: impl Read, host: Option<&str>) -> Result<Imported, Error> {
    Import { host, ..Import::default() }.run(graph, input)
}

#[derive(Clone, Default)]
pub struct Import<'a> {
    /// In place of the log's own.
    pub host: Option<&'a str>,
    pub redaction: Redaction,
    /// For other sensors' logs.
    pub options: Options,
    /// The log is still being written, so what has been read is made visible about once a second.
    pub is_live: bool,
    /// Backtrail recorded it into this store, so retention may drop it unasked.
    pub is_collected: bool,
    /// Hears how a live log goes.
    pub observer: Option<&'a dyn Observer>,
}

impl Import<'_> {
    /// Whether an import of the log that has this header has ever run to its end.
    pub fn is_done(&self, graph: &Graph, header: &Header) -> Result<bool, Error> {
        Ok(graph.source(&self.source_id(header))?.is_some_and(|source| source.frames > 0))
    }

    fn source_id(&self, header: &Header) -> String {
        format!("{} {}", header.session, self.host.unwrap_or(&header.host))
    }

    /// Takes a log of any known format, compressed or not.
    pub fn run_any(&self, graph: &Graph, input: impl Read) -> Result<Taken, Error> {
        let unreadable = backtrail_event::Error::Io;
        let mut input = backtrail_sensors::decompressed(input).map_err(unreadable)?;
        match Header::may_start_with(input.fill_buf().map_err(unreadable)?) {
            true => self.run(graph, input).map(Taken::Recording),
            false => sensed::read(graph, self, input).map(Taken::Sensed),
        }
    }

    /// Takes a `.btl` log.
    pub fn run(&self, graph: &Graph, input: impl Read) -> Result<Imported, Error> {
        let mut reader = LogReader::new(input)?;
        let header = reader.header().clone();
        let (id, host) = (self.source_id(&header), self.host.unwrap_or(&header.host).to_owned());
        let (mut store, known) = (Appender::new(graph, &id, &host)?, graph.source(&id)?);
        let restores = store.restores();
        if let Some(&Source { span, .. }) = known.as_ref().filter(|old| old.is_whole && !restores) {
            let (edges, summary) = (store.edges(), reader.finish()?);
            return Ok(Imported { host, span, edges, was_known: true, summary });
        }
        let followed = known.as_ref().and_then(|old| Some((old.followed_bytes?, old.span.end)));
        if followed.is_some() {
            store.resume();
        }

        let offset_ns = graph.clock_offset(&host, &header.boot, header.clock_offset_ns())?;
        let origin = Origin::new(&host, &header.boot, offset_ns);
        let start = origin.time(BootNs(header.boot_ns));
        let source = Source {
            is_collected: self.is_collected,
            ..unfinished_source(id, &host, &header, start)
        };
        match &known {
            None => graph.put_source(&source)?,
            Some(old)
                if followed.is_some() && !old.gaps.iter().any(|gap| gap.cause == UNFINISHED) =>
            {
                let gaps = [&old.gaps[..], &[Gap::open(old.span.end, UNFINISHED)]].concat();
                graph.put_source(&Source { gaps, ..old.clone() })?;
            }
            Some(_) => {}
        }
        let resolver = Resolver::new(origin.clone(), store, start, self.redaction.clone());
        let mut run = Run::new(graph, origin, source, resolver, followed);
        run.read(&mut reader, self.is_live, self.observer)?;
        let summary = reader.finish()?;
        let source = run.finish(&summary)?;

        // Of two damaged copies, the one with more frames says what is missing.
        let is_ahead = |known: &Source| known.frames >= source.frames && !source.is_whole;
        let is_only_cut = summary.damage.iter().all(|at| at.offset + at.len >= summary.bytes);
        let has_all =
            |known: &Source| known.frames <= source.frames && known.span.end <= source.span.end;
        let replaces = is_only_cut && known.as_ref().is_none_or(has_all);
        run.resolver.store().finish(start, replaces)?;
        let was_known = known.as_ref().is_some_and(is_ahead) && !(replaces && restores);
        if !was_known {
            graph.put_source(&source)?;
        }
        graph.settle()?;
        Ok(Imported {
            host,
            span: source.span,
            edges: run.resolver.store().edges(),
            was_known,
            summary,
        })
    }
}

pub(crate) fn unfinished_source(id: String, host: &str, header: &Header, start: Time) -> Source {
    Source {
        id,
        host: host.to_owned(),
        scope: header.scope.clone(),
        span: Span::instant(start),
        window_ns: header.window_ns,
        gaps: vec![Gap::open(start, UNFINISHED)],
        blind_spots: header.blind_spots.clone(),
        seal: header.fingerprint().map(|fingerprint| Seal {
            fingerprint,
            state: SealState::Unchecked,
            verified_until: None,
            pinned: None,
        }),
        ..Source::default()
    }
}
