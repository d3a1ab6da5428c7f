//! Auditbeat's `auditd` module, which spreads an event's fields over one document. Version 7 moved
//! them to the names of the Elastic Common Schema.

use std::borrow::Cow;

use serde_json::Value as Json;

use super::{Attempt, Parsed, arguments, either, list, literal, number, string, text, time_ns};
use crate::Format;
use crate::audit::{Draft, Kind, address_of};

type Fields<'a> = Vec<(&'a str, Cow<'a, [u8]>)>;

const OTHER_MODULE: &str = "an Auditbeat event that is not of its auditd module";

fn all(object: &Json) -> Fields<'_> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.as_str(), text(value)))
        .collect()
}

pub(super) fn parse(event: &Json) -> Attempt {
    let Some(serial) = number(&event["auditd"]["sequence"]) else {
        let beat = either([&event["@metadata"]["beat"], &event["agent"]["type"]]);
        return (beat == "auditbeat").then_some(Err(OTHER_MODULE));
    };
    let names = [&event["host"]["name"], &event["beat"]["hostname"], &event["agent"]["hostname"]];
    let host = text(either(names)).into_owned();
    let mut draft = Draft::new(time_ns(&event["@timestamp"]).unwrap_or(0), Some(serial));
    Some(fill(&mut draft, event).map(|()| Parsed::Reports {
        format: Format::Auditbeat,
        host,
        reports: vec![*draft.finish()],
    }))
}

/// With those of `auditd.data`, which has kept the kernel's names.
fn fields(event: &Json) -> Fields<'_> {
    let (audit, process, user) = (&event["auditd"], &event["process"], &event["user"]);
    let (names, effective) = (&user["name_map"], &user["effective"]);
    let moved = [
        ("pid", &process["pid"]),
        ("ppid", either([&process["ppid"], &process["parent"]["pid"]])),
        ("exe", either([&process["exe"], &process["executable"]])),
        ("comm", &process["name"]),
        ("uid", either([&user["uid"], &user["id"]])),
        ("UID", either([&names["uid"], &user["name"]])),
        ("euid", either([&user["euid"], &effective["id"]])),
        ("EUID", either([&names["euid"], &effective["name"]])),
        ("auid", either([&user["auid"], &user["audit"]["id"]])),
        ("AUID", either([&names["auid"], &user["audit"]["name"]])),
        ("egid", either([&user["egid"], &effective["group"]["id"]])),
        ("ses", &audit["session"]),
        ("success", &audit["result"]),
        ("res", &audit["result"]),
        ("addr", &event["source"]["ip"]),
    ];
    let moved = moved.into_iter().filter(|(_, value)| !value.is_null());
    all(&audit["data"]).into_iter().chain(moved.map(|(name, value)| (name, text(value)))).collect()
}

fn fill(draft: &mut Draft, event: &Json) -> Result<(), &'static str> {
    let (audit, process, fields) = (&event["auditd"], &event["process"], fields(event));
    let (data, is_call) = (&audit["data"], !audit["data"]["syscall"].is_null());
    let kind = match string(either([&audit["message_type"], &event["event"]["type"]])) {
        "" if is_call => Kind::Syscall,
        "" if data["op"] == "login" => Kind::UserLogin,
        name => Kind::named(name.to_uppercase().as_bytes()),
    };
    draft.report.serial.take_if(|_| kind.is_of_daemon());
    // A call that seccomp has stopped has a name and no arguments.
    let parts = [
        ("a0", Kind::Syscall),
        ("fd1", Kind::FdPair),
        ("opid", Kind::ObjPid),
        ("oflag", Kind::Openat2),
    ];
    let parts = parts.into_iter().filter(|(field, _)| is_call && !data[field].is_null());
    let mapping = (!data["fd"].is_null() && !data["flags"].is_null()).then_some(Kind::Mmap);
    for part in
        parts.map(|(_, part)| part).chain(mapping).chain((kind != Kind::Syscall).then_some(kind))
    {
        draft.take(part, literal(&fields), true)?;
    }
    for path in list(&audit["paths"]) {
        draft.take(Kind::Path, literal(&all(path)), true)?;
    }
    let (report, socket) = (&mut draft.report, &data["socket"]);
    report.cwd = text(either([&process["cwd"], &process["working_directory"]]))[..].into();
    report.proctitle = text(&process["title"])[..].into();
    report.arguments = process["args"].as_array().map(|all| arguments(all.iter().map(text)));
    if socket.is_object() {
        let place = text(either([&socket["addr"], &socket["path"]]));
        report.address =
            Some(address_of(&text(&socket["family"]), &place, number(&socket["port"])));
        draft.is_address_worded = true;
    }
    if let Some(actor) = draft.report.actor_mut() {
        actor.container = string(&event["container"]["id"]).to_owned();
    }
    Ok(())
}
