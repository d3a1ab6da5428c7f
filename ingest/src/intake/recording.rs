//! Reads a `.btl` log as its pieces come, and can be put aside and taken up again.
//!
//! The log is hostile. A few bytes of it can ask for much memory, so that is measured as it goes, and
//! what the log has built up is forgotten, with a gap, when that is more than a real host's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backtrail_event::{BootNs, Event, Header, Scanner, Sorter, What};
use backtrail_graph::{Appender, Batch, Gap, Graph, Mail, Original, Result, Source, Span, Time};

use super::original::Part;
use super::stream::Unkept;
use super::{Intake, Site, sealed};
use crate::Progress;
use crate::import::unfinished_source;
use crate::resolve::{Origin, Resolver};
use crate::run::source_until;

/// Of what `saved` gives. Raise it with any change to the events, the scanner or the resolver's tables.
const STATE_VERSION: u8 = 1;
const MAX_STATE_BYTES: usize = 32 << 20;
const MEASURE_EVERY_BYTES: u64 = 16 << 20;
/// So that a part of an original has some megabytes at most, however few edges it makes.
const ORIGINAL_BYTES_IN_ONE: usize = 16;
const SHOWN_SIZE: usize = Batch::FULL_SIZE / 16;

const FORGOTTEN: &str = "the server forgot the host's processes, so their mappings may be missing";

pub(super) struct Recording {
    header: Header,
    /// As it came.
    pub header_bytes: Vec<u8>,
    /// The next part of the original as far as it has been fed, its offset and its first time.
    original: Option<(Part, u64, Time)>,
    first: Source,
    origin: Origin,
    scanner: Scanner,
    sorter: Sorter,
    resolver: Resolver,
    /// The first time at which it forgot all.
    forgot: Option<Time>,
    counted: Progress,
    measured_at_bytes: u64,
    kept_until: BootNs,
}

impl Recording {
    /// Its source has the id `id`, and is `host`'s whatever its header says.
    pub fn new(
        (intake, graph): (&Intake, &Graph),
        (id, host): (&str, &str),
        header: Header,
        header_bytes: &[u8],
    ) -> Result<Self> {
        let Intake { redaction, sealing, .. } = intake;
        let offset_ns = graph.clock_offset(host, &header.boot, header.clock_offset_ns())?;
        let origin = Origin::new(host, &header.boot, offset_ns);
        let (start, store) = (origin.time(BootNs(header.boot_ns)), Appender::new(graph, id, host)?);
        let mut resolver = Resolver::new(origin.clone(), store, start, redaction.clone());
        resolver.store().resume();
        let (known, first) =
            (graph.source(id)?, unfinished_source(id.to_owned(), host, &header, start));
        let earlier = known.as_ref().and_then(|old| old.seal.clone());
        let (skew, addresses) = known.map(|old| (old.skew, old.addresses)).unwrap_or_default();
        let mut first = Source { is_collected: true, skew, addresses, ..first };
        let (mut scanner, (sorter, forgot, counted, measured_at_bytes)) =
            (Scanner::new(&header, header_bytes.len()), Default::default());
        let had_seal = |old: &Source| {
            old.host == host && old.seal.as_ref().is_some_and(|it| it.pinned.is_some())
        };
        if let Some(seal) = &mut first.seal {
            earlier.into_iter().for_each(|earlier| *seal = earlier);
            seal.pinned.get_or_insert_with(Time::now);
            scanner.verify(&header, &sealing.key, false);
        } else if graph
            .sources_where(|old| old.host == host)
            .iter()
            .max_by_key(|old| (old.id != id, old.span.start))
            .is_some_and(|last| had_seal(last))
        {
            first.notices = Arc::new(vec![sealed::downgrade(&first)]);
        }
        let is_kept = sealing.keeps_originals && first.seal.is_some();
        Ok(Self {
            kept_until: BootNs(header.boot_ns),
            header,
            header_bytes: header_bytes.to_vec(),
            original: is_kept.then(|| (Part::default(), header_bytes.len() as u64, start)),
            first,
            origin,
            scanner,
            sorter,
            resolver,
            forgot,
            counted,
            measured_at_bytes,
        })
    }

