//! One record of a log, for `dump`.

use std::fmt;

use backtrail_event::{BootNs, ByName, Event, Header, Key, Name, Range, What};
use backtrail_graph::Time;
use backtrail_graph::text::escape;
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
        let process = event.producer.kind().map(|_| event.producer.to_string());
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
        self.unit.iter().try_for_each(|unit| write!(f, " unit={unit}"))?;
        let mut fields = self.fields.as_object().into_iter().flatten();
        fields.try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

fn fields(event: &Event, time: impl Fn(BootNs) -> String) -> (&'static str, Value) {
    let hex = Key::to_string;
    let range = |range: &Range| format!("{:#x}+{:#x}", range.start, range.len);
    match &event.what {
        What::Image(image) => (
            "image",
            json!({
                "pid": image.pid, "uid": image.uid, "exe": hex(&image.exe), "cwd": escape(&image.cwd.bytes),
                "argv": Vec::from_iter(image.argv.iter().map(|argument| escape(argument))),
                "argv_cut": image.is_argv_cut,
            }),
        ),
        What::Fork { child, pid, uid, .. } => {
            ("fork", json!({"child": hex(child), "pid": pid, "uid": uid}))
        }
        What::Exec { previous, script } => (
            "exec",
            json!({"previous": previous.as_ref().map(hex), "script": script.as_deref().map(escape)}),
        ),
        What::Exit { status } => ("exit", json!({"status": status})),
        What::File { key, inode, path } => (
            "file",
            json!({
                "key": hex(key), "inode": inode, "path": escape(&path.bytes),
                "cut": path.is_cut, "unlinked": path.is_unlinked,
            }),
        ),
        What::Tcp { key, ends } => {
            ("tcp", json!({"key": hex(key), "local": ends.local, "remote": ends.remote}))
        }
        What::Unix { key, name } => ("unix", json!({"key": hex(key), "name": escape(name)})),
        What::Read { key, until, is_busy } => (
            "read",
            json!({"key": hex(key), "until": (*until != event.time).then(|| time(*until)), "busy": is_busy}),
        ),
        What::Write { key, busy_until } => (
            "write",
            json!({"key": hex(key), "until": busy_until.map(time), "busy": busy_until.is_some()}),
        ),
        What::Linger { key, opened } => {
            ("linger", json!({"key": hex(key), "opened": time(*opened)}))
        }
        What::Mark { mark, value } => {
            ("mark", json!({"mark": word(mark), "value": format!("{value:#x}")}))
        }
        What::Undo { key } => ("undo", json!({"key": hex(key)})),
        What::Copy { from, to, until, is_busy } => (
            "copy",
            json!({"from": hex(from), "to": hex(to), "until": until.map(time), "busy": is_busy}),
        ),
        What::Map { key, range: at, can_write, .. } => {
            ("map", json!({"key": hex(key), "range": range(at), "writable": can_write}))
        }
        What::Unmap { range: at, .. } => ("unmap", json!({"range": range(at)})),
        What::Remap { old, new, .. } => ("remap", json!({"old": range(old), "new": range(new)})),
        What::Change { key, change, is_emptied } => {
            ("change", json!({"key": hex(key), "change": word(change), "emptied": is_emptied}))
        }
        What::ByName(call) => ("by-name", by_name(call)),
        What::Connect { key } => ("connect", json!({"key": hex(key)})),
        What::Accept { key } => ("accept", json!({"key": hex(key)})),
        What::Loss { until, cause, count } => {
            ("loss", json!({"until": time(*until), "cause": cause.explain(), "count": count}))
        }
        What::User { uid, name } => ("user", json!({"uid": uid, "name": escape(name)})),
        What::Checkpoint { wall_ns, totals } => {
            ("checkpoint", json!({"wall": Time(*wall_ns).to_string(), "syscalls": totals.syscalls}))
        }
        What::End { frames, live_threads } => {
            ("end", json!({"frames": frames, "live_threads": live_threads}))
        }
    }
}

fn word(variant: &impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn by_name(call: &ByName) -> Value {
    let name =
        |name: &Name| json!({"folder": escape(&name.folder.bytes), "text": escape(&name.text)});
    json!({
        "change": word(&call.change), "name": name(&call.name), "other": call.other.as_ref().map(name),
        "on_folder": call.is_folder, "emptied": call.is_emptied,
        "witnesses": Vec::from_iter(call.witnesses.iter().map(|witness| witness.key.to_string())),
    })
}
