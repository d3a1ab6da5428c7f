//! A server with TLS, and a real agent that records a cgroup of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::child::{self, Group};
use crate::interrupt;
use crate::store::import::backtrail;

const START_LIMIT: Duration = Duration::from_secs(60);

/// How to reach a server as its admin.
pub struct Link {
    pub url: String,
    pub token: String,
    pub certificate: PathBuf,
}

pub struct Agent {
    pub process: Group,
    cgroup: Cgroup,
}

/// What is left in it is killed when it is dropped.
struct Cgroup(PathBuf);

/// Its store is `folder/store`.
pub fn start_server(binary: &Path, folder: &Path) -> Result<(Group, Link)> {
    let [data, certificate, key, greeting] =
        ["store", "cert.pem", "key.pem", "greeting"].map(|name| folder.join(name));
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(&certificate, made.cert.pem())?;
    fs::write(&key, made.signing_key.serialize_pem())?;
    let mut create = backtrail(binary, &data, "token");
    let issued: Value =
        child::output(create.args(["create", "bench", "--role", "admin"]))?.parse()?;
    let mut command = backtrail(binary, &data, "serve");
    command.args(["--listen", "127.0.0.1:0", "--requests-per-second", "100000"]);
    command.arg("--tls-cert").arg(&certificate).arg("--tls-key").arg(key);
    let (server, mut said) = (Group::spawn(command.stdout(File::create(&greeting)?))?, Value::Null);
    interrupt::wait_for("the server to start", START_LIMIT, || {
        said = serde_json::from_slice(&fs::read(&greeting)?).unwrap_or_default();
        Ok(!said.is_null())
    })?;
    let text = |value: &Value| {
        value.as_str().map(str::to_owned).context("the server's answer lacks a field")
    };
    Ok((server, Link { url: text(&said["url"])?, token: text(&issued["token"])?, certificate }))
}

impl Cgroup {
    fn make() -> Result<Self> {
        let mounts = fs::read_to_string("/proc/mounts")?;
        let root = mounts
            .lines()
            .find_map(|line| line.split(' ').nth(1).filter(|_| line.contains(" cgroup2 ")));
        let path = Path::new(root.context("cgroup2 is not mounted")?)
            .join(format!("backtrail-bench-{}", std::process::id()));
        fs::create_dir(&path)?;
        Ok(Self(path))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("cgroup.kill"), "1");
        let is_gone = || Ok(fs::remove_dir(&self.0).is_ok());
        let _ = interrupt::wait_for("the cgroup to empty", Duration::from_secs(5), is_gone);
    }
}

impl Agent {
    /// `backtrail` is the server's binary, which has the agent's beside it. Its host is `real`.
    pub fn start(backtrail: &Path, link: &Link, folder: &Path) -> Result<Self> {
        let (cgroup, log) = (Cgroup::make()?, folder.join("agent.log"));
        let mut command = Command::new(backtrail.with_file_name("backtrail-agent"));
        command.args(["--server", &link.url, "--host", "real"]).env("BACKTRAIL_TOKEN", &link.token);
        command.arg("--ca-file").arg(&link.certificate).arg("--state").arg(folder.join("agent"));
        command.arg("--cgroup").arg(&cgroup.0);
        let process = Group::spawn(command.stderr(File::create(&log)?))?;
        interrupt::wait_for("the agent to record", START_LIMIT, || {
            Ok(fs::read_to_string(&log)?.contains("recording"))
        })?;
        Ok(Self { process, cgroup })
    }

    /// A shell that is recorded.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("echo $$ > \"$0\"; {script}")]);
        command.arg(self.cgroup.0.join("cgroup.procs"));
        command
    }
}
