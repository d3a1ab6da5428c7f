//! Turns ordered events into edges and facts.

mod by_name;
mod mappings;
mod names;
mod origin;
mod processes;

use std::collections::HashMap;

use backtrail_event::{Ends, Event, Image, Name, Path, What};
use backtrail_graph::{
    Batch, Description, Detail, Edge, Kind, ObjectId, Op, Program, Result, Span, Time,
};

use self::mappings::Mapped;
pub(crate) use self::names::Earlier;
use self::names::{Names, spell};
pub(crate) use self::origin::Origin;
use self::processes::Processes;

pub(crate) struct Resolver<'a> {
    names: Names<'a>,
    processes: Processes,
    /// What a later record of the same instant may still change: an undo takes back its write, and
    /// an exec adds the script to its image.
    instant: Time,
    writes: Vec<Edge>,
    new_images: Vec<ObjectId>,
    last_connect: Option<Edge>,
    /// Source and destination, by process and start.
    open_copies: HashMap<(ObjectId, Time), (ObjectId, ObjectId)>,
}

impl<'a> Resolver<'a> {
    pub fn new(origin: Origin, earlier: &'a dyn Earlier) -> Self {
        Self {
            names: Names::new(origin, earlier),
            processes: Processes::default(),
            instant: Time::MIN,
            writes: Vec::new(),
            new_images: Vec::new(),
            last_connect: None,
            open_copies: HashMap::new(),
        }
    }

    pub fn batch(&mut self) -> &mut Batch {
        &mut self.names.out
    }

    /// Takes note of an event before its turn. A user's name comes after that user's first process,
    /// and another CPU can name an executable just after it has been run.
    pub fn preview(&mut self, event: &Event) {
        match &event.what {
            What::User { uid, name } => drop(self.processes.user_names.insert(*uid, name.clone())),
            What::File { key, path, .. } if !path.bytes.is_empty() => {
                self.processes.first_paths.entry(*key).or_insert_with(|| spell(path));
            }
            _ => {}
        }
    }

    pub fn apply(&mut self, event: Event) -> Result<()> {
        let origin = &self.names.origin;
        let (time, process) = (origin.time(event.time), origin.object(event.producer));
        if time != self.instant {
            self.close_instant();
            self.instant = time;
        }
        let Names { origin, out, .. } = &mut self.names;
        let (now, until) = (Span::instant(time), |end| origin.span(event.time, end));
        let if_socket =
            |object: ObjectId, op, other| if object.kind() == Kind::Socket { op } else { other };
        match event.what {
            What::Image(image) => self.image(process, *image),
            What::Fork { child, pid, uid } => {
                let child = origin.object(child);
                out.edge(Edge::new(process, child, Op::Fork, now));
                out.fact(child, time, Detail::Started);
                self.processes.fork(process, child, pid, uid, time);
                self.processes.describe(child, time, origin, out);
            }
            What::Exec { previous, script } => {
                let previous = previous.map(|key| origin.object(key));
                self.exec(process, previous, script);
            }
            What::Exit { status } => self.processes.end(process, time, Some(status), out),

            What::File { key, inode, path } => {
                let file = origin.object(key);
                out.fact(file, time, origin.described(Description::File { inode: Some(inode) }));
                self.name(file, &path);
            }
            What::Tcp { key, ends } => {
                let Ends { local, remote } = *ends;
                out.fact(
                    origin.object(key),
                    time,
                    origin.described(Description::Tcp { local, remote }),
                );
            }
            What::Unix { key, name } => {
                out.fact(origin.object(key), time, origin.described(Description::Unix { name }));
            }

            What::Read { key, until: end } => {
                let source = origin.object(key);
                out.edge(Edge::new(
                    source,
                    process,
                    if_socket(source, Op::Receive, Op::Read),
                    until(end),
                ));
            }
            What::Write { key } => {
                let sink = origin.object(key);
                self.writes.push(Edge::new(
                    process,
                    sink,
                    if_socket(sink, Op::Send, Op::Write),
                    now,
                ));
            }
            What::Undo { key } => {
                let ends = (process, origin.object(key));
                if let Some(index) = self.writes.iter().position(|w| (w.cause, w.effect) == ends) {
                    self.writes.swap_remove(index);
                } else {
                    self.open_copies.remove(&(process, time));
                }
            }
            What::Copy { from, to, until: None } => {
                self.open_copies.insert((process, time), (origin.object(from), origin.object(to)));
            }
            What::Copy { from, to, until: Some(end) } => {
                self.open_copies.remove(&(process, time));
                copy(process, origin.object(from), origin.object(to), until(end), out);
            }
            What::Map { key, returned, range, can_write } => {
                let mapped = Mapped { file: origin.object(key), can_write };
                self.processes.get(process).mappings.map(mapped, range, until(returned), out);
            }
            What::Unmap { returned, range } => {
                self.processes.get(process).mappings.unmap(range, until(returned), out);
            }
            What::Remap { returned, old, new } => {
                self.processes.get(process).mappings.remap(old, new, until(returned), out);
            }
            What::Change { key, change, is_emptied } => {
                if is_emptied {
                    out.fact(origin.object(key), time, Detail::Emptied);
                }
                out.edge(Edge::new(process, origin.object(key), by_name::op_of(change), now));
            }
            What::ByName(record) => {
                let span = until(record.returned);
                by_name::Call { names: &mut self.names, process, span, record: &record }.apply()?;
            }
            What::Connect { key } => {
                out.fact(origin.object(key), time, Detail::Connected);
                out.edge(*self.last_connect.insert(Edge::new(
                    process,
                    origin.object(key),
                    Op::Connect,
                    now,
                )));
            }
            What::Accept { key } => {
                out.fact(origin.object(key), time, Detail::Accepted);
                // A socket pair is made and accepted at once, and brings its maker nothing.
                if self.last_connect
                    != Some(Edge::new(process, origin.object(key), Op::Connect, now))
                {
                    out.edge(Edge::new(origin.object(key), process, Op::Accept, now));
                }
            }
            What::Loss { .. } | What::User { .. } | What::Checkpoint { .. } | What::End { .. } => {}
        }
        Ok(())
    }

