//! Reads and changes the kernel's audit state, through auditctl.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The fields of `auditctl -s` that the benchmark uses.
#[derive(Debug, PartialEq)]
pub struct Status {
    /// Whether auditing is off (0), on (1), or on and locked until reboot (2).
    pub enabled: u64,
    /// The pid of the audit daemon, or 0 if none runs.
    pub pid: u64,
    pub backlog_limit: u64,
    pub backlog_wait_time: u64,
    /// The number of events lost since boot.
    pub lost: u64,
}

impl Status {
    pub fn read() -> Result<Self> {
        Self::parse(&auditctl(&["-s"])?)
    }

    pub fn is_locked(&self) -> bool {
        self.enabled == 2
    }

    fn parse(text: &str) -> Result<Self> {
        let field = |name: &str| {
            text.lines()
                .filter_map(|line| line.split_once(' '))
                .find(|&(key, _)| key == name)
                .and_then(|(_, value)| value.parse().ok())
                .with_context(|| format!("auditctl -s gave no {name}: {text:?}"))
        };
        Ok(Self {
            enabled: field("enabled")?,
            pid: field("pid")?,
            backlog_limit: field("backlog_limit")?,
            backlog_wait_time: field("backlog_wait_time")?,
            lost: field("lost")?,
        })
    }
}

pub fn has_rules() -> Result<bool> {
    Ok(auditctl(&["-l"])?.trim() != "No rules")
}

/// Queues a message behind every event so far.
pub fn send_message(text: &str) -> Result<()> {
    auditctl(&["-m", text]).map(drop)
}

/// A change to the audit state that is undone on drop.
pub struct Change {
    /// The arguments of `auditctl` that undo the change.
    undo: Vec<String>,
}

impl Change {
    pub fn setting(flag: &str, old: u64, new: u64) -> Result<Self> {
        auditctl(&[flag, &new.to_string()])?;
        Ok(Self { undo: vec![flag.to_owned(), old.to_string()] })
    }

    /// Adds a rule. Deleting it by its text, not with `-D`, spares any that others add meanwhile.
    pub fn rule(rule: &str) -> Result<Self> {
        let args_with = |flag| [flag].into_iter().chain(rule.split(' ')).map(String::from);
        auditctl(&args_with("-a").collect::<Vec<_>>())?;
        Ok(Self { undo: args_with("-d").collect() })
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        if let Err(error) = auditctl(&self.undo) {
            // Not eprintln, whose panic on a closed terminal could abort the rest of the cleanup.
            let _ = writeln!(
                io::stderr(),
                "warning: {error:#}; to restore auditing, run: auditctl {}",
                self.undo.join(" ")
            );
        }
    }
}

/// Runs `auditctl` and returns its output. The command is out of reach of Ctrl-C and always runs to
/// its end, because it also does the cleanup after an interruption.
fn auditctl(args: &[impl AsRef<str>]) -> Result<String> {
    let output = Command::new("auditctl")
        .args(args.iter().map(AsRef::as_ref))
        .process_group(0)
        .output()
        .context("cannot run auditctl, which comes with auditd")?;
    ensure!(
        output.status.success(),
        "auditctl {} failed: {}",
        args[0].as_ref(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_tells_apart_fields_that_share_a_prefix() {
        let text = "enabled 1\nfailure 1\npid 412\nrate_limit 0\nbacklog_limit 64\nlost 3\n\
                    backlog 9\nbacklog_wait_time_actual 7\nbacklog_wait_time 15000\n\
                    loginuid_immutable 0 unlocked\n";
        let expected =
            Status { enabled: 1, pid: 412, backlog_limit: 64, backlog_wait_time: 15_000, lost: 3 };
        assert_eq!(Status::parse(text).unwrap(), expected);
    }

    #[test]
    fn a_setting_that_could_not_be_restored_is_an_error() {
        let error = Status::parse("enabled 0\npid 0\nbacklog_limit 64\nlost 0\n").unwrap_err();
        assert!(error.to_string().contains("no backlog_wait_time"));
    }
}
