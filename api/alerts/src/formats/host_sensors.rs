//! Falco and Wazuh.

use crate::fields::{Fields, Parsed};
use crate::{Alert, Endpoint, Severity};

/// Falco puts no brackets around an IPv6 address.
fn end(text: &str) -> Option<Endpoint> {
    let (address, port) = text.rsplit_once(':')?;
    Some(Endpoint { port: port.parse().ok(), ..Endpoint::parse(address)? })
}

pub(super) fn falco(alert: &Fields<'_>) -> Parsed<Alert> {
    let fields = alert.object("output_fields")?;
    let name = fields.text(&["fd.name"])?.unwrap_or_default();
    let (client, server) = name.split_once("->").unwrap_or_default();
    Ok(Alert {
        title: alert.required_text(&["rule"])?,
        severity: Severity::from_word(alert.text(&["priority"])?),
        reference: alert.text(&["uuid"])?,
        time: alert.time(&["time", "output_fields.evt.time"])?,
        host: alert.text(&["hostname"])?,
        container: fields.text(&["container.id"])?.filter(|id| id != "host"),
        pid: fields.pid(&["proc.pid", "proc.vpid"])?,
        exe: fields.text(&["proc.exepath", "proc.name"])?,
        command: fields.text(&["proc.cmdline", "proc.exeline"])?,
        path: fields.path(&["fd.name", "fs.path.name", "fs.path.target"])?,
        source: end(client).or(fields.endpoint(&["fd.cip", "fd.lip"], &["fd.cport", "fd.lport"])?),
        destination: end(server)
            .or(fields.endpoint(&["fd.sip", "fd.rip"], &["fd.sport", "fd.rport"])?),
        ..Alert::default()
    })
}

/// From a syslog line's `program[pid]:`.
fn logged_pid(line: &str, program: &str) -> Option<u32> {
    line.split_once(&format!("{program}["))?.1.split_once("]:")?.0.parse().ok()
}

pub(super) fn wazuh(alert: &Fields<'_>) -> Parsed<Alert> {
    // Its decoders, which users write, fill `data`.
    let (file, data) = (alert.object("syscheck")?, alert.object("data")?.free_form());
    let (program, line) = (alert.text(&["predecoder.program_name"])?, alert.text(&["full_log"])?);
    let logged = line.zip(program).and_then(|(line, program)| logged_pid(&line, &program));
    let level = alert.number::<usize>(&["rule.level"])?;
    Ok(Alert {
        title: alert.required_text(&["rule.description", "rule.id"])?,
        severity: level.map_or(Severity::Unknown, |level| {
            Severity::ALL[[0, 4, 7, 12, 15].iter().filter(|&&least| level >= least).count()]
        }),
        reference: alert.text(&["id"])?,
        time: alert.time(&["timestamp", "@timestamp"])?,
        host: alert.text(&["agent.name", "predecoder.hostname"])?,
        // Version 3 misspells it.
        pid: (file.pid(&["audit.process.id", "audit.proccess.id"])?)
            .or(data.pid(&["audit.pid", "process.pid", "pid"])?)
            .or(logged),
        exe: file
            .text(&["audit.process.name", "audit.proccess.name"])?
            .or(data.text(&["audit.exe"])?),
        command: data.join_numbered("audit.execve.a"),
        path: file.path(&["path"])?.or(data.path(&[
            "audit.file.name",
            "virustotal.source.file",
            "file",
        ])?),
        sha256: file.free_form().sha256(&["sha256_after"])?,
        source: data.endpoint(&["srcip", "src_ip"], &["srcport", "src_port"])?,
        destination: data.endpoint(&["dstip", "dest_ip"], &["dstport", "dest_port"])?,
        is_about_file: file.has("path"),
        ..Alert::default()
    })
}
