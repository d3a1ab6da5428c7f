//! The webhooks of Splunk and Alertmanager, whose fields are whatever a search or a rule has made.

use serde_json::{Value, json};

use crate::fields::{Fields, Parsed};
use crate::{Alert, Severity};

/// By the names of Splunk's Common Information Model, and the plain ones.
fn clues(fields: &Fields<'_>) -> Parsed<Alert> {
    let fields = fields.free_form();
    Ok(Alert {
        severity: Severity::from_word(fields.text(&["severity", "urgency"])?),
        container: fields.text(&["container_id"])?,
        pid: fields.pid(&["process_id", "pid"])?,
        exe: fields.text(&["process_path", "exe", "process_name", "process_exec"])?,
        command: fields.text(&["command_line", "cmdline", "command", "COMMAND", "process"])?,
        path: fields.path(&["file_path", "path", "file"])?,
        sha256: fields.sha256(&["sha256", "file_hash", "process_hash", "hash"])?,
        source: fields.endpoint(&["src_ip", "source_ip", "src"], &["src_port", "source_port"])?,
        destination: fields.endpoint(&["dest_ip", "dst_ip", "dest"], &["dest_port", "dst_port"])?,
        ..Alert::default()
    })
}

pub(super) fn splunk(alert: &Fields<'_>) -> Parsed<Alert> {
    if !alert.has("result") {
        return Err(alert.error("result", "is missing"));
    }
    let result = alert.object("result")?;
    Ok(Alert {
        title: alert.required_text(&["search_name", "sid"])?,
        reference: alert.text(&["sid"])?,
        time: result.time(&["_time"])?,
        host: result.free_form().text(&["host", "hostname", "dest_host"])?,
        ..clues(&result)?
    })
}

/// Also returns what it is known by. It is sent again as long as it fires, with other values.
pub(super) fn alertmanager(alert: &Fields<'_>) -> Parsed<(Alert, Value)> {
    let (labels, notes) = (alert.object("labels")?, alert.object("annotations")?);
    let mut both = notes.value.as_object().cloned().unwrap_or_default();
    both.extend(labels.value.as_object().cloned().unwrap_or_default());
    let instance = labels.text(&["instance"])?.map(|instance| match instance.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => {
            host.trim_matches(['[', ']']).to_owned()
        }
        _ => instance,
    });
    let time = alert.time(&["startsAt"])?;
    let read = Alert {
        title: labels.required_text(&["alertname"])?,
        reference: alert.text(&["fingerprint"])?,
        time,
        host: labels.text(&["host", "hostname", "nodename", "node"])?.or(instance),
        ..clues(&Fields::new(&both.into(), String::new()))?
    };
    Ok((read, json!([labels.value, time, alert.value["fingerprint"]])))
}
