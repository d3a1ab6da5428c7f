//! The workloads, after those of eAudit (Sekar et al., IEEE S&P 2024).
//!
//! To add one, add an entry to [`ALL`]. Aim for a bare run of 0.2 to 0.6 s: a shorter one drowns
//! in noise, and auditd stretches a longer one to minutes.

use std::fs;
use std::io;
use std::path::Path;

use clap::builder::PossibleValuesParser;

pub struct Workload {
    pub name: &'static str,
    /// Fills the empty folder that the command will run in. It runs as root, and is neither timed
    /// nor recorded.
    pub prepare: fn(&Path) -> io::Result<()>,
    pub argv: &'static [&'static str],
    /// The highest exit code that still means that the work was done.
    pub max_exit_code: i32,
    /// Whether its folder is on tmpfs. Logs go to the temporary folder either way.
    pub in_memory: bool,
}

const RDWR_BYTES: usize = 200_000;
const SHBM_SCRIPT: &str = "i=0; while [ $i -lt 500 ]; do /bin/echo $i; i=$((i + 1)); done";
const POSTMARK_CONFIG: &str = "set number 500\nset transactions 20000\nrun\nquit\n";

pub const ALL: &[Workload] = &[
    Workload {
        name: "rdwr",
        // Regular files, since a recorder may ignore /dev/zero and /dev/null.
        prepare: |dir| fs::write(dir.join("in"), vec![b'x'; RDWR_BYTES]),
        argv: &["dd", "if=in", "of=out", "bs=1"],
        max_exit_code: 0,
        in_memory: false,
    },
    Workload {
        name: "shbm",
        prepare: |_| Ok(()),
        argv: &["sh", "-ec", SHBM_SCRIPT],
        max_exit_code: 0,
        in_memory: false,
    },
    Workload {
        name: "postmark",
        prepare: |dir| fs::write(dir.join("config"), POSTMARK_CONFIG),
        argv: &["postmark", "config"],
        max_exit_code: 0,
        // Without a journal, ext4 searches past recently deleted inodes, so a run on disk takes up
        // to twice as long depending on what ran before it.
        in_memory: true,
    },
    Workload {
        name: "find",
        prepare: |_| Ok(()),
        argv: &["find", "/usr"],
        // Some folders are closed to the test user.
        max_exit_code: 1,
        in_memory: false,
    },
    Workload {
        name: "tar",
        prepare: |_| Ok(()),
        argv: &["tar", "--ignore-failed-read", "-cf", "out", "/usr/include"],
        max_exit_code: 0,
        in_memory: false,
    },
];

pub fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(ALL.iter().map(|workload| workload.name))
}

/// The named workloads, or all if none is named.
pub fn select(names: &[String]) -> Vec<&'static Workload> {
    ALL.iter()
        .filter(|workload| names.is_empty() || names.iter().any(|name| name == workload.name))
        .collect()
}
