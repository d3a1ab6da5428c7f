//! Reads the private auditd's log, which may hold hundreds of megabytes, without loading all of it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;

use super::rule::KEY;

const TAIL_BYTES: u64 = 256 * 1024;

/// Counts the events that our rule caused. Each has one SYSCALL line; so do changes to the audit
/// configuration, but without the key.
pub fn count_events(log: &Path) -> Result<u64> {
    let key = format!("key=\"{KEY}\"");
    let mut events = 0;
    for line in BufReader::new(File::open(log)?).split(b'\n') {
        let line = line?;
        events += u64::from(line.starts_with(b"type=SYSCALL ") && line.ends_with(key.as_bytes()));
    }
    Ok(events)
}

/// Returns whether `text` is in the last `TAIL_BYTES` of the log.
pub fn tail_contains(log: &Path, text: &str) -> Result<bool> {
    let mut file = File::open(log)?;
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut tail = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).contains(text))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::NamedTempFile;

    use super::*;

    #[test]
    fn counts_only_syscalls_that_match_the_rule() {
        let log = NamedTempFile::new().unwrap();
        let text = r#"type=CONFIG_CHANGE msg=audit(1.000:1): op=add_rule key="bench" list=4 res=1
type=SYSCALL msg=audit(1.000:1): syscall=44 uid=0 comm="auditctl" key=(null)
type=SYSCALL msg=audit(1.004:2): syscall=257 uid=61000 comm="dd" key="bench"
type=PATH msg=audit(1.004:2): item=0 name="in"
type=PROCTITLE msg=audit(1.004:2): proctitle="dd"
type=SYSCALL msg=audit(1.004:3): syscall=0 uid=61000 comm="dd" key="bench"
"#;
        fs::write(&log, text).unwrap();
        assert_eq!(count_events(log.path()).unwrap(), 2);
    }
}
