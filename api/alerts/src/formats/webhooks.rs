//! Reads the webhooks of Splunk and Alertmanager, whose fields are whatever a user's search or rule
//! has produced.

use serde_json::{Value, json};

use crate::fields::{Fields, Parsed};
use crate::{Alert, Severity};

/// Reads the fields that have the names of Splunk's Common Information Model, or plain names such
/// as `pid`.
fn read_common_fields(fields: &Fields<'_>) -> Parsed<Alert> {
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

pub(super) fn read_splunk(alert: &Fields<'_>) -> Parsed<Alert> {
    if !alert.has("result") {
        return Err(alert.error("result", "is missing"));
    }
    let result = alert.object("result")?;
    Ok(Alert {
        title: alert.required_text(&["search_name", "sid"])?,
        reference: alert.text(&["sid"])?,
        time: result.time(&["_time"])?,
        host: result.free_form().text(&["host", "hostname", "dest_host"])?,
        ..read_common_fields(&result)?
    })
}

/// Reads one alert of Alertmanager, and returns it with the JSON that identifies it. The whole
/// alert cannot serve for that, because it is sent again with other values for as long as it fires.
pub(super) fn read_alertmanager(alert: &Fields<'_>) -> Parsed<(Alert, Value)> {
    let labels = alert.object("labels")?;
    let annotations = alert.object("annotations")?;
    // A label overrides an annotation of the same name.
    let mut merged = annotations.value.as_object().cloned().unwrap_or_default();
    merged.extend(labels.value.as_object().cloned().unwrap_or_default());
    // An instance is usually `host:port`.
    let instance = labels.text(&["instance"])?.map(|instance| match instance.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => {
            host.trim_matches(['[', ']']).to_owned()
        }
        _ => instance,
    });
    let time = alert.time(&["startsAt"])?;
    let parsed = Alert {
        title: labels.required_text(&["alertname"])?,
        reference: alert.text(&["fingerprint"])?,
        time,
        host: labels.text(&["host", "hostname", "nodename", "node"])?.or(instance),
        ..read_common_fields(&Fields::new(&merged.into(), String::new()))?
    };
    Ok((parsed, json!([labels.value, time, alert.value["fingerprint"]])))
}
