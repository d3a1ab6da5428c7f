//! The commands of scripts and of people.

use std::rc::Rc;

use super::web::fetch;
use crate::generate::object::{Handle, Shape};
use crate::generate::random::Draw;
use crate::generate::script::{MILLISECOND, Process, Script};
use crate::generate::system::System;

const FILTERS: [&str; 9] = ["grep", "cat", "sed", "gawk", "sort", "head", "cut", "wc", "jq"];

pub struct Shell<'a> {
    pub system: &'a System,
    pub process: Process,
    pub cwd: Rc<str>,
    /// Where output goes that is not saved.
    pub output: Handle,
    /// The files that it has made and not yet deleted.
    pub files: Vec<Handle>,
}

impl Shell<'_> {
    pub fn command(&mut self, s: &mut Script) {
        match s.random.u32(..100) {
            0..35 => self.pipeline(s),
            35..65 => self.other_tool(s),
            65..80 => self.glance(s),
            80..88 => self.download(s),
            88..94 => self.edit(s),
            _ => self.remove(s, 1),
        }
    }

    /// Deletes its newest files.
    pub fn remove(&mut self, s: &mut Script, most: usize) {
        let doomed = self.files.split_off(self.files.len().saturating_sub(most));
        if !doomed.is_empty() {
            let paths = Vec::from_iter(doomed.iter().map(|file| file.path()));
            let rm = self.run(s, &format!("rm -f {}", paths.join(" ")));
            doomed.iter().for_each(|file| s.delete(rm, file));
            s.exit(rm);
        }
    }

    fn run(&self, s: &mut Script, command: &str) -> Process {
        self.system.run(s, self.process, &self.cwd, command)
    }

    fn input(&self, s: &mut Script) -> Handle {
        let is_own = !self.files.is_empty() && s.random.chance(50);
        s.random.popular(if is_own { &self.files } else { &self.system.documents }).clone()
    }

    fn new_path(&self, s: &mut Script) -> String {
        if s.random.chance(60) {
            format!("/tmp/tmp.{}", s.random.letters(10))
        } else {
            format!("{}/{}-{}.txt", self.cwd, s.random.name(), s.now / MILLISECOND)
        }
    }

    fn finish(&mut self, s: &mut Script, process: Process) {
        s.pause(4 * MILLISECOND);
        match s.random.u32(..100) {
            0..12 if !self.files.is_empty() => {
                let file = s.random.popular(&self.files);
                s.rewrite(process, file);
            }
            0..55 => {
                let path = self.new_path(s);
                self.files.push(s.save(process, path));
            }
            _ => s.write(process, &self.output),
        }
        s.exit(process);
    }

    fn pipeline(&mut self, s: &mut Script) {
        let mut input = self.input(s);
        for stages_left in (0..s.random.u32(1..=3)).rev() {
            let (filter, word) = (s.random.popular(&FILTERS), s.random.name());
            let process = self.run(s, format!("{filter} -e {word} {}", input.path()).trim_end());
            s.read(process, &input);
            if stages_left == 0 {
                return self.finish(s, process);
            }
            input = s.object(Shape::Pipe);
            s.write(process, &input);
            s.exit(process);
        }
    }

    fn other_tool(&mut self, s: &mut Script) {
        let (tool, input) = (s.random.popular(&self.system.other_tools), self.input(s));
        let (option, number) = (s.random.name(), s.random.zipf(100_000));
        let command = format!("{} --{option}={number} {}", tool.exe.name(), input.path());
        let child = s.fork(self.process);
        let process = self.system.exec(s, Some(child), tool, &self.cwd, &command);
        self.system.configure(s, process, 6);
        s.read(process, &input);
        self.finish(s, process);
    }

    /// A command whose output the shell takes in.
    fn glance(&mut self, s: &mut Script) {
        let command = *s.random.popular(&["date +%s", "ls -l", "date -Is", "ls -1t /var/spool"]);
        let (process, pipe) = (self.run(s, command), s.object(Shape::Pipe));
        self.system.configure(s, process, 3);
        s.write(process, &pipe);
        s.exit(process);
        s.read(self.process, &pipe);
    }

    fn download(&mut self, s: &mut Script) {
        let (page, id) = (s.random.name(), s.random.u32(..));
        let curl = self.run(s, &format!("curl -fsS https://api.example.com/v2/{page}/{id}"));
        self.system.configure(s, curl, 6);
        fetch(s, curl);
        self.finish(s, curl);
    }

    fn edit(&mut self, s: &mut Script) {
        let Some(file) = self.files.last() else { return self.pipeline(s) };
        let editor = self.run(s, &format!("vim {}", file.path()));
        self.system.configure(s, editor, 10);
        s.read(editor, file);
        s.pause(500 * MILLISECOND);
        s.rewrite(editor, file);
        s.exit(editor);
    }
}
