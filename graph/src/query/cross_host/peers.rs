//! Searches the other hosts' slices for the far end of a connection, and picks among the candidates.
//!
//! The index of ports or addresses gives the sockets that may match, and `pairing` tests them. An end takes
//! the candidates of its best [`AddressFit`], except those that have a better fit with another end.
//!
//! A *peer* is a possible far end, and its fit is *loose* if only the server's address and port
//! agree. A *slice* is an immutable batch of edges and facts from one *source*, or log. *Postings*
//! list the objects that have an index term, by their *ordinals*, which number them within a slice.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use strum::VariantArray;

use super::clock::ClockOffset;
use super::ends::{
    AddressFit, ConnectionEnd, MAX_ACCEPT_WAIT_NS, PROMPT_ACCEPT_WAIT_NS, Role, source_of_socket,
};
use super::pairing::{
    HOUR_NS, MAX_TIME_ZONE_DIFFERENCE_NS, Peer, SocketHistory, matching_peers,
    peer_in_other_time_zone,
};
use crate::query::source_kind::SourceFilter;
use crate::store::terms::{Index, Postings, address_term};
use crate::store::{EdgeSides, Reader, Slice};
use crate::{Description, Detail, NodeId, ObjectId, Result, Source, Span, Time};

/// The most peers with a loose fit that one end gets. The closest in time are taken.
pub(in crate::query) const MAX_LOOSE_PEERS: usize = 16;
/// The most sockets of one slice that are examined for a loose fit.
const MAX_LOOSE_SOCKETS_PER_SLICE: usize = 512;

/// Finds peers for one traversal, and caches what it reads.
///
/// The recordings' connections are first matched among themselves, so that an imported end cannot take a
/// recorded end's place.
pub(in crate::query) struct PeerFinder<'a> {
    /// The matcher for the recordings alone, if the store has both recordings and imports.
    in_recordings: Option<Matcher<'a>>,
    in_all_sources: Matcher<'a>,
}

impl<'a> PeerFinder<'a> {
    /// Returns `None` if the store has only one host.
    pub fn new(reader: &'a Reader<'a>) -> Option<Self> {
        let manifest = &reader.manifest;
        manifest.has_several_hosts().then(|| Self {
            in_recordings: (manifest.has_recordings_and_imports())
                .then(|| Matcher::new(reader, SourceFilter::Recordings)),
            in_all_sources: Matcher::new(reader, SourceFilter::All),
        })
    }

    /// Returns the nodes on other hosts that may be the far end of the connection `node`.
    pub fn peers_of(&mut self, node: NodeId) -> Result<Vec<Peer>> {
        let Some(in_recordings) = &mut self.in_recordings else {
            return self.in_all_sources.peers_of(node);
        };
        let mut peers = in_recordings.peers_of(node)?;
        for peer in self.in_all_sources.peers_of(node)? {
            if peers.iter().all(|known| known.node != peer.node) {
                peers.push(Peer { is_imported: true, ..peer });
            }
        }
        Ok(peers)
    }

    /// Whether some end had more loose candidates than were examined or returned.
    pub fn has_omitted_peers(&self) -> bool {
        let mut matchers = self.in_recordings.iter().chain([&self.in_all_sources]);
        matchers.any(|matcher| matcher.has_omitted_peers)
    }
}

/// Identifies one cached index lookup.
#[derive(PartialEq, Eq, Hash)]
struct PostingsKey<'a> {
    term: Vec<u8>,
    /// The key of the near end's source. The slices of its host are left out.
    source_key: &'a str,
    /// The whole hours in which the near end was in use, by that source's clock.
    hours: Span,
}

/// Matches connections among one selection of sources.
struct Matcher<'a> {
    reader: &'a Reader<'a>,
    sources: SourceFilter<'a>,
    history_cache: HashMap<ObjectId, Option<Rc<SocketHistory<'a>>>>,
    postings_cache: HashMap<PostingsKey<'a>, Rc<Postings>>,
    candidate_cache: HashMap<(NodeId, AddressFit), Rc<[Peer]>>,
    has_omitted_peers: bool,
}

impl<'a> Matcher<'a> {
    fn new(reader: &'a Reader<'a>, sources: SourceFilter<'a>) -> Self {
        Self {
            reader,
            sources,
            history_cache: HashMap::default(),
            postings_cache: HashMap::default(),
            candidate_cache: HashMap::default(),
            has_omitted_peers: false,
        }
    }

    /// Returns the best peers of `node`, and also the translated candidates that a third host has displaced.
    fn peers_of(&mut self, node: NodeId) -> Result<Vec<Peer>> {
        let mut peers = self.best_peers(node, AddressFit::VARIANTS)?;
        let mut displaced = Vec::new();
        for candidate in self.candidates(node, AddressFit::Translated)?.iter() {
            if candidate.agrees_on_one_end && peers.iter().all(|peer| peer.node != candidate.node) {
                let peers_of_candidate = self.best_peers(candidate.node, AddressFit::VARIANTS)?;
                if self.is_displaced(node, &peers, &peers_of_candidate)?
                    || self.is_displaced(candidate.node, &peers_of_candidate, &peers)?
                {
                    displaced.push(candidate.clone());
                }
            }
        }
        if !displaced.is_empty() {
            mark_inferred(&mut peers);
            peers.append(&mut displaced);
        }
        Ok(peers)
    }

