//! Finds the other end of a connection, on another host. This is done when a trace asks, so it makes no
//! difference which host's log came first, or how late.

mod ends;
mod exposure;

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

pub(super) use self::ends::Clock;
use self::ends::{BACKLOG_NS, End, Fit, PROMPT_NS, Role, are_in_step};
pub(super) use self::exposure::expose;
use super::kinds::Among;
use crate::object::Object;
use crate::store::terms::{Index, Postings, address_term};
use crate::store::{EdgeSides, LocatedObject, Manifest, Occurrence, Reader, Slice};
use crate::{Description, Detail, NodeId, ObjectId, Result, Source, Span, Time};

const FITS: [Fit; 3] = [Fit::Exact, Fit::Translated, Fit::Loose];
/// For a pair that has no rival: as far as two time zones can be apart.
const WRONG_ZONE_NS: u64 = 26 * HOUR_NS;
const HOUR_NS: u64 = 3600 * 1_000_000_000;
/// Of the ends that fit only loosely, the closest in time.
pub(super) const MAX_LOOSE: usize = 16;
const MAX_LOOKED_AT: usize = 512;
const MAX_LIVES_IN_STEP: usize = 256;

#[derive(Clone)]
pub(super) struct Peer {
    pub node: NodeId,
    /// From the near host's times to this one's.
    pub clock: Clock,
    pub is_inferred: bool,
    /// The recordings alone do not join the two ends.
    pub is_imported: bool,
    /// Both agree on the address and port of one of them.
    shares_an_end: bool,
    /// When each was in use, by its own clock: the near end, and this.
    pub seen: [Span; 2],
}

/// All lives of one host's connection.
struct Ends<'a> {
    source: &'a Source,
    all: Vec<End>,
}

/// Joins the recordings' connections among themselves first, so that an imported end cannot take a recorded
/// end's place.
pub(super) struct AllPeers<'a> {
    /// It is there only if the store has both recordings and imports.
    recorded: Option<Peers<'a>>,
    all: Peers<'a>,
}

impl<'a> AllPeers<'a> {
    /// `None` if the store has only one host.
    pub fn new(reader: &'a Reader<'a>) -> Option<Self> {
        reader.manifest.has_several_hosts().then(|| Self {
            recorded: reader
                .manifest
                .has_recordings_and_imports()
                .then(|| Peers::new(reader, Among::Recordings)),
            all: Peers::new(reader, Among::All),
        })
    }

    pub fn of(&mut self, node: NodeId) -> Result<Vec<Peer>> {
        let Some(recorded) = &mut self.recorded else { return self.all.of(node) };
        let mut peers = recorded.of(node)?;
        for peer in self.all.of(node)? {
            if peers.iter().all(|known| known.node != peer.node) {
                peers.push(Peer { is_imported: true, ..peer });
            }
        }
        Ok(peers)
    }

    /// Whether some end had more than `MAX_LOOSE` candidates.
    pub fn has_left_out(&self) -> bool {
        self.recorded.iter().chain([&self.all]).any(|peers| peers.has_left_out)
    }
}

struct Peers<'a> {
    reader: &'a Reader<'a>,
    among: Among<'a>,
    objects: HashMap<ObjectId, Option<Rc<Ends<'a>>>>,
    /// By term, the source whose host's slices are left out, and the hours of that source.
    postings: HashMap<(Vec<u8>, &'a str, Span), Rc<Postings>>,
    candidates: HashMap<(NodeId, Fit), Rc<[Peer]>>,
    /// Some end had more than `MAX_LOOSE` candidates.
    has_left_out: bool,
}

impl<'a> Peers<'a> {
    fn new(reader: &'a Reader<'a>, among: Among<'a>) -> Self {
        let (objects, postings, candidates) = Default::default();
        Self { reader, among, objects, postings, candidates, has_left_out: false }
    }

