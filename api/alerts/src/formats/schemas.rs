//! The Elastic Common Schema, and OCSF's findings.

use crate::fields::{Fields, Parsed};
use crate::{Alert, Severity};

pub(super) fn ecs(event: &Fields<'_>) -> Parsed<Alert> {
    let titles = [
        "kibana.alert.rule.name",
        "signal.rule.name",
        "rule.name",
        "rule.description",
        "message",
        "event.action",
    ];
    let levels = ["kibana.alert.severity", "signal.rule.severity", "event.severity", "log.level"];
    Ok(Alert {
        title: event.text(&titles)?.unwrap_or_else(|| "An ECS event".to_owned()),
        severity: Severity::from_word(event.free_form().text(&levels)?),
        reference: event.text(&["kibana.alert.uuid", "event.id"])?,
        // A detection's own stamp is when its rule ran.
        time: event.time(&["kibana.alert.original_time", "signal.original_time", "@timestamp"])?,
        host: event.text(&["host.hostname", "host.name"])?,
        container: event.text(&["container.id"])?,
        pid: event.pid(&["process.pid"])?,
        exe: event.text(&["process.executable", "process.name"])?,
        command: event.command(&["process.command_line", "process.args"])?,
        path: event.path(&["file.path"])?,
        sha256: event.sha256(&["file.hash.sha256", "process.hash.sha256"])?,
        source: event.endpoint(&["source.ip", "client.ip"], &["source.port", "client.port"])?,
        destination: event
            .endpoint(&["destination.ip", "server.ip"], &["destination.port", "server.port"])?,
        ..Alert::default()
    })
}

pub(super) fn ocsf(finding: &Fields<'_>) -> Parsed<Alert> {
    // A finding keeps its objects among its evidences, and an activity at the top.
    let at = |fields: &[&str]| {
        let places = ["evidences.", ""].iter();
        Vec::from_iter(
            places.flat_map(|place| fields.iter().map(move |field| format!("{place}{field}"))),
        )
    };
    let of_process =
        |field: &str| at(&[&format!("process.{field}"), &format!("actor.process.{field}")]);
    fn names(all: &[String]) -> Vec<&str> {
        all.iter().map(String::as_str).collect()
    }
    let end = |side: &str| {
        let [address, port] =
            ["ip", "port"].map(|field| at(&[&format!("{side}_endpoint.{field}")]));
        finding.endpoint(&names(&address), &names(&port))
    };
    // Of the digests that OCSF lists, only SHA-256 is likely to have that length.
    let hashes = [at(&["file.hashes"]), of_process("file.hashes")].concat();
    let mut hashes = hashes.iter().flat_map(|name| finding.array(name)).flatten();
    let severity = finding.number::<usize>(&["severity_id"])?.filter(|&id| id <= 6);
    let host =
        [at(&["device.hostname", "device.name"]), vec!["resources.hostname".to_owned()]].concat();
    Ok(Alert {
        title: finding.required_text(&[
            "finding_info.title",
            "finding.title",
            "message",
            "class_name",
            "class_uid",
        ])?,
        severity: Severity::ALL[severity.map_or(0, |id| id.min(5))],
        reference: finding.text(&["finding_info.uid", "finding.uid"])?,
        time: finding.time(&["start_time", "time", "time_dt", "finding_info.created_time"])?,
        host: finding.text(&names(&host))?,
        container: finding
            .text(&names(&[at(&["container.uid"]), of_process("container.uid")].concat()))?,
        pid: finding.pid(&names(&of_process("pid")))?,
        exe: finding.text(&names(&[of_process("file.path"), of_process("name")].concat()))?,
        command: finding.command(&names(&of_process("cmd_line")))?,
        path: finding.path(&names(&at(&["file.path"])))?,
        sha256: hashes.find_map(|hash| hash.sha256(&["value"]).ok()?),
        source: end("src")?,
        destination: end("dst")?,
        ..Alert::default()
    })
}