    /// Whether `node` is left without `peers` because its candidate has gone to `competitors` that are all
    /// on third hosts. Those hosts may just have the same private addresses, or may lie.
    fn is_displaced(&mut self, node: NodeId, peers: &[Peer], competitors: &[Peer]) -> Result<bool> {
        if !peers.is_empty() || competitors.is_empty() {
            return Ok(false);
        }
        let mut host_of =
            |node: NodeId| Ok(self.history(node.object)?.map(|socket| &socket.source.id.host));
        let hosts =
            competitors.iter().map(|peer| host_of(peer.node)).collect::<Result<Vec<_>>>()?;
        Ok(!hosts.contains(&host_of(node)?))
    }

    /// Tries each of `fits` in turn, and returns the candidates of the first that has any. A candidate does
    /// not count if it has a peer of its own by a better fit.
    fn best_peers(&mut self, node: NodeId, fits: &[AddressFit]) -> Result<Vec<Peer>> {
        for (rank, &fit) in fits.iter().enumerate() {
            let better_fits = &fits[..rank];
            let mut peers = Vec::new();
            for candidate in self.candidates(node, fit)?.iter() {
                if !self.best_peers(candidate.node, better_fits)?.is_empty() {
                    continue;
                }
                if fit == AddressFit::Loose && peers.len() == MAX_LOOSE_PEERS {
                    self.has_omitted_peers = true;
                    break;
                }
                peers.push(candidate.clone());
            }
            if peers.len() > 1 {
                mark_inferred(&mut peers);
            }
            if !peers.is_empty() {
                return Ok(peers);
            }
        }
        Ok(Vec::new())
    }