    fn of(&mut self, node: NodeId) -> Result<Vec<Peer>> {
        let (mut peers, mut contested) = (self.best(node, &FITS)?, Vec::new());
        for peer in self.candidates(node, Fit::Translated)?.iter() {
            if peer.shares_an_end && peers.iter().all(|known| known.node != peer.node) {
                let theirs = self.best(peer.node, &FITS)?;
                if self.is_ousted((node, &peers), &theirs)?
                    || self.is_ousted((peer.node, &theirs), &peers)?
                {
                    contested.push(peer.clone());
                }
            }
        }
        peers.iter_mut().for_each(|peer| peer.is_inferred |= !contested.is_empty());
        peers.append(&mut contested);
        Ok(peers)
    }

    /// Whether an end is left with no partner, since third hosts have taken its candidate. Those may
    /// only have the same private addresses, or lie.
    fn is_ousted(&mut self, (node, partners): (NodeId, &[Peer]), takers: &[Peer]) -> Result<bool> {
        if !partners.is_empty() || takers.is_empty() {
            return Ok(false);
        }
        let mut host_of =
            |node: NodeId| Ok(self.ends(node.object)?.map(|ends| &ends.source.id.host));
        let hosts = takers.iter().map(|peer| host_of(peer.node)).collect::<Result<Vec<_>>>()?;
        Ok(!hosts.contains(&host_of(node)?))
    }

    /// By the first of `fits` that gives any which have no partner by an earlier one.
    fn best(&mut self, node: NodeId, fits: &[Fit]) -> Result<Vec<Peer>> {
        for (rank, &fit) in fits.iter().enumerate() {
            let mut peers = Vec::new();
            for peer in self.candidates(node, fit)?.iter() {
                if !self.best(peer.node, &fits[..rank])?.is_empty() {
                    continue;
                }
                if fit == Fit::Loose && peers.len() == MAX_LOOSE {
                    self.has_left_out = true;
                    break;
                }
                peers.push(peer.clone());
            }
            let has_rivals = peers.len() > 1;
            peers.iter_mut().for_each(|peer| peer.is_inferred |= has_rivals);
            if !peers.is_empty() {
                return Ok(peers);
            }
        }
        Ok(Vec::new())
    }

