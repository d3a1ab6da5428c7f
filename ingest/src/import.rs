//! Imports one log.

use std::io::Read;

use backtrail_event::{BootNs, Event, Header, LogReader, Summary, What};
use backtrail_graph::{Gap, Graph, Source, Span, Time};

use crate::Redaction;
use crate::order::Sorter;
use crate::resolve::{Origin, Resolver};

/// Edges and facts. Larger batches make fewer, fuller blocks.
const BATCH_SIZE: usize = 500_000;
const PUBLISH_EVERY_NS: u64 = 1_000_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Log(#[from] backtrail_event::Error),
    #[error(transparent)]
    Store(#[from] backtrail_graph::Error),
}

pub struct Imported {
    pub host: String,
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
    /// The log is still being written, so what has been read is made visible about once a second.
    pub is_live: bool,
}

impl Import<'_> {
    /// Whether an import of the log that has this header has ever run to its end.
    pub fn is_done(&self, graph: &Graph, header: &Header) -> Result<bool, Error> {
        Ok(graph.source(&self.source_id(header))?.is_some_and(|source| source.frames > 0))
    }

    fn source_id(&self, header: &Header) -> String {
        format!("{} {}", header.session, self.host.unwrap_or(&header.host))
    }

    pub fn run(&self, graph: &Graph, input: impl Read) -> Result<Imported, Error> {
        let mut reader = LogReader::new(input)?;
        let header = reader.header().clone();
        let (id, host) = (self.source_id(&header), self.host.unwrap_or(&header.host).to_owned());
        let known = graph.source(&id)?;
        if let Some(source) = known.as_ref().filter(|source| source.is_whole) {
            return Ok(Imported {
                host,
                edges: source.edges,
                was_known: true,
                summary: reader.finish()?,
            });
        }

        let offset_ns = graph.clock_offset(&host, &header.boot, header.clock_offset_ns())?;
        let origin = Origin::new(&host, &header.boot, offset_ns);
        let start = origin.time(BootNs(header.boot_ns));
        let source = unfinished_source(id, &host, &header, start);
        let resolver = Resolver::new(origin.clone(), graph, start, self.redaction.clone());
        let mut run = Run { graph, origin, source, resolver, is_again: known.is_some() };
        if self.is_live {
            run.publish(reader.summary(), BootNs(header.boot_ns))?;
        } else if known.is_none() {
            graph.put_source(&run.source)?;
        }
        let (mut sorter, mut events, mut published) = (Sorter::default(), Vec::new(), BootNs(0));
        while reader.next_frame(&mut events).map_err(backtrail_event::Error::Io)? {
            let has_checkpoint =
                matches!(events.last(), Some(Event { what: What::Checkpoint { .. }, .. }));
            for event in events.drain(..) {
                run.resolver.preview(&event);
                sorter.push(event).try_for_each(|event| run.apply(event))?;
            }
            let is_due = sorter.is_empty() || sorter.horizon.0 >= published.0 + PUBLISH_EVERY_NS;
            if self.is_live && has_checkpoint && is_due {
                published = sorter.horizon;
                run.publish(reader.summary(), published)?;
            }
        }
        let summary = reader.finish()?;
        sorter.finish().into_iter().try_for_each(|event| run.apply(event))?;
        run.resolver.finish(run.origin.time(summary.end))?;
        run.write()?;

        // Of two damaged copies, the one with more frames says what is missing.
        let was_known = known.is_some_and(|known| known.frames >= summary.frames.max(1));
        if !was_known {
            let source = run.source_until(&summary, summary.end);
            graph.put_source(&Source {
                frames: summary.frames,
                is_whole: summary.is_whole(),
                ..source
            })?;
        }
        graph.sync()?;
        Ok(Imported { host, edges: run.source.edges, was_known, summary })
    }
}

struct Run<'a> {
    graph: &'a Graph,
    origin: Origin,
    source: Source,
    resolver: Resolver<'a>,
    /// An earlier import of this log may have left edges without an end.
    is_again: bool,
}

impl Run<'_> {
    fn apply(&mut self, event: Event) -> backtrail_graph::Result<()> {
        self.resolver.apply(event)?;
        if self.resolver.batch().size() >= BATCH_SIZE { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> backtrail_graph::Result<()> {
        self.resolver.trim()?;
        if self.is_again {
            self.resolver.batch().close_earlier();
        }
        self.source.edges += self.graph.write(std::mem::take(self.resolver.batch()))?;
        Ok(())
    }

    /// Shows readers all that came before `time`, flows that are still going on included.
    fn publish(&mut self, summary: &Summary, time: BootNs) -> backtrail_graph::Result<()> {
        self.resolver.publish()?;
        self.write()?;
        self.graph.put_source(&self.source_until(summary, time))?;
        self.graph.sync()
    }

    fn source_until(&self, summary: &Summary, end: BootNs) -> Source {
        let gaps = summary.holes.iter().map(|hole| Gap {
            start: self.origin.time(hole.from),
            end: hole.until.map(|until| self.origin.time(until)),
            lost: hole.lost,
            cause: hole.cause.to_owned(),
        });
        let mut source = Source { gaps: gaps.collect(), ..self.source.clone() };
        source.span.end = self.origin.time(end).max(source.span.start);
        source.blind_spots.extend(self.resolver.blind_spots());
        source
    }
}

fn unfinished_source(id: String, host: &str, header: &Header, start: Time) -> Source {
    let cause = "an import did not finish; run it again".to_owned();
    Source {
        id,
        host: host.to_owned(),
        scope: header.scope.clone(),
        span: Span::instant(start),
        window_ns: header.window_ns,
        frames: 0,
        is_whole: false,
        edges: 0,
        gaps: vec![Gap { start, end: None, lost: None, cause }],
        blind_spots: header.blind_spots.clone(),
    }
}
