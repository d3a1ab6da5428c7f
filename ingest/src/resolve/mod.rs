//! Turns ordered events into edges and facts.

mod by_name;
mod flows;
mod mappings;
mod names;
mod origin;
mod processes;
mod units;

use backtrail_event::{Change, Ends, Event, Image, Name, Path, What};
use backtrail_graph::{
    Batch, Description, Detail, Edge, Graph, ObjectId, Op, Program, Result, Span, Time,
};

use self::mappings::Mapped;
use self::names::{Names, spell};
pub(crate) use self::origin::Origin;
use self::processes::{Child, Processes};
use self::units::Actor;

pub(crate) struct Resolver<'a> {
    names: Names<'a>,
    processes: Processes,
    /// The time of the event in hand.
    instant: Time,
    /// Those of this instant, to which an exec may still add a script.
    new_images: Vec<ObjectId>,
    pending: flows::Pending,
}

impl<'a> Resolver<'a> {
    pub fn new(origin: Origin, earlier: &'a Graph) -> Self {
        Self {
            names: Names::new(origin, earlier),
            processes: Processes::default(),
            instant: Time::MIN,
            new_images: Vec::new(),
            pending: flows::Pending::default(),
        }
    }

    /// Whether folders were renamed so often that their files' names were not kept up.
    pub fn has_stale_names(&self) -> bool {
        self.names.moves_left == 0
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
        let unit = event.unit.map(|unit| self.processes.unit(process, unit, time, origin, out));
        let actor = Actor { process, unit };
        let (now, until) = (Span::instant(time), |end| origin.span(event.time, end));
        match event.what {
            What::Image(image) => self.image(process, *image),
            What::Fork { child, entered, pid, uid } => {
                let (id, call) = (origin.object(child), origin.span(entered, event.time));
                self.processes.fork(process, Child { id, pid, uid }, call, origin, out);
                self.flow(actor, Edge::new(process, id, Op::Fork, now));
            }
            What::Exec { previous, script } => {
                let previous = previous.map(|key| origin.object(key));
                self.exec(process, previous, script);
            }
            What::Exit { status } => self.processes.end(process, time, Some(status), out),
            What::Mark { mark, value } => {
                let memory = &mut self.processes.get(process).memory;
                if let Some(input) = memory.mark(actor, mark, value, time, origin, out) {
                    out.edge(input);
                    self.pass_to_mappings(actor, now);
                }
            }

            What::File { key, inode, path } => {
                let file = origin.object(key);
                out.fact(file, time, origin.described(Description::File { inode: Some(inode) }));
                self.name(file, &path);
            }
            What::Tcp { key, ends } => {
                let Ends { local, remote } = *ends;
                let description = origin.described(Description::Tcp { local, remote });
                out.fact(origin.object(key), time, description);
            }
            What::Unix { key, name } => {
                out.fact(origin.object(key), time, origin.described(Description::Unix { name }));
            }
            What::Change { key, change, is_emptied } => {
                let file = origin.object(key);
                self.change(actor, file, change, is_emptied);
            }
            What::ByName(record) => {
                let span = until(record.returned);
                by_name::Call { names: &mut self.names, actor, span, record: &record }.apply()?;
            }

            // A mapping outlasts the unit that made it, so it belongs to the process.
            What::Map { key, returned, range, can_write } => {
                let (mapped, call) =
                    (Mapped { file: origin.object(key), can_write }, until(returned));
                self.processes.map(process, mapped, range, call, out);
                self.pass_to_mappings(actor, call);
            }
            What::Unmap { returned, range } => {
                self.processes.get(process).mappings.unmap(range, until(returned), out);
            }
            What::Remap { returned, old, new } => {
                self.processes.get(process).mappings.remap(old, new, until(returned), out);
            }
            ref other => self.transfer(actor, other),
        }
        Ok(())
    }

    /// Whatever is still going on lasts until `end`.
    pub fn finish(mut self, end: Time) -> Result<Batch> {
        self.close_instant();
        self.close_copies(end);
        self.processes.finish(end, &mut self.names.out);
        self.names.finish()
    }

    fn close_instant(&mut self) {
        self.commit_writes();
        let Names { origin, out, .. } = &mut self.names;
        for process in self.new_images.drain(..) {
            self.processes.describe(process, self.instant, origin, out);
        }
    }

    /// A file that is deleted by key was held in the kernel, and has had only one name.
    fn change(&mut self, actor: Actor, file: ObjectId, change: Change, is_emptied: bool) {
        let time = self.instant;
        if is_emptied {
            self.names.fact(file, time, Detail::Emptied);
        }
        if let (Change::Unlink, Some(path)) = (change, self.names.paths.get(&file)) {
            self.names.take_away(file, &path.clone(), time);
        }
        self.flow(
            actor,
            Edge::new(actor.process, file, by_name::op_of(change), Span::instant(time)),
        );
    }

    fn name(&mut self, file: ObjectId, path: &Path) {
        if path.is_unlinked {
            self.names.fact(file, self.instant, Detail::WasNamed(spell(path)));
        } else if !path.bytes.is_empty() {
            let path = spell(path);
            self.names.see(file, &path, self.instant);
            self.names.catch_up(file, path, self.instant);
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
