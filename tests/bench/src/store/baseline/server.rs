//! Runs a private PostgreSQL server, which listens only on a socket in its own temporary directory.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Uid, User};
use postgres::{Client, Config, NoTls};
use tempfile::TempDir;

use crate::child::{self, ProcessGroup};
use crate::interrupt;

const DEBIAN_VERSIONS: &str = "/usr/lib/postgresql";
const ROLE: &str = "bench";
const PORT: u16 = 5432;
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// The size of the shared buffers for each edge, which is enough for the nodes and the index that a
/// trace reads.
const BUFFER_BYTES_PER_EDGE: u64 = 128;
const SETTINGS: [&str; 10] = [
    "listen_addresses=",
    "work_mem=256MB",
    "maintenance_work_mem=1GB",
    "random_page_cost=1.1",
    "jit=off",
    // Starting a worker takes longer than a trace.
    "max_parallel_workers_per_gather=0",
    // Tables that are made and filled in one transaction then skip the log.
    "wal_level=minimal",
    "max_wal_senders=0",
    "max_wal_size=8GB",
    "autovacuum=off",
];

pub struct PostgresServer {
    process: ProcessGroup,
    dir: TempDir,
}

impl PostgresServer {
    /// Starts an empty server with buffers for a graph of this many edges.
    pub fn start(edges: u64) -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let dir =
            tempfile::Builder::new().prefix("backtrail-pg-").permissions(private).tempdir()?;
        let server_user = server_user()?;
        let bin_dir = bin_dir();
        if let Some(server_user) = &server_user {
            chown(dir.path(), Some(server_user.uid.as_raw()), Some(server_user.gid.as_raw()))?;
        }
        let command = |name: &str| {
            let mut command = Command::new(bin_dir.join(name));
            command.current_dir(dir.path()).args(["-D", "data"]);
            if let Some(server_user) = &server_user {
                command.uid(server_user.uid.as_raw()).gid(server_user.gid.as_raw());
            }
            command
        };
        let options = ["-U", ROLE, "--auth=trust", "--locale=C", "--encoding=UTF8", "--no-sync"];
        child::output(command("initdb").args(options))
            .context("cannot set up PostgreSQL, which `packaging/scripts/deps bench` installs")?;

        let log = dir.path().join("log");
        let mut server = command("postgres");
        let buffers_mb = ((edges * BUFFER_BYTES_PER_EDGE) >> 20).max(128);
        server.args(["-p", &PORT.to_string(), "-k"]).arg(dir.path());
        server.args(["-c", &format!("shared_buffers={buffers_mb}MB")]);
        server.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        let process = ProcessGroup::spawn(server.stderr(File::create(&log)?))?;
        let mut postgres = Self { process, dir };
        interrupt::wait_for("PostgreSQL to start", START_TIMEOUT, || {
            if let Some(status) = postgres.process.exit_status()? {
                bail!("PostgreSQL ended ({status})\n{}", fs::read_to_string(&log)?);
            }
            Ok(postgres.connect().is_ok())
        })?;
        Ok(postgres)
    }

    pub fn url(&self) -> String {
        format!("postgres://{ROLE}@localhost:{PORT}/postgres?host={}", self.dir.path().display())
    }

    pub fn connect(&self) -> Result<Client> {
        let mut config = Config::new();
        config.host_path(self.dir.path()).port(PORT).user(ROLE).dbname("postgres");
        Ok(config.connect(NoTls)?)
    }
}

impl Drop for PostgresServer {
    /// Asks for an immediate shutdown. The process group's SIGTERM would have the server wait for
    /// its clients, and save data that is about to be deleted.
    fn drop(&mut self) {
        if matches!(self.process.exit_status(), Ok(None)) {
            let _ = kill(self.process.pid(), Signal::SIGQUIT);
        }
    }
}

/// Returns the user to switch to if the benchmark runs as root, which PostgreSQL refuses to do.
fn server_user() -> Result<Option<User>> {
    if !Uid::effective().is_root() {
        return Ok(None);
    }
    let user = User::from_name("postgres")?.or(User::from_name("nobody")?);
    user.context("there is no user `postgres` or `nobody` to run PostgreSQL as").map(Some)
}

/// Returns the directory of the newest version's programs on Debian. Elsewhere it returns an empty
/// path, so that `PATH` is searched.
fn bin_dir() -> PathBuf {
    let versions = fs::read_dir(DEBIAN_VERSIONS).into_iter().flatten().flatten();
    let versions = versions.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let dir = |version: u32| Path::new(DEBIAN_VERSIONS).join(format!("{version}/bin"));
    let newest = versions.filter(|&version| dir(version).join("initdb").exists()).max();
    newest.map(dir).unwrap_or_default()
}
