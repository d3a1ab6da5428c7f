//! Finds the other hosts whose gaps can have hidden the far end of a connection.
//!
//! While a host's records are missing, a connection to it has no far end in the store. An answer with
//! such a connection must list that host's gap, even though it has none of that host's nodes.
//!
//! A *gap* is a time with missing records. To *expose* a host for some time makes the answer list
//! the host's gaps of that time.

use std::collections::BTreeSet;
use std::net::IpAddr;

use foldhash::HashMap;

use super::clock::ClockOffset;
use super::ends::{ConnectionEnd, source_of_socket};
use crate::Skew;
use crate::query::coverage::Exposure;
use crate::query::traversal::Subgraph;
use crate::store::Manifest;

/// An address that more hosts have is taken to be that of a private bridge on each of them.
const MAX_HOSTS_PER_ADDRESS: usize = 4;

/// A host that has some IP address, as one of its sources describes it.
struct AddressOwner<'a> {
    host: &'a str,
    skew: Option<Skew>,
}

fn owners_by_address(manifest: &Manifest) -> HashMap<IpAddr, Vec<AddressOwner<'_>>> {
    let mut owners_by_address = HashMap::<_, Vec<_>>::default();
    for source in manifest.sources.values() {
        for &ip in &source.addresses {
            let owner = AddressOwner { host: source.host(), skew: source.skew };
            owners_by_address.entry(ip).or_default().push(owner);
        }
    }
    // An absent host may not have sent any log yet.
    for (host, (_gap, addresses)) in &manifest.absences {
        for &ip in addresses {
            let owners = owners_by_address.entry(ip).or_default();
            if owners.iter().all(|owner| owner.host != host) {
                owners.push(AddressOwner { host, skew: None });
            }
        }
    }
    owners_by_address
}

/// Exposes each host that a connection of the subgraph leads to, for the time of that connection.
pub(in crate::query) fn expose_remote_hosts(
    exposure: &mut Exposure,
    manifest: &Manifest,
    subgraph: &Subgraph,
) {
    // The map is built only if the subgraph has a connection.
    let mut address_map = None;
    for &node in subgraph.nodes.keys() {
        let located = &subgraph.objects[&node.object];
        let view = located.object.view_of(node);
        let Some(end) = ConnectionEnd::new(manifest, view, &located.occurrences, node) else {
            continue;
        };
        let address_map = address_map.get_or_insert_with(|| owners_by_address(manifest));
        let Some(owners) = address_map.get(&end.remote.ip()) else { continue };
        let Some(near_source) = source_of_socket(manifest, located) else { continue };
        let hosts: BTreeSet<_> = owners.iter().map(|owner| owner.host).collect();
        if hosts.len() > MAX_HOSTS_PER_ADDRESS || hosts.contains(near_source.host()) {
            continue;
        }
        for owner in owners {
            let span = ClockOffset::between(near_source.skew, owner.skew).convert(end.in_use);
            exposure.entry(owner.host.to_owned()).or_default().push(span);
        }
    }
}
