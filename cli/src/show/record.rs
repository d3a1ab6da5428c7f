//! One record of a log, for `dump`.

use std::fmt;

use backtrail_event::{
    Action, ActionTarget, BootNs, ByName, Event, EventKind, Header, Key, PathArg, Range,
};
use backtrail_graph::Time;
use backtrail_graph::text::{self, escape};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Serialize)]
pub struct Record {
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<u64>,
    record: &'static str,
    #[serde(flatten)]
    fields: Value,
}

impl Record {
    pub fn new(header: &Header, event: &Event) -> Self {
        let offset_ns = header.clock_offset_ns();
        let time = |time: BootNs| Time::clamped(i128::from(time.0) + offset_ns).to_string();
        let (record, mut fields) = fields(event, time);
        if let Value::Object(fields) = &mut fields {
            fields.retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)));
        }
        let process = (event.producer != Key(0)).then(|| event.producer.to_string());
        Self {
            time: time(event.time),
            process,
            unit: event.unit.map(|unit| unit.number()),
            record,
            fields,
        }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {:16} {:10}",
            self.time,
            self.process.as_deref().unwrap_or("-"),
            self.record
        )?;
        if let Some(unit) = self.unit {
            write!(f, " unit={unit}")?;
        }
        let mut fields = self.fields.as_object().into_iter().flatten();
        fields.try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

