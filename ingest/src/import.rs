//! Imports one log.

use std::io::Read;

use backtrail_event::{BootNs, Header, LogReader, Summary};
use backtrail_graph::{Gap, Graph, Source, Span, Time};

use crate::order::Sorter;
use crate::resolve::{Origin, Resolver};

/// Edges and facts. Larger batches make fewer, fuller blocks.
const BATCH_SIZE: usize = 500_000;

const STALE_NAMES: &str =
    "folders were renamed too often to follow, so files in them may be known only by older paths";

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
    let mut reader = LogReader::new(input)?;
    let header = reader.header().clone();
    let host = host.unwrap_or(&header.host).to_owned();
    let id = format!("{} {host}", header.session);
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
    let mut unfinished = unfinished_source(id, &host, &header, origin.time(BootNs(header.boot_ns)));
    if known.is_none() {
        graph.put_source(&unfinished)?;
    }
    let (mut sorter, mut resolver) = (Sorter::default(), Resolver::new(origin.clone(), graph));
    let mut edges = 0;
    let mut apply = |resolver: &mut Resolver<'_>, event| {
        resolver.apply(event)?;
        if resolver.batch().size() >= BATCH_SIZE {
            edges += graph.write(std::mem::take(resolver.batch()))?;
        }
        backtrail_graph::Result::Ok(())
    };
    let mut events = Vec::new();
    while reader.next_frame(&mut events).map_err(backtrail_event::Error::Io)? {
        for event in events.drain(..) {
            resolver.preview(&event);
            sorter.push(event).try_for_each(|event| apply(&mut resolver, event))?;
        }
    }
    let summary = reader.finish()?;
    sorter.finish().into_iter().try_for_each(|event| apply(&mut resolver, event))?;
    if resolver.has_stale_names() {
        unfinished.blind_spots.push(STALE_NAMES.to_owned());
    }
    edges += graph.write(resolver.finish(origin.time(summary.end))?)?;

    // Of two damaged copies, the one with more frames says what is missing.
    let was_known = known.is_some_and(|known| known.frames >= summary.frames.max(1));
    if !was_known {
        graph.put_source(&finished_source(unfinished, &summary, &origin, edges))?;
    }
    graph.sync()?;
    Ok(Imported { host, edges, was_known, summary })
}

fn unfinished_source(id: String, host: &str, header: &Header, start: Time) -> Source {
    let cause = "an import did not finish; run it again".to_owned();
    Source {
        id,
        host: host.to_owned(),
        span: Span::instant(start),
        window_ns: header.window_ns,
        frames: 0,
        is_whole: false,
        edges: 0,
        gaps: vec![Gap { start, end: None, lost: None, cause }],
        blind_spots: header.blind_spots.clone(),
    }
}

fn finished_source(source: Source, summary: &Summary, origin: &Origin, edges: u64) -> Source {
    let gaps = summary.holes.iter().map(|hole| Gap {
        start: origin.time(hole.from),
        end: hole.until.map(|until| origin.time(until)),
        lost: hole.lost,
        cause: hole.cause.to_owned(),
    });
    Source {
        span: Span::new(source.span.start, origin.time(summary.end)),
        frames: summary.frames,
        is_whole: summary.is_whole(),
        edges,
        gaps: gaps.collect(),
        ..source
    }
}
