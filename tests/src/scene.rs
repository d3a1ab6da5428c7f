//! A folder in which commands are recorded, with its own store.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::postgres::Postgres;

/// A program of this workspace, built with the same profile as the test.
pub fn binary(name: &str) -> String {
    let test = env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{path:?} is not built; run `make test`");
    path.into_os_string().into_string().unwrap()
}

pub fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// `record`, with `flags` and the words of `$BACKTRAIL_TEST_FLAGS`. A recording has one scope, so
/// `--all` gives way to `--cgroup`.
pub fn record_args(flags: &[&str]) -> Vec<String> {
    let common = env::var("BACKTRAIL_TEST_FLAGS").unwrap_or_default();
    let fits = |word: &&str| *word != "--all" || !flags.contains(&"--cgroup");
    let words = ["record"].into_iter().chain(common.split_whitespace().filter(fits));
    words.chain(flags.iter().copied()).map(str::to_owned).collect()
}

/// The command that calls `MODULE.FUNCTION` of `tests/cases`.
pub fn scenario<'a>(function: &'a str, args: &[&'a str]) -> Vec<&'a str> {
    const RUNNER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/cases/run.py");
    [&["/usr/bin/python3", "-IS", RUNNER, function], args].concat()
}

/// Starts with the source files `a` to `d`, each holding its own name.
pub struct Scene {
    _folder: TempDir,
    pub root: PathBuf,
    pub(crate) postgres: Option<Postgres>,
    /// That of its commands, if they keep their graph on a cluster.
    pub store_url: String,
}

impl Default for Scene {
    fn default() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for source in ["a", "b", "c", "d"] {
            fs::write(root.join(source), source).unwrap();
        }
        Self { _folder: folder, root, postgres: None, store_url: String::new() }
    }
}

impl Scene {
    pub fn path(&self, name: &str) -> String {
        self.root.join(name).into_os_string().into_string().unwrap()
    }

