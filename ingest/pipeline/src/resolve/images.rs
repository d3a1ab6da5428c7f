//! The start and the end of a process image.

use backtrail_event::{Image, Key, Kind as KeyKind, Name, Owner, Path};
use backtrail_graph::text::split_name;
use backtrail_graph::{Deed, Description, Detail, Edge, ObjectId, Op, Program, Span, Time};

use super::Resolver;
use super::names::plain;

pub(super) struct NewExe {
    process: ObjectId,
    key: Key,
    inode: u64,
    path: Path,
}

impl Resolver {
    /// An image is described again in each window. Only the first time counts.
    pub(super) fn image(&mut self, id: ObjectId, key: Key, image: Image) {
        let Image { owner: Owner { pid, inner_pid, uid }, stamp, inode, path, cwd, .. } = image;
        // Another sensor may not know it.
        let exe = image.exe.kind().map(|_| self.names.origin.object(image.exe));
        let process = self.processes.get(id);
        process.seen = self.instant;
        if process.program.is_some() {
            return;
        }
        let (mut argv, is_argv_cut) =
            self.arguments.remove(key).unwrap_or((image.argv, image.is_argv_cut));
        self.redaction.apply(&mut argv);
        let content = exe.map(|exe| (exe, stamp));
        let program = Program {
            pid,
            inner_pid,
            uid,
            exe: plain(&path),
            cwd: plain(&cwd),
            argv,
            is_argv_cut,
            content,
            ..Program::default()
        };
        (process.program, process.exe) = (Some(program), exe);
        self.new_images.push(id);
        self.new_exes.extend(exe.map(|_| NewExe { process: id, key: image.exe, inode, path }));
    }

    pub(super) fn exec(
        &mut self,
        id: ObjectId,
        previous: Option<ObjectId>,
        script: Option<Vec<u8>>,
    ) {
        let time = self.instant;
        let edge = |cause| Edge::new(cause, id, Op::Exec, Span::instant(time));
        self.names.out.fact(id, time, Detail::Started);
        if let Some(previous) = previous {
            self.names.out.edge(edge(previous));
            self.inherit_context(id, previous);
            self.end(previous, None);
        }
        self.view_as(id);
        let is_from_own_root = self.new_exes.last().is_some_and(|exe| exe.path.is_from_own_root);
        let process = self.processes.get(id);
        process.exe.into_iter().for_each(|exe| self.names.out.edge(edge(exe)));
        if let (Some(text), Some(program)) = (script, &mut process.program) {
            let bytes = if text.starts_with(b"/") { b"/".to_vec() } else { program.cwd.clone() };
            let name = Name { folder: Path { bytes, is_from_own_root, ..Path::default() }, text };
            let path = self.names.resolve(&name, true);
            let file = self.names.find(&path, time);
            self.names.edge(Edge { is_unverified: true, ..edge(file) });
            program.script = Some(split_name(&path).1.to_vec());
        }
    }

    pub(super) fn end(&mut self, id: ObjectId, status: Option<u32>) {
        // What this instant has said of it must not go with it.
        if self.new_images.contains(&id) {
            self.processes.describe(id, self.instant, &self.names.origin, &mut self.names.out);
        }
        if self.new_contexts.contains(&id) {
            self.processes.describe_context(id, self.instant, &mut self.names.out);
        }
        self.close_copies(Some(id), self.instant);
        self.processes.end(id, self.instant, status, &mut self.names.out);
    }

    /// Names the executables of this instant's images, now that their containers are known.
    pub(super) fn name_exes(&mut self) {
        for NewExe { process, key, inode, path } in std::mem::take(&mut self.new_exes) {
            self.view_as(process);
            if self.names.holder(&self.names.spell(&path)) != Some(self.names.origin.object(key)) {
                self.file(key, inode, &path);
            }
        }
    }

    /// Its fork and exec were not seen, and its parent may have changed since.
    pub(super) fn older(&mut self, id: ObjectId, started: Time, parent: Option<ObjectId>) {
        let (exe, out) = (self.processes.get(id).exe, &mut self.names.out);
        out.fact(id, started, Detail::Started);
        if started < self.start {
            out.fact(id, started, Detail::Older);
        }
        let edge = |cause, op| Edge::new(cause, id, op, Span::instant(self.instant));
        exe.into_iter().for_each(|exe| out.edge(edge(exe, Op::Exec)));
        if let Some(parent) = parent {
            out.edge(Edge {
                span: Span::instant(started),
                is_unverified: true,
                ..edge(parent, Op::Fork)
            });
        }
    }

    /// Having a file open is no flow. Having a connection shows that one side made it.
    pub(super) fn had_open(&mut self, id: ObjectId, key: Key, descriptor: u32) {
        let (object, now) = (self.names.origin.object(key), Span::instant(self.instant));
        let detail = format!("fd {descriptor}").into_bytes();
        self.note(
            id,
            Deed { event: "had-open".to_owned(), detail, error: None, object: Some(object) },
        );
        if key.kind() == Some(KeyKind::Tcp) {
            for edge in
                [Edge::new(id, object, Op::Connect, now), Edge::new(object, id, Op::Accept, now)]
            {
                self.names.out.edge(Edge { is_unverified: true, ..edge });
            }
        }
    }

    pub(super) fn outsider(&mut self, key: Key, Owner { pid, inner_pid, uid }: Owner, exe: &Path) {
        if self.processes.find(self.names.origin.object(key)).is_none() {
            let user = self.processes.user_names.get(&uid).cloned();
            let program = Program {
                pid,
                inner_pid,
                uid,
                user,
                exe: plain(exe),
                is_argv_cut: true,
                ..Program::default()
            };
            self.describe(key, Description::Process(Box::new(program)));
        }
    }
}
