//! Defines [`Fixture`], the temporary directory of one test, and its ways to run and record
//! commands. `answers.rs` has the methods that query what was recorded.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::postgres::Postgres;
use crate::programs::{binary_path, record_args};

/// The code that comes before each script of `record_python`. Its functions are short forms of
/// those in `cases/prelude.py`. Processes synchronize through directories, which are no flows.
const PYTHON_PRELUDE: &str = "import ctypes, mmap, os, socket, sys, threading, time
libc = ctypes.CDLL(None)
def read_file(name):
    with open(name, 'rb') as file: return file.read()
def append_file(name, data):
    with open(name, 'ab') as file: file.write(data)
def spawn(action):
    pid = os.fork()
    if not pid:
        try: action()
        except BaseException as error: print(repr(error), file=sys.stderr); os._exit(1)
        os._exit(0)
    return pid
def join(*pids):
    for pid in pids: assert os.waitpid(pid, 0)[1] == 0
def mark_step(step): os.mkdir('step-' + step)
def await_step(step):
    while not os.path.exists('step-' + step): time.sleep(0.001)
";

/// A temporary directory in which commands run, with `store/` as their data directory. It starts
/// with the *source files* `a` to `d`, each of which holds its own name, so a file's content shows
/// where its data really came from.
pub struct Fixture {
    _temp_dir: TempDir,
    /// The canonical path of the directory, as the kernel reports it.
    pub root: PathBuf,
    postgres: Option<Postgres>,
    /// The cluster on which commands store the graph. If this is empty, they use RocksDB.
    pub store_url: String,
}

impl Default for Fixture {
    fn default() -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let root = temp_dir.path().canonicalize().unwrap();
        for source in ["a", "b", "c", "d"] {
            fs::write(root.join(source), source).unwrap();
        }
        Self { _temp_dir: temp_dir, root, postgres: None, store_url: String::new() }
    }
}

impl Fixture {
    /// Returns a fixture whose commands have their catalog in a new PostgreSQL server.
    pub fn with_postgres() -> Self {
        Self { postgres: Some(Postgres::start()), ..Self::default() }
    }

    /// Returns the absolute path of a file in the fixture.
    pub fn path(&self, name: &str) -> String {
        self.root.join(name).into_os_string().into_string().unwrap()
    }

    pub fn exists(&self, name: &str) -> bool {
        self.root.join(name).exists()
    }

    /// Returns a file's text, or else the error in parentheses, which a failed assertion then
    /// shows.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| format!("({error})"))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Returns a command that runs in the fixture and uses its store. `$B` is the path of the
    /// `backtrail` binary.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env("BACKTRAIL_DATA", self.path("store"));
        command.env("BACKTRAIL_STORE_URL", &self.store_url);
        command.env("B", binary_path("backtrail")).env("LC_ALL", "C").env_remove("LD_LIBRARY_PATH");
        command
            .env("BACKTRAIL_DATABASE_URL", self.postgres.as_ref().map_or("", |server| &server.url));
        command
    }

    /// Returns a `backtrail` command that has not been started.
    pub fn backtrail(&self, args: &[&str]) -> Command {
        let mut command = self.command(&binary_path("backtrail"));
        command.args(args);
        command
    }

    /// Runs a command to its end. One that hangs is killed, with its whole process group.
    fn output(&self, command: &[&str]) -> Output {
        self.command("timeout").args(["-sKILL", "150"]).args(command).output().unwrap()
    }

    /// Runs a shell script without recording it. The script ends at its first failing command.
    pub fn shell(&self, script: &str) -> Output {
        self.output(&["sh", "-ec", script])
    }

    /// Runs a shell script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn shell_ok(&self, script: &str) -> String {
        let output = self.shell(script);
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a shell script that may fail, and returns its standard error.
    pub fn shell_stderr(&self, script: &str) -> String {
        String::from_utf8(self.shell(script).stderr).unwrap()
    }

    /// Runs a `backtrail` command that must succeed, and returns its standard output.
    pub fn run(&self, args: &[&str]) -> String {
        self.run_program(&[&[binary_path("backtrail").as_str()], args].concat())
    }

    /// Runs any program with its arguments, asserts that it succeeds, and returns its standard
    /// output.
    pub fn run_program(&self, command: &[&str]) -> String {
        let output = self.output(command);
        assert!(
            output.status.success(),
            "{command:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a `backtrail` command that must succeed with `--format json`, and parses its output.
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[&["--format", "json"], args].concat())).unwrap()
    }

    /// Records a command that must succeed, and returns its standard output. The recording goes
    /// into the store, unless `flags` name a log with `-o`. Standard error is shown if the test
    /// fails.
    pub fn record(&self, flags: &[&str], command: &[&str]) -> String {
        let backtrail = binary_path("backtrail");
        let args = record_args(flags);
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        let output = self.output(&[&[backtrail.as_str()], &args[..], &["--"], command].concat());
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "{args:?} {command:?}: {}", output.status);
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn record_shell(&self, flags: &[&str], script: &str) -> String {
        self.record(flags, &["sh", "-ec", script])
    }

    /// Records a Python script, which may use the modules and functions of `PYTHON_PRELUDE`.
    pub fn record_python(&self, flags: &[&str], script: &str) -> String {
        let script = format!("{PYTHON_PRELUDE}{script}");
        self.record(flags, &["/usr/bin/python3", "-IS", "-c", &script])
    }

    /// Compiles a C file of `tests/cases` to `program` in the fixture, without recording that.
    pub fn compile(&self, source: &str, program: &str, flags: &str) {
        let source = format!("{}/cases/{source}", env!("CARGO_MANIFEST_DIR"));
        let flags: Vec<_> = flags.split_whitespace().collect();
        let output = self.output(&[&["cc", &source, "-o", program], &flags[..]].concat());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Writes the log of a simulated host with about so many edges. Returns the generator's
    /// summary: the exact number of `edges`, the `jobs` with the path of each one's `product`, and
    /// the `hub`, which is the file that the most edges leave.
    pub fn generate_log(&self, log: &str, edges: u64) -> Value {
        let bench = binary_path("backtrail-bench");
        let edges = edges.to_string();
        let output = self.output(&[&bench, "generate", "--edges", &edges, "-o", log]);
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Creates an API token, and returns its secret.
    pub fn create_token(&self, name: &str, role: &str) -> String {
        self.run(&["token", "create", name, "--role", role]).trim().to_owned()
    }

    /// Returns the number, usually a pid, that a scenario has published with `announce` of
    /// `cases/prelude.py`.
    pub fn announced_number(&self, name: &str) -> u32 {
        let mut entries = fs::read_dir(&self.root).unwrap().map(|entry| entry.unwrap().file_name());
        let prefix = format!("{name}=");
        let number = entries.find_map(|entry| entry.to_str()?.strip_prefix(&prefix)?.parse().ok());
        number.unwrap_or_else(|| panic!("{name} was not announced"))
    }
}
