//! Recorders of the whole host, and the processes that run beside them.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::{env, fs, io, thread};

use backtrail_tests::{Scene, binary, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

/// A scene in the guest. Only this starts a recorder, so none starts on a developer's machine.
pub struct Host {
    pub scene: Scene,
}

impl Host {
    pub fn guest() -> Self {
        let options = fs::read_to_string("/proc/cmdline").unwrap();
        assert!(
            options.split_whitespace().any(|option| option == "backtrail.guest=1"),
            "this test records the whole host, so it runs only in a guest; run `make test-kernels`"
        );
        Self { scene: Scene::default() }
    }

    /// Returns once `record --all` is recording into the scene's store.
    pub fn record(&self) -> Process {
        let flags = env::var("BACKTRAIL_TEST_FLAGS").unwrap_or_default();
        let mut command = self.scene.command(&binary("backtrail"));
        command.args(["record", "--all"]);
        command.args(flags.split_whitespace().filter(|&flag| flag != "--all"));
        let mut recorder = Process::start(command.stderr(Stdio::piped()));
        line_with("recording", recorder.0.stderr.take().unwrap());
        recorder
    }

    /// Returns `serve --collect` and its URL, once it is recording.
    pub fn collect(&self) -> (Process, String) {
        let mut command = self.scene.command(&binary("backtrail"));
        command.args(["serve", "--collect", "--listen", "127.0.0.1:0", "--format", "json"]);
        let mut server = Process::start(command.stdout(Stdio::piped()));
        let line = line_with("url", server.0.stdout.take().unwrap());
        let ready: Value = serde_json::from_str(&line).unwrap();
        (server, ready["url"].as_str().unwrap().to_owned())
    }

    /// Runs a script that the recorder did not start.
    pub fn run(&self, script: &str) {
        let output = self.scene.shell(script);
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn start(&self, command: &[&str]) -> Process {
        Process::start(self.scene.command(command[0]).args(&command[1..]))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.scene.root.join(name)).unwrap()
    }

    pub fn wait_for(&self, name: &str) {
        wait_until(&format!("{name} exists"), || self.scene.root.join(name).exists());
    }

    /// The source files in an answer, as letters. The answer may have gaps, as at a recording's end.
    pub fn sources(&self, answer: &Value) -> String {
        let names = self.scene.names(answer).into_iter();
        names.filter(|name| matches!(&**name, "a" | "b" | "c" | "d")).collect()
    }
}

/// Killed if its test fails first, so that no recorder runs on into the next test.
pub struct Process(Child);

impl Process {
    fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// It must succeed.
    pub fn join(mut self) {
        wait_until("a process ends", || self.0.try_wait().unwrap().is_some());
        let status = self.0.wait().unwrap();
        assert!(status.success(), "{status}");
    }

    pub fn stop(self) {
        kill(Pid::from_raw(self.pid() as i32), Signal::SIGTERM).unwrap();
        self.join();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What follows that line goes to standard error, so that the writer never blocks.
fn line_with(text: &str, stream: impl Read + Send + 'static) -> String {
    let mut reader = BufReader::new(stream);
    let mut lines = (&mut reader).lines().map(Result::unwrap).inspect(|line| eprintln!("{line}"));
    let line = lines.find(|line| line.contains(text)).expect("the recorder did not start");
    thread::spawn(move || io::copy(&mut reader, &mut io::stderr()));
    line
}

pub fn nodes(answer: &Value) -> impl Iterator<Item = &Value> {
    answer["nodes"].as_array().unwrap().iter()
}

/// The first node for this pid.
pub fn process(answer: &Value, pid: u32) -> &Value {
    nodes(answer).find(|node| node["pid"] == pid).unwrap_or_else(|| panic!("no {pid} in {answer}"))
}

/// The entries of one kind in a process's timeline.
pub fn events<'a>(process: &'a Value, event: &str) -> Vec<&'a Value> {
    let timeline = process["timeline"].as_array().into_iter().flatten();
    timeline.filter(|entry| entry["event"] == event).collect()
}
