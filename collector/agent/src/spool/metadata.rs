//! The file `log.json`, which describes one log of the spool.
//!
//! The file is replaced whole, so a crash leaves the old one or the new one. It is written before
//! the log's first segment and deleted before its last, so a directory without it is garbage.
//!
//! `log.rs` explains segments, positions, offsets and deferred seals.

use std::path::Path;
use std::{fs, io};

use backtrail_event::seal::Root;
use backtrail_protocol::messages::LogKind;
use serde::{Deserialize, Serialize};

use crate::state;

const FILE_NAME: &str = "log.json";

#[derive(Serialize, Deserialize)]
pub struct LogMetadata {
    /// The random name under which the server knows the log.
    pub name: String,
    pub kind: LogKind,
    /// The header of a `.btl` log. It is kept until the log is deleted, in case the server loses it.
    pub header: Vec<u8>,
    /// The offset in the server's log that corresponds to position 0 in the spool's.
    #[serde(rename = "base")]
    pub base_offset: i64,
    /// Whether the server has acknowledged any of the log.
    #[serde(rename = "is_begun")]
    pub is_begun_on_server: bool,
    /// The root of a deferred seal. It is on disk only after the agent has stopped without enrolling.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<Root>,
}

impl LogMetadata {
    pub fn load(log_dir: &Path) -> io::Result<Option<Self>> {
        state::load_json(&log_dir.join(FILE_NAME))
    }

    pub fn save(&self, log_dir: &Path) -> io::Result<()> {
        state::save_json(&log_dir.join(FILE_NAME), self)
    }

    pub fn delete(log_dir: &Path) -> io::Result<()> {
        fs::remove_file(log_dir.join(FILE_NAME))
    }
}
