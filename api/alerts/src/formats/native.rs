//! Backtrail's own format, which is also what an alert is taken for when it is of no other.

use crate::fields::{Fields, Parsed};
use crate::{Alert, Severity};

const FIELDS: [&str; 13] = [
    "title",
    "id",
    "severity",
    "time",
    "host",
    "container",
    "pid",
    "exe",
    "command",
    "path",
    "sha256",
    "source",
    "destination",
];

pub(super) fn read(fields: &Fields<'_>) -> Parsed<Alert> {
    let mut keys = fields.value.as_object().into_iter().flat_map(|object| object.keys());
    if let Some(key) = keys.find(|key| !FIELDS.contains(&key.as_str())) {
        let why = format!(
            "is unknown. This is no alert of Falco, Wazuh, Suricata, Zeek, ECS, OCSF, Splunk or \
             Alertmanager, and Backtrail's own format has {}",
            FIELDS.join(", ")
        );
        return Err(fields.error(&key[..key.floor_char_boundary(100)], why));
    }
    if fields.text(&["path"])? != fields.path(&["path"])? {
        return Err(fields.error("path", "must start with a slash"));
    }
    let alert = Alert {
        title: fields.text(&["title"])?.unwrap_or_else(|| "An alert".to_owned()),
        severity: Severity::from_word(fields.text(&["severity"])?),
        reference: fields.text(&["id"])?,
        time: fields.time(&["time"])?,
        host: fields.text(&["host"])?,
        container: fields.text(&["container"])?,
        pid: fields.pid(&["pid"])?,
        exe: fields.text(&["exe"])?,
        command: fields.command(&["command"])?,
        path: fields.path(&["path"])?,
        sha256: fields.sha256(&["sha256"])?,
        source: fields.endpoint(&["source"], &[])?,
        destination: fields.endpoint(&["destination"], &[])?,
        ..Alert::default()
    };
    match alert.has_clues() {
        true => Ok(alert),
        false => Err(fields
            .error("pid", "is needed, or else exe, command, path, sha256, source or destination")),
    }
}