    /// Loads the connections of a socket object. Returns `None` if none of the selected sources has it.
    fn history(&mut self, id: ObjectId) -> Result<Option<Rc<SocketHistory<'a>>>> {
        if let Some(cached) = self.history_cache.get(&id) {
            return Ok(cached.clone());
        }
        let reader = self.reader;
        let sources = self.sources;
        let manifest = &reader.manifest;
        let history = reader.locate(&[id], EdgeSides::Neither)?.pop().and_then(|mut socket| {
            socket
                .occurrences
                .retain(|occurrence| sources.includes_slice(reader, occurrence.slice));
            // If imports are selected, their view wins, since the recordings have a matcher of their own.
            let end_of = |node| {
                (sources.views(&socket.object))
                    .filter_map(|view| {
                        ConnectionEnd::new(manifest, view, &socket.occurrences, node)
                    })
                    .last()
            };
            let ends = socket.object.nodes().filter_map(end_of).collect();
            Some(Rc::new(SocketHistory { source: source_of_socket(manifest, &socket)?, ends }))
        });
        Ok(self.history_cache.entry(id).or_insert(history).clone())
    }

    /// Returns the ends on other hosts that have the fit `fit` with `node`, closest in time first.
    fn candidates(&mut self, node: NodeId, fit: AddressFit) -> Result<Rc<[Peer]>> {
        if let Some(cached) = self.candidate_cache.get(&(node, fit)) {
            return Ok(cached.clone());
        }
        let mut peers = Vec::new();
        let mut in_other_time_zones = Vec::new();
        if let Some(near_socket) = self.history(node.object)?
            && let Some(end) = near_socket.ends.iter().find(|end| end.node == node)
        {
            for id in self.find_far_sockets(end, near_socket.source, fit)? {
                let Some(far_socket) = self.history(id)? else { continue };
                peers.extend(matching_peers(end, &near_socket, &far_socket, fit));
                if fit == AddressFit::Exact {
                    in_other_time_zones.extend(peer_in_other_time_zone(&near_socket, &far_socket));
                }
            }
        }
        // A wrong time zone is assumed only if that gives the one and only candidate.
        if peers.is_empty() && in_other_time_zones.len() == 1 {
            peers = in_other_time_zones;
        }
        peers.sort_by_key(|peer| (peer.start_distance_ns(), peer.node));
        Ok(self.candidate_cache.entry((node, fit)).or_insert(peers.into()).clone())
    }

    /// Returns the sockets of other hosts that have a suitable port or address at about the right time.
    fn find_far_sockets(
        &mut self,
        end: &ConnectionEnd,
        source: &'a Source,
        fit: AddressFit,
    ) -> Result<BTreeSet<ObjectId>> {
        let reader = self.reader;
        let index = if fit == AddressFit::Loose { Index::Address } else { Index::Port };
        let mut ids = BTreeSet::new();
        for term in search_terms(end, source, fit) {
            let postings = self.postings(index, term, source, end.in_use)?;
            for slice in postings.slices().map(|id| reader.slice(id)) {
                let far_source = reader.manifest.sources.get(&slice.source);
                let offset = ClockOffset::between(source.skew, far_source.and_then(|far| far.skew));
                let window = match fit {
                    AddressFit::Loose => {
                        Span::instant(end.in_use.start).widened(PROMPT_ACCEPT_WAIT_NS)
                    }
                    AddressFit::Exact if !offset.is_measured => {
                        end.in_use.widened(MAX_TIME_ZONE_DIFFERENCE_NS)
                    }
                    _ => end.in_use.widened(MAX_ACCEPT_WAIT_NS),
                };
                let Some(window) = offset.convert(window).intersection(slice.span) else {
                    continue;
                };
                let mut ordinals = postings.ordinals(slice.id);
                if fit == AddressFit::Loose {
                    // A busy server has very many connections. Those in the middle of the window are taken.
                    let in_window = reader.first_seen_in(slice.id, &ordinals, window)?;
                    let excess = in_window.len().saturating_sub(MAX_LOOSE_SOCKETS_PER_SLICE);
                    ordinals = in_window[excess / 2..in_window.len() - excess / 2].to_vec();
                    self.has_omitted_peers |= excess > 1;
                }
                for ordinal in ordinals {
                    let mut may_fit = false;
                    reader.for_each_fact(slice.id, ordinal, |fact| {
                        may_fit |= has_mirrored_port(&fact.detail, end);
                    })?;
                    if may_fit {
                        ids.insert(reader.object_id(slice.id, ordinal)?);
                    }
                }
            }
        }
        Ok(ids)
    }

    /// Looks a term up in those slices of other hosts that may have the far end of a connection which
    /// `source` saw during `in_use`.
    fn postings(
        &mut self,
        index: Index,
        term: Vec<u8>,
        source: &'a Source,
        in_use: Span,
    ) -> Result<Rc<Postings>> {
        // Rounding to whole hours lets many connections share one cached lookup.
        let start_of_hour = |time: Time| time.0 - time.0 % HOUR_NS;
        let hours = Span::new(
            Time(start_of_hour(in_use.start)),
            Time(start_of_hour(in_use.end).saturating_add(HOUR_NS)),
        );
        let key = PostingsKey { term, source_key: &source.key, hours };
        if let Some(cached) = self.postings_cache.get(&key) {
            return Ok(cached.clone());
        }
        let reader = self.reader;
        let sources = self.sources;
        let may_have_far_end = |slice: &Slice| {
            let far_source = reader.manifest.sources.get(&slice.source);
            let offset = ClockOffset::between(source.skew, far_source.and_then(|far| far.skew));
            let margin_ns =
                if offset.is_measured { MAX_ACCEPT_WAIT_NS } else { MAX_TIME_ZONE_DIFFERENCE_NS };
            far_source.is_none_or(|far| far.host() != source.host())
                && sources.includes_slice(reader, slice.id)
                && offset.convert(hours.widened(margin_ns)).overlaps(slice.span)
        };
        let term = &key.term[..];
        let postings = reader.find_terms_where(index, term..=term, None, may_have_far_end)?;
        Ok(self.postings_cache.entry(key).or_insert(Rc::new(postings)).clone())
    }
}

fn mark_inferred(peers: &mut [Peer]) {
    for peer in peers {
        peer.is_inferred = true;
    }
}

/// Returns the index terms under which a far end with the fit `fit` is listed. They are IP addresses for a
/// loose fit, and the client's port for the other fits.
fn search_terms(end: &ConnectionEnd, source: &Source, fit: AddressFit) -> Vec<Vec<u8>> {
    let (client, server) = match end.role {
        Role::Client => (end.local, end.remote),
        Role::Server => (end.remote, end.local),
        Role::Unknown if fit != AddressFit::Exact => return Vec::new(),
        // Either port would find an exact fit. The higher one is likely the client's, and so the rarer.
        Role::Unknown if end.local.port() > end.remote.port() => (end.local, end.remote),
        Role::Unknown => (end.remote, end.local),
    };
    if fit == AddressFit::Loose {
        let mut ips = BTreeSet::from([end.local.ip(), server.ip()]);
        if end.local.ip().is_unspecified() {
            ips.extend(&source.addresses);
        }
        ips.retain(|ip| !ip.is_unspecified());
        ips.into_iter().map(|ip| address_term(ip).to_vec()).collect()
    } else if client.port() == 0 {
        Vec::new()
    } else {
        vec![client.port().to_be_bytes().to_vec()]
    }
}

/// Whether a fact describes a TCP socket that has one of the ports of `end` on its opposite side. Every
/// address fit needs that, so it serves as a cheap filter.
fn has_mirrored_port(detail: &Detail, end: &ConnectionEnd) -> bool {
    matches!(detail, Detail::Described { description: Description::Tcp { local, remote }, .. }
        if local.port() == end.remote.port() || remote.port() == end.local.port())
}
