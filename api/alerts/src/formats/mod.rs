//! Tells the formats apart. Each is one small function onto `Alert`.

mod host_sensors;
mod native;
mod network_sensors;
mod schemas;
mod webhooks;

use crate::fields::{Fields, Parsed};
use crate::{Alert, AlertBatch, MAX_ALERTS, MalformedAlert, ReceivedAlert};

type Reader = fn(&Fields<'_>) -> Parsed<Alert>;

const MAX_TITLE_BYTES: usize = 500;
/// Elasticsearch's hits, and Wazuh's integrations.
const WRAPPERS: [&str; 2] = ["_source", "all_fields"];

fn detect(fields: &Fields<'_>) -> (&'static str, Reader) {
    let any = |names: &[&str]| names.iter().any(|name| fields.has(name));
    if any(&["class_uid", "finding_info"]) {
        ("ocsf", schemas::ocsf)
    } else if any(&["output_fields"]) || (any(&["rule"]) && any(&["priority", "output"])) {
        ("falco", host_sensors::falco)
    } else if any(&["rule.level", "syscheck", "manager.name", "full_log"]) && !any(&["ecs.version"])
    {
        ("wazuh", host_sensors::wazuh)
    } else if any(&["event_type", "alert.signature"]) {
        ("suricata", network_sensors::suricata)
    } else if any(&["note"]) && any(&["ts", "msg", "id.orig_h"]) {
        ("zeek", network_sensors::zeek)
    } else if any(&["search_name", "sid", "results_link"]) {
        ("splunk", webhooks::splunk)
    } else if any(&["@timestamp", "ecs.version", "event.kind"]) {
        ("ecs", schemas::ecs)
    } else {
        ("backtrail", native::read)
    }
}

fn add(batch: &mut AlertBatch, format: &str, mut alert: Alert, identity: &serde_json::Value) {
    alert.title.truncate(alert.title.floor_char_boundary(MAX_TITLE_BYTES));
    batch.alerts.push(ReceivedAlert::new(Alert { format: format.to_owned(), ..alert }, identity));
}

pub(crate) fn read(fields: &Fields<'_>, batch: &mut AlertBatch) -> Parsed<()> {
    if !fields.value.is_object() {
        return Err(MalformedAlert::whole("an alert is a JSON object"));
    }
    let wrapper = WRAPPERS.iter().find(|name| fields.has(name));
    let fields = &wrapper.map_or_else(|| Ok(fields.clone()), |name| fields.object(name))?;
    if fields.value.get("alerts").is_some() {
        batch.is_list = true;
        for item in fields.array("alerts")?.iter().take(MAX_ALERTS + 1) {
            match webhooks::alertmanager(item) {
                Ok((alert, identity)) => add(batch, "alertmanager", alert, &identity),
                Err(error) => batch.rejected.push(error),
            }
        }
    } else if batch.is_list && network_sensors::is_other_event(fields) {
        batch.skipped += 1;
    } else {
        let (format, reader) = detect(fields);
        add(batch, format, reader(fields)?, fields.value);
    }
    Ok(())
}
