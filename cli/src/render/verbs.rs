//! The words for edges, as they are read from a node towards its neighbour.

use backtrail_graph::query::Edge;
use backtrail_graph::{Direction, Op};

/// Returns the verb that links a node to its neighbour, as in "FILE written by PROCESS". Going back
/// the neighbour is the edge's cause, and going forward it is the effect.
pub(super) fn verb(edge: &Edge, direction: Direction, is_neighbour_process: bool) -> &'static str {
    let (back, forward) = match edge.op {
        Op::Read => ("read", "read by"),
        Op::Write => ("written by", "wrote"),
        Op::Receive if edge.inferred => ("may have received from", "possibly received by"),
        Op::Send if edge.inferred => ("possibly sent by", "may have sent to"),
        Op::Receive => ("received from", "received by"),
        Op::Send => ("sent by", "sent to"),
        Op::Copy if is_neighbour_process => ("copied by", "copied by"),
        Op::Copy => ("copied from", "copied to"),
        Op::Map if is_neighbour_process => ("mapped by", "mapped by"),
        Op::Map => ("mapped", "mapped"),
        Op::Fork => ("started by", "started"),
        Op::Exec => ("run from", "run as"),
        Op::Connect => ("opened by", "opened"),
        Op::Accept => ("accepted", "accepted by"),
        Op::Create => ("created by", "created"),
        Op::Truncate => ("truncated by", "truncated"),
        Op::Rename => ("renamed by", "renamed"),
        Op::Link | Op::Symlink => ("linked by", "linked"),
        Op::Unlink => ("deleted by", "deleted"),
        Op::Chmod => ("chmod by", "chmod"),
        Op::Chown => ("chown by", "chown"),
        Op::Run => ("run by", "ran"),
        Op::Unit => ("part of", "worked as"),
        Op::Store => ("stored by", "stored"),
        Op::Load => ("loaded", "loaded by"),
        Op::Depend => ("depends on", "needed by"),
        Op::Signal => ("signalled by", "signalled"),
        Op::Ptrace => ("traced by", "traced"),
        Op::Attribute => ("attributes set by", "set attributes of"),
        Op::Login => ("came from", "led to"),
        Op::Install => ("loaded by", "loaded"),
        Op::CopyUp => ("copied up from", "copied up to"),
        Op::Deliver => ("delivered from", "delivered to"),
        Op::Pipe => ("piped from", "piped into"),
        Op::Same => ("taken to be", "taken to be"),
    };
    if direction == Direction::Back { back } else { forward }
}

/// Joins the verbs of several edges. "created by" and "written by" make "created, written by".
pub(super) fn join_verbs(verbs: &[&str]) -> String {
    if !verbs.iter().all(|verb| verb.ends_with(" by")) {
        return verbs.join(", ");
    }
    let participles: Vec<_> = verbs.iter().map(|verb| verb.trim_end_matches(" by")).collect();
    participles.join(", ") + " by"
}