    /// Takes what `saved` gave. What another release has saved costs a gap.
    pub fn restore(&mut self, intake: &Intake, bytes: &[u8], offset: u64) {
        let mut read = || {
            let (own, rest) =
                postcard::take_from_bytes(bytes.strip_prefix(&[STATE_VERSION])?).ok()?;
            self.resolver.restore(rest).ok()?;
            (self.scanner, self.sorter, self.forgot) = own;
            Some(())
        };
        if read().is_none() {
            self.scanner = Scanner::new(&self.header, offset as usize);
            self.forget_all();
        }
        self.begin_part(intake);
        self.kept_until = self.kept_until.max(self.sorter.horizon);
        (self.counted, self.measured_at_bytes) =
            (Progress::of(self.scanner.summary()), self.asked_bytes());
    }

    pub fn saved(&mut self) -> Vec<u8> {
        self.resolver.shed();
        let state = ((&self.scanner, &self.sorter, self.forgot), self.resolver.saved());
        postcard::to_extend(&state, vec![STATE_VERSION]).expect("it is plain data")
    }

    /// No bytes are the end of the log.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.original.iter_mut().for_each(|(part, ..)| part.frames.extend_from_slice(bytes));
        self.scanner.feed(bytes);
    }

    fn begin_part(&mut self, intake: &Intake) {
        if let Some(original) = &mut self.original {
            let (frames, resumption) = (
                self.scanner.unread().to_vec().into(),
                self.scanner.resumption(&intake.sealing.key).into(),
            );
            *original = (
                Part { frames, resumption, ..Part::default() },
                self.scanner.summary().bytes,
                self.origin.time(self.sorter.horizon),
            );
        }
    }

    /// What has been read since the last, if that is to be kept.
    pub fn take_part(&mut self, intake: &Intake, source: &str) -> Option<Mail<'static>> {
        let ((part, offset, start), summary) = (self.original.as_mut()?, self.scanner.summary());
        let len = Some((summary.bytes - *offset) as usize).filter(|&len| len > 0)?;
        part.frames.truncate(len);
        part.header = self.header_bytes.clone().into();
        let (bytes, span) = (
            postcard::to_stdvec(part).expect("it is plain data"),
            Span::new(*start, self.origin.time(summary.end).max(*start)),
        );
        let original = Original {
            source: source.to_owned(),
            offset: *offset,
            span,
            arrived: Time::now(),
            bytes,
        };
        self.begin_part(intake);
        Some(Mail::Original(original))
    }

    /// Returns false if there was more than could be read by `deadline`.
    pub fn read(&mut self, deadline: Instant) -> Result<bool> {
        let (mut events, mut ready) = (Vec::new(), Vec::new());
        while self.scanner.next_frame(&mut events) {
            for event in events.drain(..) {
                self.resolver.preview(&event);
                ready.extend(self.sorter.push(event));
            }
            ready.drain(..).try_for_each(|event| self.apply(event))?;
            self.bound_memory()?;
            if Instant::now() > deadline {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn apply(&mut self, event: Event) -> Result<()> {
        let is_fork = matches!(event.what, What::Fork { .. });
        self.resolver.apply(event)?;
        if self.resolver.batch().size() >= SHOWN_SIZE {
            self.resolver.publish_flows();
            self.show_batch()?;
        }
        if is_fork { self.bound_memory() } else { Ok(()) }
    }

    fn asked_bytes(&self) -> u64 {
        self.scanner.summary().record_bytes + self.resolver.copied_bytes()
    }

    fn bound_memory(&mut self) -> Result<()> {
        if self.asked_bytes() < self.measured_at_bytes + MEASURE_EVERY_BYTES {
            return Ok(());
        }
        self.measured_at_bytes = self.asked_bytes();
        if is_too_large(&self.sorter) {
            self.release_all()?;
        }
        if is_too_large(&self.resolver.saved()) {
            self.resolver.publish()?;
            self.show_batch()?;
            self.resolver.shed();
            if is_too_large(&self.resolver.saved()) {
                self.forget_all();
            }
        }
        Ok(())
    }

    fn release_all(&mut self) -> Result<()> {
        Vec::from_iter(self.sorter.release_all())
            .into_iter()
            .try_for_each(|event| self.apply(event))
    }

    fn forget_all(&mut self) {
        self.resolver.forget_all();
        self.forgot.get_or_insert(self.origin.time(self.sorter.horizon).max(self.first.span.start));
        self.measured_at_bytes = self.asked_bytes();
    }

    /// Shows readers all that has been put in order, flows that are still going on included.
    pub fn show(&mut self, site: &Site) -> Result<Progress> {
        if site.boot == self.header.boot {
            self.first.skew = site.skew_of(self.origin.time(BootNs(0)), self.first.skew);
            let new = Vec::from_iter(
                site.addresses.iter().filter(|it| !self.first.addresses.contains(it)),
            );
            self.first.addresses.extend(new);
            self.first.addresses.truncate(super::MAX_ADDRESSES);
        }
        self.resolver.publish()?;
        self.show_batch()?;
        let until = i128::from(self.origin.time(self.sorter.horizon).max(self.first.span.start).0);
        let lag = |skew: backtrail_graph::Skew| {
            i128::from(Time::now().0) + i128::from(skew.most_ns) - until
        };
        let lag_ns = self.first.skew.map(|skew| Time::clamped(lag(skew)).0);
        Ok(Progress::since(&mut self.counted, self.scanner.summary(), lag_ns))
    }

    fn show_batch(&mut self) -> Result<()> {
        self.resolver.trim()?;
        let (batch, source) = (std::mem::take(self.resolver.batch()), self.source());
        self.resolver.store().show(&batch, source);
        Ok(())
    }

    fn source(&self) -> Source {
        let summary = self.scanner.summary();
        Source { followed_bytes: Some(summary.bytes), ..self.source_until(self.sorter.horizon) }
    }

    fn source_until(&self, end: BootNs) -> Source {
        let mut source =
            source_until(&self.first, &self.origin, &self.resolver, self.scanner.summary(), end);
        source.gaps.extend(self.forgot.map(|time| Gap::open(time, FORGOTTEN)));
        match self.scanner.verdict() {
            Some(verdict) => sealed::add_verdict(&mut source, verdict, &self.origin),
            None => sealed::add_no_verdict(&mut source),
        }
        source
    }

    /// It does not know since when.
    pub fn unkept(&mut self) -> Unkept {
        let (bytes, size) = self.resolver.store().unkept();
        let original = self.original.as_ref().map_or(0, |(part, ..)| part.frames.len());
        Unkept {
            bytes: bytes + original,
            size: size.max(original / ORIGINAL_BYTES_IN_ONE),
            covered: Duration::from_nanos(self.sorter.horizon.0.saturating_sub(self.kept_until.0)),
            since: None,
        }
    }

    /// Stores all that has been shown, together with `mail`.
    pub fn keep(&mut self, mail: Vec<Mail<'_>>) -> Result<()> {
        let (shown, mut stored) = (self.source(), self.source());
        stored.gaps.push(Gap::open(stored.span.end, Gap::UNSAVED));
        self.kept_until = self.kept_until.max(self.sorter.horizon);
        self.resolver.store().keep(&stored, shown, mail)
    }

    /// The same, once the log has no more.
    pub fn finish(mut self, mail: Vec<Mail<'_>>) -> Result<()> {
        self.release_all()?;
        let summary = self.scanner.close().clone();
        self.resolver.finish(self.origin.time(summary.end))?;
        self.show_batch()?;
        let (frames, is_whole) = (summary.frames.max(1), summary.is_whole());
        let mut source = Source { frames, is_whole, ..self.source_until(summary.end) };
        sealed::add_end(&mut source);
        self.resolver.store().keep(&source, source.clone(), mail)?;
        self.resolver.store().finish(source.span.start, false)
    }
}

fn is_too_large(state: &impl serde::Serialize) -> bool {
    postcard::experimental::serialized_size(state).is_ok_and(|len| len > MAX_STATE_BYTES)
}