fn fields(event: &Event, time: impl Fn(BootNs) -> String) -> (&'static str, Value) {
    let hex = Key::to_string;
    let texts = |all: &[Vec<u8>]| Vec::from_iter(all.iter().map(|text| escape(text)));
    let range = |range: &Range| format!("{:#x}+{:#x}", range.start, range.len);
    match &event.kind {
        EventKind::Image(image) => (
            "image",
            json!({
                "pid": image.ids.pid, "inner_pid": image.ids.inner_pid, "uid": image.ids.uid,
                "exe": hex(&image.exe), "path": escape(&image.path.bytes), "cwd": escape(&image.cwd.bytes),
                "argv": texts(&image.argv),
                "argv_cut": image.is_argv_cut,
            }),
        ),
        EventKind::Context(context) => (
            "context",
            json!({
                "uid": context.uid, "real_uid": context.real_uid, "gid": context.gid,
                "capabilities": format!("{:x}", context.capabilities), "namespaces": context.namespaces,
                "login_uid": context.login_uid, "session": context.session,
                "cgroup": escape(&context.cgroup.bytes), "legacy_cgroup": escape(&context.legacy_cgroup.bytes),
            }),
        ),
        EventKind::Preexisting { started, parent } => {
            ("older", json!({"started": time(*started), "parent": parent.as_ref().map(hex)}))
        }
        EventKind::HadOpen { key, descriptor } => {
            ("had-open", json!({"key": hex(key), "fd": descriptor}))
        }
        EventKind::TargetProcess { key, ids: owner, exe } => {
            ("outsider", json!({"key": hex(key), "pid": owner.pid, "path": escape(&exe.bytes)}))
        }
        EventKind::Arguments { key, argv, is_cut } => {
            ("arguments", json!({"key": hex(key), "argv": texts(argv), "argv_cut": is_cut}))
        }
        EventKind::Digest { key, sha256, .. } => {
            ("digest", json!({"key": hex(key), "sha256": text::hex(&**sha256)}))
        }
        EventKind::Action(deed) => ("act", act(deed)),
        EventKind::Udp { key, is_sent, endpoints: ends, .. } => (
            "udp",
            json!({"key": hex(key), "sent": is_sent, "local": ends.local, "remote": ends.remote}),
        ),
        EventKind::Channel { key, number } => (
            "channel",
            json!({"key": hex(key), "kind": key.kind().as_ref().map(word), "number": number}),
        ),
        EventKind::CopyUp { key, lower, .. } => {
            ("copy-up", json!({"key": hex(key), "lower": hex(lower)}))
        }
        EventKind::NewObject { key } => ("birth", json!({"key": hex(key)})),
        EventKind::SignalOrPtrace { key, is_signal, busy_until } => (
            if *is_signal { "signal" } else { "ptrace" },
            json!({"key": hex(key), "until": busy_until.map(time)}),
        ),
        EventKind::Fork { child, ids: owner, .. } => {
            ("fork", json!({"child": hex(child), "pid": owner.pid, "uid": owner.uid}))
        }
        EventKind::Exec { previous, script } => (
            "exec",
            json!({"previous": previous.as_ref().map(hex), "script": script.as_deref().map(escape)}),
        ),
        EventKind::Exit { status } => ("exit", json!({"status": status})),
        EventKind::File { key, inode, path } => (
            "file",
            json!({
                "key": hex(key), "inode": inode, "path": escape(&path.bytes),
                "cut": path.is_cut, "unlinked": path.is_unlinked,
            }),
        ),
        EventKind::Tcp { key, endpoints: ends } => {
            ("tcp", json!({"key": hex(key), "local": ends.local, "remote": ends.remote}))
        }
        EventKind::Unix { key, name } => ("unix", json!({"key": hex(key), "name": escape(name)})),
        EventKind::Read { key, until, is_busy } => (
            "read",
            json!({"key": hex(key), "until": (*until != event.time).then(|| time(*until)), "busy": is_busy}),
        ),
        EventKind::Write { key, busy_until } => (
            "write",
            json!({"key": hex(key), "until": busy_until.map(time), "busy": busy_until.is_some()}),
        ),
        EventKind::Linger { key, opened } => {
            ("linger", json!({"key": hex(key), "opened": time(*opened)}))
        }
        EventKind::Mark { mark, value } => {
            ("mark", json!({"mark": word(mark), "value": format!("{value:#x}")}))
        }
        EventKind::Undo { key } => ("undo", json!({"key": hex(key)})),
        EventKind::Copy { from, to, until, is_busy } => (
            "copy",
            json!({"from": hex(from), "to": hex(to), "until": until.map(time), "busy": is_busy}),
        ),
        EventKind::Map { key, range: at, can_write, .. } => {
            ("map", json!({"key": hex(key), "range": range(at), "writable": can_write}))
        }
        EventKind::Unmap { range: at, .. } => ("unmap", json!({"range": range(at)})),
        EventKind::Remap { old, new, .. } => {
            ("remap", json!({"old": range(old), "new": range(new)}))
        }
        EventKind::Change { key, change, is_emptied } => {
            ("change", json!({"key": hex(key), "change": word(change), "emptied": is_emptied}))
        }
        EventKind::ByName(call) => ("by-name", by_name(call)),
        EventKind::Connect { key } => ("connect", json!({"key": hex(key)})),
        EventKind::Accept { key } => ("accept", json!({"key": hex(key)})),
        EventKind::Loss { until, cause, count } => {
            ("loss", json!({"until": time(*until), "cause": cause.description(), "count": count}))
        }
        EventKind::Flood { is_paused } => ("flood", json!({"paused": is_paused})),
        EventKind::Anomaly(found) => (
            "anomaly",
            json!({"sequence": backtrail_ingest::format_call_sequence(found), "count": found.count, "discards": found.discards_training, "relapses": found.causes_relapse}),
        ),
        EventKind::Unknown(record) => (
            "unknown",
            json!({"tag": record.tag, "type": record.extension, "fields": text::hex(&record.fields)}),
        ),
        EventKind::Hint(_) => ("hint", json!({})),
        EventKind::BlindSpot(text) => ("blind-spot", json!({"text": escape(text)})),
        EventKind::User { uid, name } => ("user", json!({"uid": uid, "name": escape(name)})),
        EventKind::Checkpoint { wall_ns, totals } => {
            ("checkpoint", json!({"wall": Time(*wall_ns).to_string(), "syscalls": totals.syscalls}))
        }
        EventKind::End { frames, live_threads } => {
            ("end", json!({"frames": frames, "live_threads": live_threads}))
        }
    }
}

fn word(variant: &impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn name(name: &PathArg) -> Value {
    json!({"folder": escape(&name.dir.bytes), "text": escape(&name.text)})
}

fn act(deed: &Action) -> Value {
    let subject = match &deed.target {
        ActionTarget::Named { name: named, text } => {
            json!({"name": name(named), "text": escape(text)})
        }
        ActionTarget::Address { address, .. } => json!(address),
        ActionTarget::Unix { name } => json!(escape(name)),
    };
    json!({"act": word(&deed.kind), "errno": deed.errno, "subject": subject})
}

fn by_name(call: &ByName) -> Value {
    json!({
        "change": word(&call.change), "name": name(&call.name), "other": call.other.as_ref().map(name),
        "on_folder": call.is_dir, "emptied": call.is_emptied,
        "witnesses": Vec::from_iter(call.changed_files.iter().map(|witness| witness.key.to_string())),
    })
}