    /// Whatever is still going on lasts until `end`.
    pub fn finish(mut self, end: Time) -> Result<Batch> {
        self.close_instant();
        for ((process, start), (from, to)) in self.open_copies {
            copy(process, from, to, Span::new(start, end), &mut self.names.out);
        }
        self.processes.finish(end, &mut self.names.out);
        self.names.finish()
    }

    fn close_instant(&mut self) {
        let Names { origin, out, .. } = &mut self.names;
        self.writes.drain(..).for_each(|write| out.edge(write));
        for process in self.new_images.drain(..) {
            self.processes.describe(process, self.instant, origin, out);
        }
    }

    fn name(&mut self, file: ObjectId, path: &Path) {
        if path.is_unlinked {
            self.names.fact(file, self.instant, Detail::WasNamed(spell(path)));
        } else if !path.bytes.is_empty() {
            self.names.see(file, &spell(path), self.instant);
        }
    }

    /// An image is described again in each window. Only the first time counts.
    fn image(&mut self, id: ObjectId, image: Image) {
        let exe = image.exe.kind().map(|_| self.names.origin.object(image.exe));
        let path = exe.and_then(|exe| self.names.paths.get(&exe));
        let path = path.or(self.processes.first_paths.get(&image.exe)).cloned().unwrap_or_default();
        let process = self.processes.get(id);
        if process.program.is_none() {
            let Image { pid, uid, argv, is_argv_cut, ref cwd, .. } = image;
            let program = Program {
                pid,
                uid,
                exe: path,
                cwd: spell(cwd),
                argv,
                is_argv_cut,
                ..Program::default()
            };
            (process.program, process.exe) = (Some(program), exe);
            self.new_images.push(id);
        }
    }

    fn exec(&mut self, id: ObjectId, previous: Option<ObjectId>, script: Option<Vec<u8>>) {
        let time = self.instant;
        let edge = |cause| Edge::new(cause, id, Op::Exec, Span::instant(time));
        self.names.out.fact(id, time, Detail::Started);
        if let Some(previous) = previous {
            self.names.out.edge(edge(previous));
            self.processes.end(previous, time, None, &mut self.names.out);
        }
        let process = self.processes.get(id);
        process.exe.into_iter().for_each(|exe| self.names.out.edge(edge(exe)));
        if let (Some(text), Some(program)) = (script, &mut process.program) {
            let folder = if text.starts_with(b"/") { b"/".to_vec() } else { program.cwd.clone() };
            let name = Name { folder: Path { bytes: folder, ..Path::default() }, text };
            let path = self.names.resolve(&name, true);
            let file = self.names.find(&path, time);
            self.names.edge(Edge { is_unverified: true, ..edge(file) });
            program.script = Some(path);
        }
    }
}

fn copy(process: ObjectId, from: ObjectId, to: ObjectId, span: Span, out: &mut Batch) {
    out.edge(Edge::new(from, process, Op::Copy, span));
    out.edge(Edge::new(process, to, Op::Copy, span));
}