    fn ends(&mut self, id: ObjectId) -> Result<Option<Rc<Ends<'a>>>> {
        if let Some(known) = self.objects.get(&id) {
            return Ok(known.clone());
        }
        let reader = self.reader;
        let among = self.among;
        let ends = reader.locate(&[id], EdgeSides::Neither)?.pop().and_then(|mut found| {
            found.occurrences.retain(|place| among.has_slice(reader, place.slice));
            // Where imports count, their view is taken, since the recordings have had their own turn.
            let end = |node| {
                among
                    .views(&found.object)
                    .filter_map(|view| end_of(&reader.manifest, view, &found.occurrences, node))
                    .last()
            };
            let all = found.object.nodes().filter_map(end).collect();
            Some(Rc::new(Ends { source: source_of(&reader.manifest, &found)?, all }))
        });
        Ok(self.objects.entry(id).or_insert(ends).clone())
    }

    /// The closest in time first.
    fn candidates(&mut self, node: NodeId, fit: Fit) -> Result<Rc<[Peer]>> {
        if let Some(known) = self.candidates.get(&(node, fit)) {
            return Ok(known.clone());
        }
        let (mut peers, mut far_off) = (Vec::new(), Vec::new());
        if let Some(ours) = self.ends(node.object)?
            && let Some(end) = ours.all.iter().find(|end| end.node == node)
        {
            for id in self.look_up(end, ours.source, fit)? {
                let Some(theirs) = self.ends(id)? else { continue };
                peers.extend(pair(end, &ours, &theirs, fit));
                far_off.extend(lone_pair(&ours, &theirs).filter(|_| fit == Fit::Exact));
            }
        }
        if peers.is_empty() && far_off.len() == 1 {
            peers = far_off;
        }
        peers.sort_by_key(|Peer { node, clock, seen: [near, far], .. }| {
            ((i128::from(near.start.0) + clock.shift_ns).abs_diff(far.start.0.into()), *node)
        });
        Ok(self.candidates.entry((node, fit)).or_insert(peers.into()).clone())
    }

    /// The connections of other hosts that have the right port or address, at about the right time.
    fn look_up(&mut self, end: &End, source: &'a Source, fit: Fit) -> Result<BTreeSet<ObjectId>> {
        let (client, server) = match end.role {
            Role::Client => (end.local, end.remote),
            Role::Server => (end.remote, end.local),
            _ if fit != Fit::Exact => return Ok(BTreeSet::new()),
            _ if end.local.port() > end.remote.port() => (end.local, end.remote),
            _ => (end.remote, end.local),
        };
        let (index, terms) = match fit {
            Fit::Loose => {
                let own = Some(end.local.ip()).filter(|ip| !ip.is_unspecified());
                let own = own.map_or(source.addresses.clone(), |ip| vec![ip]);
                let all = BTreeSet::from_iter(own.into_iter().chain([server.ip()]));
                let all = all.into_iter().filter(|ip| !ip.is_unspecified());
                (Index::Address, Vec::from_iter(all.map(|ip| address_term(ip).to_vec())))
            }
            _ if client.port() == 0 => return Ok(BTreeSet::new()),
            _ => (Index::Port, vec![client.port().to_be_bytes().to_vec()]),
        };
        let (reader, mut ids) = (self.reader, BTreeSet::new());
        for term in terms {
            let postings = self.postings(index, term, source, end.seen)?;
            for slice in postings.slices().map(|id| reader.slice(id)) {
                let other = reader.manifest.sources.get(&slice.source).and_then(|it| it.skew);
                let clock = Clock::between(source.skew, other);
                let window = match fit {
                    Fit::Loose => Span::instant(end.seen.start).widened(PROMPT_NS),
                    Fit::Exact if !clock.is_measured => end.seen.widened(WRONG_ZONE_NS),
                    _ => end.seen.widened(BACKLOG_NS),
                };
                let Some(window) = clock.convert(window).intersection(slice.span) else { continue };
                let mut ordinals = postings.ordinals(slice.id);
                if fit == Fit::Loose {
                    ordinals = reader.first_seen_in(slice.id, &ordinals, window)?.to_vec();
                    let extra = ordinals.len().saturating_sub(MAX_LOOKED_AT);
                    ordinals = ordinals[extra / 2..ordinals.len() - extra / 2].to_vec();
                    self.has_left_out |= extra > 1;
                }
                for ordinal in ordinals {
                    let mut may_fit = false;
                    reader.for_each_fact(slice.id, ordinal, |fact| {
                        may_fit |= mirrors(&fact.detail, end)
                    })?;
                    ids.extend(may_fit.then(|| reader.object_id(slice.id, ordinal)).transpose()?);
                }
            }
        }
        Ok(ids)
    }

    /// Of the other hosts' slices that may have the far end of a connection which was in use during `seen`.
    fn postings(
        &mut self,
        index: Index,
        term: Vec<u8>,
        source: &'a Source,
        seen: Span,
    ) -> Result<Rc<Postings>> {
        let hour = |time: Time| Time(time.0 - time.0 % HOUR_NS);
        let hours = Span::new(hour(seen.start), Time(hour(seen.end).0.saturating_add(HOUR_NS)));
        let (reader, key) = (self.reader, (term, &*source.key, hours));
        if let Some(known) = self.postings.get(&key) {
            return Ok(known.clone());
        }
        let among = self.among;
        let may_have = |slice: &Slice| {
            let other = reader.manifest.sources.get(&slice.source);
            let clock = Clock::between(source.skew, other.and_then(|it| it.skew));
            let margin_ns = if clock.is_measured { BACKLOG_NS } else { WRONG_ZONE_NS };
            other.is_none_or(|other| other.host() != source.host())
                && among.has_slice(reader, slice.id)
                && clock.convert(hours.widened(margin_ns)).intersection(slice.span).is_some()
        };
        let found =
            Rc::new(reader.find_terms_where(index, &key.0[..]..=&key.0[..], None, may_have)?);
        Ok(self.postings.entry(key).or_insert(found).clone())
    }
}

/// A slice keeps only the first of equal descriptions, so an end may be in use until its last slice ends.
fn end_of(
    manifest: &Manifest,
    object: &Object,
    places: &[Occurrence],
    node: NodeId,
) -> Option<End> {
    let mut end = End::of(object, node)?;
    let spans = places.iter().filter_map(|place| Some(manifest.slices.get(&place.slice)?.span));
    let last = spans.filter(|span| span.contains(end.seen.end)).map(|span| span.end).max();
    end.seen.end = last.map_or(end.seen.end, |last| last.min(object.version_span(node).end));
    Some(end)
}