    /// Runs in the scene, with `$B` for the binary.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env("BACKTRAIL_DATA", self.path("store"));
        command.env("BACKTRAIL_STORE_URL", &self.store_url);
        command.env("B", binary("backtrail")).env("LC_ALL", "C").env_remove("LD_LIBRARY_PATH");
        command
            .env("BACKTRAIL_DATABASE_URL", self.postgres.as_ref().map_or("", |server| &server.url));
        command
    }

    pub fn backtrail(&self, args: &[&str]) -> Command {
        let mut command = self.command(&binary("backtrail"));
        command.args(args);
        command
    }

    /// A command that hangs is killed, with its whole group.
    fn output(&self, command: &[&str]) -> Output {
        self.command("timeout").args(["-sKILL", "150"]).args(command).output().unwrap()
    }

    /// Unrecorded.
    pub fn shell(&self, script: &str) -> Output {
        self.output(&["sh", "-ec", script])
    }

    /// Returns standard output.
    pub fn run(&self, args: &[&str]) -> String {
        self.run_program(&[&[binary("backtrail").as_str()], args].concat())
    }

    /// Runs any program with its arguments, asserts that it succeeds, and returns its standard output.
    pub fn run_program(&self, command: &[&str]) -> String {
        let output = self.output(command);
        assert!(
            output.status.success(),
            "{command:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[&["--format", "json"], args].concat())).unwrap()
    }

    /// Returns the command's standard output. What it says on standard error is shown if the test
    /// fails.
    pub fn record(&self, flags: &[&str], command: &[&str]) -> String {
        let (backtrail, args) = (binary("backtrail"), record_args(flags));
        let args = Vec::from_iter(args.iter().map(String::as_str));
        let output = self.output(&[&[backtrail.as_str()], &args[..], &["--"], command].concat());
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "{args:?} {command:?}: {}", output.status);
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn record_shell(&self, flags: &[&str], script: &str) -> String {
        self.record(flags, &["sh", "-ec", script])
    }

    /// With the usual modules imported, and `get`, `put` and `child` defined.
    pub fn record_python(&self, flags: &[&str], script: &str) -> String {
        const PRELUDE: &str = "import ctypes, mmap, os, socket, sys, threading, time
libc = ctypes.CDLL(None)
def get(name):
    with open(name, 'rb') as file: return file.read()
def put(name, data):
    with open(name, 'ab') as file: file.write(data)
def child(act):
    pid = os.fork()
    if not pid:
        try: act()
        except BaseException as error: print(repr(error), file=sys.stderr); os._exit(1)
        os._exit(0)
    return pid
def join(*pids):
    for pid in pids: assert os.waitpid(pid, 0)[1] == 0
def reach(step): os.mkdir('step-' + step)
def await_(step):
    while not os.path.exists('step-' + step): time.sleep(0.001)
";
        let script = format!("{PRELUDE}{script}");
        self.record(flags, &["/usr/bin/python3", "-IS", "-c", &script])
    }

    /// Builds a C file of `tests/cases` into the scene, unrecorded.
    pub fn compile(&self, source: &str, program: &str, flags: &str) {
        let source = format!("{}/cases/{source}", env!("CARGO_MANIFEST_DIR"));
        let flags = Vec::from_iter(flags.split_whitespace());
        let output = self.output(&[&["cc", &source, "-o", program], &flags[..]].concat());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Writes the log of a simulated host, and returns what that holds.
    pub fn generate(&self, log: &str, edges: u64) -> Value {
        let (bench, edges) = (binary("backtrail-bench"), edges.to_string());
        let output = self.output(&[&bench, "generate", "--edges", &edges, "-o", log]);
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub fn token(&self, name: &str, role: &str) -> String {
        self.run(&["token", "create", name, "--role", role]).trim().to_owned()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| format!("({error})"))
    }

    /// The number that a scenario has announced under this name.
    pub fn announced(&self, name: &str) -> u32 {
        let mut entries = fs::read_dir(&self.root).unwrap().map(|entry| entry.unwrap().file_name());
        let prefix = format!("{name}=");
        let number = entries.find_map(|entry| entry.to_str()?.strip_prefix(&prefix)?.parse().ok());
        number.unwrap_or_else(|| panic!("{name} was not announced"))
    }

    pub fn search(&self, query: &str) -> Vec<Value> {
        self.json(&["search", query])["nodes"].as_array().unwrap().clone()
    }

    /// The last image of the process that announced itself under this name.
    pub fn process(&self, name: &str) -> Value {
        let images = self.search(&format!("proc:{}", self.announced(name))).into_iter();
        let last = images.max_by_key(|image| image["start"].as_str().map(str::to_owned));
        last.unwrap_or_else(|| panic!("{name} was not recorded"))
    }

    /// The names, relative to the scene, that the answer's nodes have had.
    pub fn names(&self, answer: &Value) -> BTreeSet<String> {
        let nodes = answer["nodes"].as_array().unwrap().iter();
        let paths = nodes.flat_map(|node| node["paths"].as_array().into_iter().flatten());
        let prefix = self.path("");
        paths.filter_map(|path| path.as_str()?.strip_prefix(&prefix)).map(str::to_owned).collect()
    }

    /// The sources in the full answer to `back`, as letters. It must have no gaps.
    pub fn sources_with(&self, target: &str, flags: &[&str]) -> String {
        let answer = self.json(&[&["back", target], flags].concat());
        assert_eq!(answer["gaps"], Value::Array(Vec::new()));
        self.sources_in(&answer)
    }

    pub fn sources_in(&self, answer: &Value) -> String {
        let names = self.names(answer).into_iter();
        names.filter(|name| matches!(&**name, "a" | "b" | "c" | "d")).collect()
    }

    pub fn sources(&self, target: &str) -> String {
        self.sources_with(target, &[])
    }
}
