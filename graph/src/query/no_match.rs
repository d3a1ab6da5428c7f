//! What to say of a target that matches nothing.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};

use super::Target;
use super::roots::Finder;
use super::site::Site;
use crate::store::Reader;
use crate::store::terms::Index;
use crate::text::{basename, dirname, escape};
use crate::{Error, Result};

const MAX_NEAR_MATCHES: usize = 3;
/// Bounds the time that a mistyped target costs.
const MAX_NEAR_SCAN: usize = 200_000;

pub(super) fn explain(finder: &Finder<'_>, target: &Target) -> Result<String> {
    let (reader, anywhere) = (finder.reader, Site { container: None, ..*finder.site });
    if finder.site.container.is_some()
        && let Ok(Some(_)) | Err(Error::Ambiguous(_)) =
            (Finder { site: &anywhere, max_nodes: 1, ..*finder }).find(target)
    {
        return Ok(format!("{target} was recorded, but not there; ask without --container"));
    }
    let near = match target {
        Target::File(path) | Target::Text(path) => near_matches(reader, Index::Path, path)?,
        Target::Exe(path) => near_matches(reader, Index::Exe, path)?,
        Target::User(name) => near_matches(reader, Index::User, name)?,
        _ => Vec::new(),
    };
    let remedy = match target {
        _ if !near.is_empty() => format!("near matches: {}", near.join(", ")),
        Target::File(path) if basename(path).starts_with(b"pid:") => {
            "a process is named as proc:PID".to_owned()
        }
        Target::Process(_) | Target::Net(..) | Target::Subnet(_) | Target::Port(_) => {
            "`backtrail status` says which hosts and times the store has".to_owned()
        }
        _ => "search for part of its name".to_owned(),
    };
    let unfinished = reader.manifest.sources.values().filter(|source| !source.state.is_finished());
    let until = unfinished.map(|source| source.span.end).max().map(|end| format!(" up to {end}"));
    let horizon = reader.manifest.dropped.values().flatten().map(|span| span.end).max();
    let horizon = horizon.map(|end| format!(" (retention has dropped data up to {end})"));
    let (until, horizon) = (until.unwrap_or_default(), horizon.unwrap_or_default());
    let has_gaps = !reader.manifest.absences.is_empty()
        || reader.manifest.open_losses().next().is_some()
        || reader.manifest.sources.values().any(|source| !source.gaps.is_empty());
    let doubt =
        if has_gaps { ", but it may be in a gap (`backtrail status` lists them)" } else { "" };
    Ok(format!("nothing recorded{until} matches {target}{horizon}{doubt}; {remedy}"))
}

/// Terms with the same last name come first, then those that share the longest start. A large store
/// is not read through, so the target's own folder is looked at first.
fn near_matches(reader: &Reader<'_>, index: Index, wanted: &[u8]) -> Result<Vec<String>> {
    let mut best = BTreeSet::new();
    for start in [dirname(wanted), b""] {
        let mut scanned = 0;
        reader.for_each_term(index, start, None, |term, _| {
            let shared = term.iter().zip(wanted).take_while(|(a, b)| a == b).count();
            let rank = (basename(term) == basename(wanted), shared);
            if rank > (false, 1) && term != wanted {
                best.insert((Reverse(rank), term.to_vec()));
            }
            if best.len() > MAX_NEAR_MATCHES {
                best.pop_last();
            }
            scanned += 1;
            if scanned < MAX_NEAR_SCAN { Continue(()) } else { Break(()) }
        })?;
    }
    Ok(best.iter().map(|(_, term)| escape(term)).collect())
}
