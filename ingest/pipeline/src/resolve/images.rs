//! The start and the end of a process image.

use backtrail_event::{Image, Key, KeyKind, Path, PathArg, ProcessIds};
use backtrail_graph::text::split_stored_name;
use backtrail_graph::{Action, Description, Detail, Edge, ObjectId, Op, Program, Span, Time};

use super::Resolver;
use super::names::path_bytes;

pub(super) struct NewExe {
    process: ObjectId,
    key: Key,
    inode: u64,
    path: Path,
}

impl Resolver {
    /// An image is described again in each window. Only the first time counts.
    pub(super) fn on_image(&mut self, id: ObjectId, key: Key, image: Image) {
        let Image { ids: ProcessIds { pid, inner_pid, uid }, stamp, inode, path, cwd, .. } = image;
        // Another sensor may not know it.
        let exe = image.exe.kind().map(|_| self.names.origin.object(image.exe));
        let process = self.processes.get_or_insert(id);
        process.last_seen = self.instant;
        if process.program.is_some() {
            return;
        }
        let (mut argv, is_argv_cut) =
            self.arguments.remove(key).unwrap_or((image.argv, image.is_argv_cut));
        self.redactor.apply(&mut argv);
        let content = exe.map(|exe| (exe, stamp));
        let program = Program {
            pid,
            inner_pid,
            uid,
            exe: path_bytes(&path),
            cwd: path_bytes(&cwd),
            argv,
            is_argv_truncated: is_argv_cut,
            exe_content: content,
            ..Program::default()
        };
        (process.program, process.exe) = (Some(program), exe);
        self.new_images.push(id);
        self.new_exes.extend(exe.map(|_| NewExe { process: id, key: image.exe, inode, path }));
    }

    pub(super) fn on_exec(
        &mut self,
        id: ObjectId,
        previous: Option<ObjectId>,
        script: Option<Vec<u8>>,
    ) {
        let time = self.instant;
        let edge = |cause| Edge::new(cause, id, Op::Exec, Span::instant(time));
        self.names.batch.add_fact(id, time, Detail::Started);
        if let Some(previous) = previous {
            self.names.batch.add_edge(edge(previous));
            self.inherit_context(id, previous);
            self.end_process(previous, None);
        }
        self.use_container_of(id);
        let is_from_own_root = self.new_exes.last().is_some_and(|exe| exe.path.is_from_own_root);
        let process = self.processes.get_or_insert(id);
        process.exe.into_iter().for_each(|exe| self.names.batch.add_edge(edge(exe)));
        if let (Some(text), Some(program)) = (script, &mut process.program) {
            let bytes = if text.starts_with(b"/") { b"/".to_vec() } else { program.cwd.clone() };
            let name = PathArg { dir: Path { bytes, is_from_own_root, ..Path::default() }, text };
            let path = self.names.resolve(&name, true);
            let file = self.names.holder_or_placeholder(&path, time);
            self.names.add_edge(Edge { is_unverified: true, ..edge(file) });
            program.script = Some(split_stored_name(&path).1.to_vec());
        }
    }

    pub(super) fn end_process(&mut self, id: ObjectId, status: Option<u32>) {
        // What this instant has said of it must not go with it.
        if self.new_images.contains(&id) {
            self.processes.describe(id, self.instant, &self.names.origin, &mut self.names.batch);
        }
        if self.new_contexts.contains(&id) {
            self.processes.describe_context(id, self.instant, &mut self.names.batch);
        }
        self.close_copies(Some(id), self.instant);
        self.processes.end(id, self.instant, status, &mut self.names.batch);
    }

    /// Names the executables of this instant's images, now that their containers are known.
    pub(super) fn name_exes(&mut self) {
        for NewExe { process, key, inode, path } in std::mem::take(&mut self.new_exes) {
            self.use_container_of(process);
            if self.names.holder(&self.names.stored_name(&path))
                != Some(self.names.origin.object(key))
            {
                self.on_file(key, inode, &path);
            }
        }
    }

    /// Its fork and exec were not seen, and its parent may have changed since.
    pub(super) fn on_preexisting(&mut self, id: ObjectId, started: Time, parent: Option<ObjectId>) {
        let (exe, out) = (self.processes.get_or_insert(id).exe, &mut self.names.batch);
        out.add_fact(id, started, Detail::Started);
        if started < self.start {
            out.add_fact(id, started, Detail::Preexisting);
        }
        let edge = |cause, op| Edge::new(cause, id, op, Span::instant(self.instant));
        exe.into_iter().for_each(|exe| out.add_edge(edge(exe, Op::Exec)));
        if let Some(parent) = parent {
            out.add_edge(Edge {
                span: Span::instant(started),
                is_unverified: true,
                ..edge(parent, Op::Fork)
            });
        }
    }

    /// Having a file open is no flow. Having a connection shows that one side made it.
    pub(super) fn on_had_open(&mut self, id: ObjectId, key: Key, descriptor: u32) {
        let (object, now) = (self.names.origin.object(key), Span::instant(self.instant));
        let detail = format!("fd {descriptor}").into_bytes();
        self.add_to_timeline(
            id,
            Action { event: "had-open".to_owned(), detail, error: None, object: Some(object) },
        );
        if key.kind() == Some(KeyKind::Tcp) {
            for edge in
                [Edge::new(id, object, Op::Connect, now), Edge::new(object, id, Op::Accept, now)]
            {
                self.names.batch.add_edge(Edge { is_unverified: true, ..edge });
            }
        }
    }

    pub(super) fn on_outsider(
        &mut self,
        key: Key,
        ProcessIds { pid, inner_pid, uid }: ProcessIds,
        exe: &Path,
    ) {
        if self.processes.get(self.names.origin.object(key)).is_none() {
            let user = self.processes.user_names.get(&uid).cloned();
            let program = Program {
                pid,
                inner_pid,
                uid,
                user,
                exe: path_bytes(exe),
                is_argv_truncated: true,
                ..Program::default()
            };
            self.describe(key, Description::Process(Box::new(program)));
        }
    }
}