fn source_of<'a>(manifest: &'a Manifest, found: &LocatedObject) -> Option<&'a Source> {
    let sources = found.occurrences.iter().filter_map(|place| {
        manifest.sources.get(&manifest.slices.get(&place.slice)?.source).map(|source| &**source)
    });
    sources.max_by_key(|source| (!source.is_import(), source.skew.is_some()))
}

/// Every fit has one of its ports the other way round.
fn mirrors(detail: &Detail, end: &End) -> bool {
    matches!(detail, Detail::Described { description: Description::Tcp { local, remote }, .. }
        if local.port() == end.remote.port() || remote.port() == end.local.port())
}

/// Those of `theirs` that may be the other end of `end`, which is one of `ours`.
fn pair(end: &End, ours: &Ends<'_>, theirs: &Ends<'_>, fit: Fit) -> Vec<Peer> {
    let clock = Clock::between(ours.source.skew, theirs.source.skew);
    let addresses = [ours, theirs].map(|ends| &ends.source.addresses[..]);
    let wait_ns = if fit == Fit::Loose { PROMPT_NS } else { BACKLOG_NS };
    let goes_with =
        |a: &End, b: &End| a.meets(b, clock, wait_ns) && a.fit(b, clock, addresses) == Some(fit);
    // A pair is no pair if each has another, with which it is within a moment.
    let is_prompt =
        |a: &End, b: &End| clock.is_measured && goes_with(a, b) && a.meets(b, clock, PROMPT_NS);
    let may_pair = |a: &End, b: &End| {
        let are_taken = || {
            theirs.all.iter().any(|it| is_prompt(a, it))
                && ours.all.iter().any(|it| is_prompt(it, b))
        };
        goes_with(a, b) && (is_prompt(a, b) || !are_taken())
    };
    let mut found = Vec::from_iter(theirs.all.iter().filter(|other| may_pair(end, other)));
    let has_rival =
        |other: &&End| ours.all.iter().any(|it| it.node != end.node && may_pair(it, other));
    let is_inferred = fit != Fit::Exact || found.len() > 1 || found.iter().any(has_rival);
    if found.len() > 1 && ours.all.len().max(theirs.all.len()) <= MAX_LIVES_IN_STEP {
        let (a, b) = (&ours.all, &theirs.all);
        let near = Vec::from_iter(a.iter().filter(|a| b.iter().any(|b| goes_with(a, b))));
        let far = Vec::from_iter(b.iter().filter(|b| a.iter().any(|a| goes_with(a, b))));
        if are_in_step(&near, &far) {
            found =
                near.iter().zip(far).filter(|(a, _)| a.node == end.node).map(|(_, b)| b).collect();
        }
    }
    let peer = |other: &End| Peer {
        node: other.node,
        clock,
        is_inferred,
        is_imported: false,
        shares_an_end: end.remote == other.local || end.local == other.remote,
        seen: [end.seen, other.seen],
    };
    found.into_iter().map(peer).collect()
}

/// Addresses that each host used only once, by clocks that are further apart than they are taken to be.
fn lone_pair(ours: &Ends<'_>, theirs: &Ends<'_>) -> Option<Peer> {
    let ([near], [far]) = (&ours.all[..], &theirs.all[..]) else { return None };
    let usual = Clock::between(ours.source.skew, theirs.source.skew);
    let shift_ns = i128::from(far.seen.start.0) - i128::from(near.seen.start.0);
    let fits = !usual.is_measured
        && near.fit(far, usual, [&[], &[]]) == Some(Fit::Exact)
        && shift_ns.unsigned_abs() <= WRONG_ZONE_NS.into();
    let (clock, seen) = (Clock { shift_ns, ..usual }, [near.seen, far.seen]);
    fits.then_some(Peer {
        node: far.node,
        clock,
        is_inferred: true,
        is_imported: false,
        shares_an_end: true,
        seen,
    })
}
