//! The candidate that blames a harmful file on the download from which ordinary work made it.

use super::{Blame, Case};
use crate::query::answer::{CauseKind, Confidence};
use crate::query::attribution::connections::Connection;
use crate::query::attribution::explanation::{Action, Explanation, Root};
use crate::query::attribution::habits::Novelty;
use crate::query::attribution::onset::Moment;
use crate::text::basename;
use crate::{Edge, Kind, ObjectId, Op, Result, Time, linux};

/// Whether an explanation leads from an unasked download back into the process that received it. A package
/// manager reads all its packages' files, so none of those accounts for what it does next.
pub(super) fn returns_to_receiver(explanation: &Explanation) -> bool {
    let Explanation { root, path, links, .. } = explanation;
    root.is_unasked_download()
        && path
            .iter()
            .filter(|edge| edge.cause == root.node.object)
            .any(|reply| links.iter().any(|link| link.effect.object == reply.effect))
}

impl Blame<'_> {
    /// Blames a culprit's content on the last remote reply that its lineage received.
    pub(super) fn by_download(
        &self,
        case: &Case,
        own: &Explanation,
        by_inputs: &[Explanation],
    ) -> Result<Option<Explanation>> {
        for (index, segment) in case.lineage.segments.iter().enumerate() {
            let Moment { process, time, .. } = segment.end;
            let history = self.toolkit.evidence.history(process, time)?;
            let replies =
                history.iter().rev().take_while(|edge| edge.span.start >= segment.onset.time());
            for reply in
                replies.filter(|edge| edge.effect == process && edge.cause.kind() == Kind::Socket)
            {
                let connection = self.toolkit.connections.at(reply.cause, reply.span.start)?;
                if connection.is_udp || connection.destination().is_none() {
                    continue;
                }
                let path = [*reply].into_iter().chain(case.lineage.path_from(index));
                // If the server is recorded too, the content came from whatever it was serving.
                if let Some(served) = self.path_from_service(*reply)?
                    && let Some((upstream, share)) =
                        self.upstream(Action::of_output(&served[0]), true)?.first()
                    && upstream.is_unusual()
                {
                    let path = served.iter().copied().chain(path.skip(1));
                    return Ok(Some(
                        upstream.continued(path, 0.85, *share).with_claims(own.claims.clone()),
                    ));
                }
                let connect = connection
                    .connect
                    .map(|connect| self.toolkit.habits.of(&connect))
                    .transpose()?
                    .flatten();
                let novelty = connect.map(|habit| habit.novelty_since(case.lineage.start));
                let has_moved_on = index > 0
                    || history
                        .iter()
                        .any(|edge| edge.op == Op::Fork && edge.span.start > reply.span.start);
                let has_other_servers =
                    self.has_other_servers(&history, segment.onset.time(), &connection)?;
                // What came from a command's only server cannot be told from what the user asked for.
                let is_unasked = own.root.kind == CauseKind::Command
                    && has_other_servers
                    && !has_moved_on
                    && !self.was_asked_for(case, process)?;
                let root = Root {
                    key: if is_unasked { connection.node } else { own.root.key },
                    is_stranger: novelty == Some(Novelty::New),
                    has_guessed: false,
                    kind: CauseKind::Download,
                    node: connection.node,
                    time: own.root.time,
                    suspicion: 0.5,
                    reason: "The work that made this download was ordinary, but the downloaded file caused the later steps.",
                };
                let path = own
                    .path
                    .iter()
                    .copied()
                    .chain(connection.connect.filter(|_| is_unasked))
                    .chain(path)
                    .collect();
                // Work that an input or an intruder has sent to a new server is no longer ordinary.
                let is_new_server = novelty.is_some_and(|novelty| !novelty.is_ordinary());
                let weight = match is_new_server {
                    _ if is_unasked => 0.95,
                    true if by_inputs.iter().any(Explanation::is_unusual) => 0.5,
                    true if own.is_unusual() => 0.7,
                    _ => 0.85,
                };
                let claims = if is_unasked { Vec::new() } else { own.claims.clone() };
                let mut download = Explanation::new(root, path, claims, weight);
                download.confidence = own.confidence;
                if has_other_servers {
                    download.confidence = Confidence::Low;
                }
                return Ok(Some(download));
            }
        }
        Ok(None)
    }

    /// Whether a user chose the file that a `receiver` of a download has led to. Someone who installs a
    /// package does not choose the files of its dependencies, and so does not answer for them.
    fn was_asked_for(&self, case: &Case, receiver: ObjectId) -> Result<bool> {
        let Some(write) = case.action.edge else { return Ok(true) };
        let path = self.toolkit.evidence.path_at(write.effect, write.span.end)?;
        self.toolkit.evidence.runs(receiver, |program| {
            linux::is_network_client(program)
                || linux::is_shell(program)
                || (!path.is_empty() && linux::mentions(program, basename(&path)))
                || linux::names_package_of(program, &path)
        })
    }

    /// Whether a process has connected to other servers too since its activity began, as a package
    /// manager does. The last reply is then only a guess at a file's source.
    fn has_other_servers(&self, history: &[Edge], since: Time, last: &Connection) -> Result<bool> {
        for connect in
            history.iter().filter(|edge| edge.op == Op::Connect && edge.span.start >= since)
        {
            let server =
                self.toolkit.connections.at(connect.effect, connect.span.start)?.destination();
            if server.is_some_and(|server| Some(server) != last.destination()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
