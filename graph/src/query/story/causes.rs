//! A story's root causes: what it would share with the story of another step of the same incident.

use petgraph::graph::NodeIndex;

use super::choose::Cast;
use crate::Direction;
use crate::query::answer::EntryPoint;

/// Past this, the login that started a daemon or an upgrade of a library would tie all stories together.
const MAX_WAIT_NS: u64 = 3600 * 1_000_000_000;
const MAX_ANCESTOR_NS: u64 = 600 * 1_000_000_000;

/// The entry points that led straight to the roots, or else the first process of the same burst.
/// Those among recorded nodes come first, and are found whatever imports show.
pub(super) fn of(cast: &Cast<'_>) -> Vec<String> {
    [among(cast, false), among(cast, true)].concat()
}

fn among(cast: &Cast<'_>, is_imported: bool) -> Vec<String> {
    let (plot, paths) = (cast.plot, cast.paths);
    // From a server to one of its usual helpers and back to the server, which leads to another request.
    let is_detour = |last: usize| {
        let chain = Vec::from_iter(paths.chain(last).map(|(_, arrival)| arrival.at));
        chain.iter().enumerate().any(|(place, at)| {
            let back = chain[..place].iter().position(|earlier| earlier == at);
            back.is_some_and(|back| {
                chain[back + 1..place].iter().any(|&it| plot[it].class.is_repeated())
            })
        })
    };
    let is_direct = |at: NodeIndex| {
        paths.cheapest(at).any(|number| {
            let arrival = &paths.arrivals[number];
            arrival.side == Direction::Back
                && !is_detour(number)
                && !arrival.is_doubtful
                && arrival.longest_wait_ns <= MAX_WAIT_NS
        })
    };
    let direct = Vec::from_iter(
        cast.kept().into_iter().filter(|&at| plot[at].is_imported == is_imported && is_direct(at)),
    );
    let is_cause = |at: &NodeIndex| match plot[*at].entry {
        Some(EntryPoint::Executable) => {
            plot.onward(*at, Direction::Back).any(|(_, far)| is_direct(far))
        }
        entry => entry.is_some(),
    };
    let mut causes = Vec::from_iter(direct.iter().copied().filter(is_cause));
    if causes.is_empty() {
        let starts = direct.iter().filter_map(|&at| {
            let object = plot[at].object;
            Some((object.started().filter(|_| !object.is_preexisting())?, at))
        });
        let last = starts.clone().max().map_or(0, |(start, _)| start.0);
        let recent = starts.filter(|(start, _)| last - start.0 <= MAX_ANCESTOR_NS);
        causes.extend(recent.min().map(|(_, at)| at));
    }
    causes.into_iter().map(|at| plot[at].id.to_string()).collect()
}
