//! A simulated shell, which runs random commands for a cron script or an SSH session.

use std::rc::Rc;

use super::network::fetch;
use crate::generate::object::{ObjectKind, ObjectRef};
use crate::generate::random::Draw;
use crate::generate::script::{Process, Script};
use crate::generate::system::System;
use crate::generate::time::MILLISECOND;

const FILTERS: [&str; 9] = ["grep", "cat", "sed", "gawk", "sort", "head", "cut", "wc", "jq"];

pub struct Shell<'a> {
    pub system: &'a System,
    pub process: Process,
    pub cwd: Rc<str>,
    /// The pipe that takes any output that is not saved in a file.
    pub output: ObjectRef,
    /// The files that the shell's commands have made and not yet deleted, oldest first.
    pub files: Vec<ObjectRef>,
}

impl Shell<'_> {
    pub fn run_command(&mut self, script: &mut Script) {
        match script.random.u32(..100) {
            0..35 => self.pipeline(script),
            35..65 => self.other_tool(script),
            65..80 => self.command_substitution(script),
            80..88 => self.download(script),
            88..94 => self.edit(script),
            _ => self.remove_newest_files(script, 1),
        }
    }

    pub fn remove_newest_files(&mut self, script: &mut Script, max_files: usize) {
        let newest = self.files.split_off(self.files.len().saturating_sub(max_files));
        if !newest.is_empty() {
            let paths: Vec<_> = newest.iter().map(|file| file.path()).collect();
            let rm = self.run(script, &format!("rm -f {}", paths.join(" ")));
            for file in &newest {
                script.delete(rm, file);
            }
            script.exit(rm);
        }
    }

    fn run(&self, script: &mut Script, command: &str) -> Process {
        self.system.run(script, self.process, &self.cwd, command)
    }

    /// Picks one of the shell's own files, or one of the host's documents.
    fn pick_input(&self, script: &mut Script) -> ObjectRef {
        let is_own = !self.files.is_empty() && script.random.chance(50);
        script.random.popular(if is_own { &self.files } else { &self.system.documents }).clone()
    }

    fn new_path(&self, script: &mut Script) -> String {
        if script.random.chance(60) {
            format!("/tmp/tmp.{}", script.random.letters(10))
        } else {
            format!("{}/{}-{}.txt", self.cwd, script.random.file_stem(), script.now / MILLISECOND)
        }
    }

    /// Has the process write its result to an existing file, a new file or the shell's output, and
    /// exit.
    fn write_and_exit(&mut self, script: &mut Script, process: Process) {
        script.pause(4 * MILLISECOND);
        match script.random.u32(..100) {
            0..12 if !self.files.is_empty() => {
                let file = script.random.popular(&self.files);
                script.rewrite(process, file);
            }
            // This overlaps the arm above, whose share it gets while there are no files.
            0..55 => {
                let path = self.new_path(script);
                self.files.push(script.save(process, path));
            }
            _ => script.write(process, &self.output),
        }
        script.exit(process);
    }

    fn pipeline(&mut self, script: &mut Script) {
        let mut input = self.pick_input(script);
        for stages_left in (0..script.random.u32(1..=3)).rev() {
            let filter = script.random.popular(&FILTERS);
            let word = script.random.file_stem();
            let process =
                self.run(script, format!("{filter} -e {word} {}", input.path()).trim_end());
            script.read(process, &input);
            if stages_left == 0 {
                self.write_and_exit(script, process);
                return;
            }
            input = script.object(ObjectKind::Pipe);
            script.write(process, &input);
            script.exit(process);
        }
    }

    fn other_tool(&mut self, script: &mut Script) {
        let tool = script.random.popular(&self.system.other_tools);
        let input = self.pick_input(script);
        let option = script.random.file_stem();
        let number = script.random.zipf(100_000);
        let command = format!("{} --{option}={number} {}", tool.exe.basename(), input.path());
        let child = script.fork(self.process);
        let process = self.system.exec(script, Some(child), tool, &self.cwd, &command);
        self.system.read_config(script, process, 6);
        script.read(process, &input);
        self.write_and_exit(script, process);
    }

    /// Runs a command whose output the shell itself reads.
    fn command_substitution(&mut self, script: &mut Script) {
        let command =
            *script.random.popular(&["date +%s", "ls -l", "date -Is", "ls -1t /var/spool"]);
        let process = self.run(script, command);
        let pipe = script.object(ObjectKind::Pipe);
        self.system.read_config(script, process, 3);
        script.write(process, &pipe);
        script.exit(process);
        script.read(self.process, &pipe);
    }

    fn download(&mut self, script: &mut Script) {
        let page = script.random.file_stem();
        let id = script.random.u32(..);
        let curl = self.run(script, &format!("curl -fsS https://api.example.com/v2/{page}/{id}"));
        self.system.read_config(script, curl, 6);
        fetch(script, curl);
        self.write_and_exit(script, curl);
    }

    fn edit(&mut self, script: &mut Script) {
        let Some(file) = self.files.last() else {
            self.pipeline(script);
            return;
        };
        let editor = self.run(script, &format!("vim {}", file.path()));
        self.system.read_config(script, editor, 10);
        script.read(editor, file);
        script.pause(500 * MILLISECOND);
        script.rewrite(editor, file);
        script.exit(editor);
    }
}
