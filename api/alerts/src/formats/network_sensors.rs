//! Reads the alerts of the network sensors Suricata and Zeek.
//!
//! The host that these name is the sensor's own, which says nothing about the connection, so it is
//! ignored.

use crate::fields::{Fields, Parsed};
use crate::{Alert, Severity};

/// Returns whether this is an event of Suricata that is not an alert, such as a flow.
pub(super) fn is_other_event(event: &Fields<'_>) -> bool {
    event.value["event_type"].as_str().is_some_and(|kind| kind != "alert")
}

pub(super) fn read_suricata(event: &Fields<'_>) -> Parsed<Alert> {
    if is_other_event(event) {
        return Err(event.error("event_type", "must be \"alert\""));
    }
    Ok(Alert {
        title: event.object("alert")?.required_text(&["signature", "signature_id"])?,
        severity: match event.number::<u8>(&["alert.severity"])? {
            None => Severity::Unknown,
            Some(0 | 1) => Severity::High,
            Some(2) => Severity::Medium,
            Some(3) => Severity::Low,
            Some(_) => Severity::Informational,
        },
        reference: event.text(&["flow_id"])?,
        time: event.time(&["timestamp"])?,
        sha256: event.sha256(&["files.sha256", "fileinfo.sha256"])?,
        source: event.endpoint(&["src_ip"], &["src_port"])?,
        destination: event.endpoint(&["dest_ip"], &["dest_port"])?,
        ..Alert::default()
    })
}

pub(super) fn read_zeek(notice: &Fields<'_>) -> Parsed<Alert> {
    let message = notice.text(&["msg"])?.map(|message| format!(": {message}"));
    Ok(Alert {
        title: notice.required_text(&["note"])? + &message.unwrap_or_default(),
        reference: notice.text(&["uid"])?,
        time: notice.time(&["ts"])?,
        source: notice.endpoint(&["id.orig_h", "id_orig_h", "src"], &["id.orig_p", "id_orig_p"])?,
        destination: notice
            .endpoint(&["id.resp_h", "id_resp_h", "dst"], &["id.resp_p", "id_resp_p", "p"])?,
        ..Alert::default()
    })
}
