//! Detects which tool an alert comes from, and reads it with that format's function.

mod host_sensors;
mod native;
mod network_sensors;
mod schemas;
mod webhooks;

use crate::fields::{Fields, Parsed};
use crate::{Alert, AlertBatch, MAX_ALERTS, MalformedAlert, ReceivedAlert};

type ReadFn = fn(&Fields<'_>) -> Parsed<Alert>;

const MAX_TITLE_BYTES: usize = 500;
/// Elasticsearch's search hits and Wazuh's integrations wrap the alert in one of these fields.
const WRAPPERS: [&str; 2] = ["_source", "all_fields"];

/// Returns the name of an alert's format and its reader, by the fields that are typical of each
/// format. The order matters, because some formats share fields.
fn detect_format(fields: &Fields<'_>) -> (&'static str, ReadFn) {
    let has_any = |names: &[&str]| names.iter().any(|name| fields.has(name));
    if has_any(&["class_uid", "finding_info"]) {
        ("ocsf", schemas::read_ocsf)
    } else if has_any(&["output_fields"])
        || (has_any(&["rule"]) && has_any(&["priority", "output"]))
    {
        ("falco", host_sensors::read_falco)
    } else if has_any(&["rule.level", "syscheck", "manager.name", "full_log"])
        && !has_any(&["ecs.version"])
    {
        ("wazuh", host_sensors::read_wazuh)
    } else if has_any(&["event_type", "alert.signature"]) {
        ("suricata", network_sensors::read_suricata)
    } else if has_any(&["note"]) && has_any(&["ts", "msg", "id.orig_h"]) {
        ("zeek", network_sensors::read_zeek)
    } else if has_any(&["search_name", "sid", "results_link"]) {
        ("splunk", webhooks::read_splunk)
    } else if has_any(&["@timestamp", "ecs.version", "event.kind"]) {
        ("ecs", schemas::read_ecs)
    } else {
        ("backtrail", native::read)
    }
}

/// Adds an alert to the batch, with an id that is derived from `identity`.
fn add_alert(batch: &mut AlertBatch, format: &str, mut alert: Alert, identity: &serde_json::Value) {
    alert.title.truncate(alert.title.floor_char_boundary(MAX_TITLE_BYTES));
    batch.alerts.push(ReceivedAlert::new(Alert { format: format.to_owned(), ..alert }, identity));
}

/// Adds the alerts of one JSON value to `batch`. That is one alert, except that a message of
/// Alertmanager has a list of them.
pub(crate) fn read_into(fields: &Fields<'_>, batch: &mut AlertBatch) -> Parsed<()> {
    if !fields.value.is_object() {
        return Err(MalformedAlert::without_field("an alert is a JSON object"));
    }
    let wrapper = WRAPPERS.iter().find(|name| fields.has(name));
    let fields = &wrapper.map_or_else(|| Ok(fields.clone()), |name| fields.object(name))?;
    if fields.value.get("alerts").is_some() {
        batch.is_list = true;
        for item in fields.array("alerts")?.iter().take(MAX_ALERTS + 1) {
            match webhooks::read_alertmanager(item) {
                Ok((alert, identity)) => add_alert(batch, "alertmanager", alert, &identity),
                Err(error) => batch.rejected.push(error),
            }
        }
    } else if batch.is_list && network_sensors::is_other_event(fields) {
        batch.skipped += 1;
    } else {
        let (format, reader) = detect_format(fields);
        add_alert(batch, format, reader(fields)?, fields.value);
    }
    Ok(())
}
