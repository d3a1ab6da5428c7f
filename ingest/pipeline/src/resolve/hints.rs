//! What other sensors' logs say in place of the collector's records.

use backtrail_event::{Hint, Inference};
use backtrail_graph::{Description, Detail, Edge, Kind, ObjectId, Op, Result, Span, Time};

use super::Resolver;

impl Resolver {
    pub(super) fn on_hint(&mut self, process: ObjectId, hint: Hint) {
        let (origin, time) = (&self.names.origin, self.instant);
        match hint {
            Hint::Inferred { cause, effect, inference: how, until } => {
                let ends = [cause, effect].map(|key| origin.object(key));
                self.add_inferred_edge(ends, how, Span::new(time, origin.time(until)));
            }
            Hint::Resolved { key, inode, name, follows_symlink } => {
                let (file, path) = (origin.object(key), self.names.resolve(&name, follows_symlink));
                self.describe(key, Description::File { inode });
                let is_first = file.kind() == Kind::File && self.names.holder(&path).is_none();
                self.names.observe(file, &path, time);
                if let Some(older) = self.preexisting_files.as_mut().filter(|_| is_first) {
                    older.push((file, path, time));
                }
            }
            Hint::Directory { inode, name } => {
                let path = self.names.resolve(&name, false);
                let folder = origin.object_by_name(Kind::Directory, &path, Time::MIN);
                self.names.batch.add_fact(
                    folder,
                    time,
                    origin.described(Description::File { inode }),
                );
                self.names.batch.add_fact(folder, time, Detail::Named(path));
            }
            Hint::Labelled { key, label } => drop(self.describe(key, Description::Labelled(label))),
            Hint::Exited => self.end_process(process, None),
            Hint::Login { id, service, address, user } => {
                let (login, description) =
                    (origin.login(id), Description::Login { service, address, user });
                self.names.batch.add_fact(login, time, origin.described(description));
                self.names.batch.add_edge(Edge::new(
                    login,
                    process,
                    Op::Login,
                    Span::instant(time),
                ));
            }
        }
    }

    /// Another source of this host has its own nodes for the files that it has seen.
    pub fn join_preexisting_files(&mut self) {
        self.preexisting_files = Some(Vec::new());
    }

    pub(super) fn flush_preexisting_files(&mut self) -> Result<()> {
        for (file, path, time) in
            self.preexisting_files.as_mut().map(std::mem::take).unwrap_or_default()
        {
            let holder = self.names.lookup.holder(&path, Time(time.0.saturating_sub(1)))?;
            if let Some(other) = holder.filter(|&other| other != file && other.kind() == Kind::File)
            {
                self.add_inferred_edge([other, file], Inference::Same, Span::instant(time));
            }
        }
        Ok(())
    }

    fn add_inferred_edge(&mut self, [cause, effect]: [ObjectId; 2], how: Inference, span: Span) {
        let mut add = |cause, effect, op, span| {
            self.names
                .batch
                .add_edge(Edge { is_inferred: true, ..Edge::new(cause, effect, op, span) });
        };
        match (how, cause.kind(), effect.kind()) {
            (Inference::Fork, ..) => add(cause, effect, Op::Fork, span),
            (Inference::Exec, ..) => add(cause, effect, Op::Exec, span),
            (Inference::Transfer, Kind::Socket, _) => add(cause, effect, Op::Receive, span),
            (Inference::Transfer, _, Kind::Socket) => add(cause, effect, Op::Send, span),
            (Inference::Transfer, Kind::Process, Kind::Process) => {
                add(cause, effect, Op::Ptrace, span)
            }
            (Inference::Transfer, Kind::Process, _) => add(cause, effect, Op::Write, span),
            (Inference::Transfer, ..) => add(cause, effect, Op::Read, span),
            (Inference::Same, ..) => {
                for (cause, effect) in [(cause, effect), (effect, cause)] {
                    add(cause, effect, Op::Same, Span::new(span.start, Time::MAX));
                }
            }
        }
    }
}
