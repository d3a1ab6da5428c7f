//! Helpers for the guest's tests: they start recorders of the whole host, run other processes
//! beside them, and pick parts out of answers.
//!
//! The *guest* is the QEMU machine of `make test-kernels`. A `Fixture` starts with the source files
//! `a` to `d`, each of which holds its own name.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::{env, fs, io, thread};

use backtrail_tests::{Fixture, KillOnDrop, binary_path, send_signal, wait_until};
use nix::sys::signal::Signal;
use serde_json::Value;

/// A fixture inside the guest. Only this type starts a recorder of the whole host, so none can
/// start on a developer's machine.
pub struct Host {
    pub fixture: Fixture,
}

impl Host {
    /// Panics unless the kernel's command line marks this machine as a test guest.
    pub fn guest() -> Self {
        let options = fs::read_to_string("/proc/cmdline").unwrap();
        assert!(
            options.split_whitespace().any(|option| option == "backtrail.guest=1"),
            "this test records the whole host, so it runs only in a guest; run `make test-kernels`"
        );
        Self { fixture: Fixture::default() }
    }

    /// Starts `record --all` into the fixture's store, and waits until it is recording.
    pub fn start_recorder(&self) -> Process {
        let flags = env::var("BACKTRAIL_TEST_FLAGS").unwrap_or_default();
        let mut command = self.fixture.command(&binary_path("backtrail"));
        command.args(["record", "--all"]);
        command.args(flags.split_whitespace().filter(|&flag| flag != "--all"));
        let mut recorder = Process::start(command.stderr(Stdio::piped()));
        wait_for_line("recording", recorder.child.stderr.take().unwrap());
        recorder
    }

    /// Starts `serve --collect`, waits until it is recording, and returns it with its URL.
    pub fn start_server(&self) -> (Process, String) {
        let mut command = self.fixture.command(&binary_path("backtrail"));
        command.args(["serve", "--collect", "--listen", "127.0.0.1:0", "--format", "json"]);
        let mut server = Process::start(command.stdout(Stdio::piped()));
        let line = wait_for_line("url", server.child.stdout.take().unwrap());
        let ready: Value = serde_json::from_str(&line).unwrap();
        (server, ready["url"].as_str().unwrap().to_owned())
    }

    /// Runs a shell script, which is no descendant of the recorder. The script must succeed.
    pub fn run(&self, script: &str) {
        self.fixture.shell_ok(script);
    }

    pub fn spawn(&self, command: &[&str]) -> Process {
        Process::start(self.fixture.command(command[0]).args(&command[1..]))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.fixture.root.join(name)).unwrap()
    }

    pub fn wait_for_file(&self, name: &str) {
        wait_until(&format!("{name} exists"), || self.fixture.exists(name));
    }

    /// Traces back from a file, and returns the source files that it came from, as letters. The
    /// answer may have gaps, as it does at a recording's end.
    pub fn traced_sources(&self, file: &str) -> String {
        self.fixture.sources_in(&self.fixture.json(&["back", file]))
    }
}

/// A child that is killed if its test fails first, so that no recorder runs on into the next test.
pub struct Process {
    child: KillOnDrop,
}

impl Process {
    fn start(command: &mut Command) -> Self {
        Self { child: KillOnDrop(command.spawn().unwrap()) }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits until the process exits, which it must do successfully.
    pub fn join(mut self) {
        wait_until("a process ends", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        assert!(status.success(), "{status}");
    }

    /// Sends SIGTERM, after which the process must exit successfully.
    pub fn stop(self) {
        send_signal(self.pid(), Signal::SIGTERM);
        self.join();
    }
}

/// Returns the first line that contains `text`. The later lines are copied to standard error, so
/// that the writer never blocks.
fn wait_for_line(text: &str, stream: impl Read + Send + 'static) -> String {
    let mut reader = BufReader::new(stream);
    let mut lines = (&mut reader).lines().map(Result::unwrap).inspect(|line| eprintln!("{line}"));
    let line = lines.find(|line| line.contains(text)).expect("the recorder did not start");
    thread::spawn(move || io::copy(&mut reader, &mut io::stderr()));
    line
}

pub fn nodes(answer: &Value) -> impl Iterator<Item = &Value> {
    answer["nodes"].as_array().unwrap().iter()
}

/// Returns the answer's first node with this pid.
pub fn process_node(answer: &Value, pid: u32) -> &Value {
    nodes(answer).find(|node| node["pid"] == pid).unwrap_or_else(|| panic!("no {pid} in {answer}"))
}

/// Returns the entries of one kind in a process's timeline.
pub fn timeline_entries<'a>(process: &'a Value, event: &str) -> Vec<&'a Value> {
    let timeline = process["timeline"].as_array().into_iter().flatten();
    timeline.filter(|entry| entry["event"] == event).collect()
}
