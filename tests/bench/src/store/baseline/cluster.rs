//! A private PostgreSQL server, which listens only on a socket in its own folder.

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

use crate::child::{self, Group};
use crate::interrupt;

const DEBIAN_VERSIONS: &str = "/usr/lib/postgresql";
const ROLE: &str = "bench";
const PORT: u16 = 5432;
const START_LIMIT: Duration = Duration::from_secs(60);
/// Enough for the nodes and the index that a trace reads.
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

pub struct Cluster {
    server: Group,
    folder: TempDir,
}

impl Cluster {
    pub fn start(edges: u64) -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("backtrail-pg-").permissions(private).tempdir()?;
        let (owner, programs) = (owner()?, programs());
        if let Some(owner) = &owner {
            chown(folder.path(), Some(owner.uid.as_raw()), Some(owner.gid.as_raw()))?;
        }
        let command = |name: &str| {
            let mut command = Command::new(programs.join(name));
            command.current_dir(folder.path()).args(["-D", "data"]);
            if let Some(owner) = &owner {
                command.uid(owner.uid.as_raw()).gid(owner.gid.as_raw());
            }
            command
        };
        let options = ["-U", ROLE, "--auth=trust", "--locale=C", "--encoding=UTF8", "--no-sync"];
        child::output(command("initdb").args(options))
            .context("cannot set up PostgreSQL, which `packaging/scripts/deps bench` installs")?;

        let (log, mut server) = (folder.path().join("log"), command("postgres"));
        let buffers_mb = ((edges * BUFFER_BYTES_PER_EDGE) >> 20).max(128);
        server.args(["-p", &PORT.to_string(), "-k"]).arg(folder.path());
        server.args(["-c", &format!("shared_buffers={buffers_mb}MB")]);
        server.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        let server = Group::spawn(server.stderr(File::create(&log)?))?;
        let mut cluster = Self { server, folder };
        interrupt::wait_for("PostgreSQL to start", START_LIMIT, || {
            if let Some(status) = cluster.server.exit_status()? {
                bail!("PostgreSQL ended ({status})\n{}", fs::read_to_string(&log)?);
            }
            Ok(cluster.connect().is_ok())
        })?;
        Ok(cluster)
    }

    pub fn url(&self) -> String {
        format!("postgres://{ROLE}@localhost:{PORT}/postgres?host={}", self.folder.path().display())
    }

    pub fn connect(&self) -> Result<Client> {
        let mut config = Config::new();
        config.host_path(self.folder.path()).port(PORT).user(ROLE).dbname("postgres");
        Ok(config.connect(NoTls)?)
    }
}

impl Drop for Cluster {
    /// The group's own signal would have it wait for its clients, and save data that is about to go.
    fn drop(&mut self) {
        if matches!(self.server.exit_status(), Ok(None)) {
            let _ = kill(self.server.pid(), Signal::SIGQUIT);
        }
    }
}

/// PostgreSQL refuses to run as root.
fn owner() -> Result<Option<User>> {
    if !Uid::effective().is_root() {
        return Ok(None);
    }
    let user = User::from_name("postgres")?.or(User::from_name("nobody")?);
    user.context("there is no user `postgres` or `nobody` to run PostgreSQL as").map(Some)
}

/// The newest version's folder on Debian. Elsewhere it is empty, so that `PATH` is searched.
fn programs() -> PathBuf {
    let versions = fs::read_dir(DEBIAN_VERSIONS).into_iter().flatten().flatten();
    let versions = versions.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let folder = |version: u32| Path::new(DEBIAN_VERSIONS).join(format!("{version}/bin"));
    let newest = versions.filter(|&version| folder(version).join("initdb").exists()).max();
    newest.map(folder).unwrap_or_default()
}
