//! The adapter for LAUREL, an auditd plugin that writes each audit event as one JSON object.
//!
//! LAUREL keeps audit's record types and field names, and percent-encodes text.

use percent_encoding::percent_decode;
use serde_json::Value;

use super::adapter::{
    AdapterResult, INCOMPLETE_EVENT, ParsedObject, as_audit_fields, join_arguments,
};
use super::value::{first_present, list, number, string, text};
use crate::audit::{
    EventBuilder, Fields, RecordType, SkipReason, address_from_parts, parse_epoch_ns,
};
use crate::{Arguments, Format};

pub(super) fn parse(document: &Value) -> AdapterResult {
    let (time, serial) = document.get("ID")?.as_str()?.split_once(':')?;
    let (Some(time_ns), Ok(serial)) = (parse_epoch_ns(time.as_bytes()), serial.parse()) else {
        return Some(Err(INCOMPLETE_EVENT));
    };
    let mut builder = EventBuilder::new(time_ns, Some(serial));
    for (name, member) in document.as_object()? {
        let record_type = RecordType::parse(name.as_bytes());
        if record_type.is_from_daemon() {
            builder.event.serial = None;
        }
        // A member such as `PARENT_INFO` is LAUREL's own addition, and not a record.
        if name.ends_with("_INFO") {
            continue;
        }
        // A member is either one record or a list of records.
        for record in list(member).iter().chain([member]).filter(|record| record.is_object()) {
            if let Err(reason) = add_record(&mut builder, record_type, record) {
                return Some(Err(reason));
            }
        }
    }
    if let Some(actor) = builder.event.actor_mut() {
        actor.container = string(&document["CONTAINER_INFO"]["ID"]).to_owned();
    }
    Some(Ok(ParsedObject::Events {
        format: Format::Laurel,
        host: decode(&document["NODE"]),
        events: vec![*builder.finish()],
    }))
}

fn decode(value: &Value) -> Vec<u8> {
    percent_decode(&text(value)).collect()
}

fn add_record(
    builder: &mut EventBuilder,
    record_type: RecordType,
    record: &Value,
) -> Result<(), SkipReason> {
    match record_type {
        RecordType::Execve => builder.event.arguments = Some(parse_argv(record)),
        RecordType::Proctitle if record["proctitle"].is_null() => {
            let proctitle = parse_argv(record).bytes;
            builder.event.proctitle = proctitle.strip_suffix(&[0]).unwrap_or_default().into();
        }
        RecordType::Sockaddr if record["saddr"].is_null() => {
            let address = &record["SADDR"];
            let family = text(&address["saddr_fam"]);
            let ip_or_path = decode(first_present([&address["addr"], &address["path"]]));
            let port = number(&address["port"]);
            builder.event.address = Some(address_from_parts(&family, &ip_or_path, port));
            builder.is_address_interpreted = true;
        }
        // Older versions leave a program's message as one string.
        _ if record["msg"].is_string() => {
            let fields = record_fields(record);
            let message = decode(&record["msg"]);
            let fields = as_audit_fields(&fields).chain(Fields::new(&message));
            builder.add_record(record_type, fields, true)?;
        }
        _ => builder.add_record(record_type, as_audit_fields(&record_fields(record)), true)?,
    }
    Ok(())
}

/// Parses a command line. LAUREL may leave out the middle of a long list, or give only one string.
fn parse_argv(record: &Value) -> Arguments {
    let argv: Vec<Vec<u8>> = match &record["ARGV"] {
        Value::Array(argv) => argv.iter().filter(|value| value.is_string()).map(decode).collect(),
        _ => decode(&record["ARGV_STR"]).split(|&byte| byte == b' ').map(<[u8]>::to_vec).collect(),
    };
    let is_truncated = number::<usize>(&record["argc"]).is_some_and(|argc| argc > argv.len());
    Arguments { is_truncated, ..join_arguments(argv) }
}

/// Returns the record's own fields in the order of their names, then a call's arguments, and then
/// any fields of a program's message after an empty `msg`.
fn record_fields(record: &Value) -> Vec<(&str, Vec<u8>)> {
    let mut fields: Vec<_> = scalar_fields(record).collect();
    let args = list(&record["ARGV"]).iter().map(decode);
    fields.extend(["a0", "a1", "a2", "a3"].into_iter().zip(args));
    if let Some(message) = record.get("msg") {
        fields.push(("msg", Vec::new()));
        fields.extend(scalar_fields(message));
    }
    fields
}

fn scalar_fields(object: &Value) -> impl Iterator<Item = (&str, Vec<u8>)> {
    let members = object.as_object().into_iter().flatten();
    members
        .filter(|(name, value)| *name != "msg" && (value.is_string() || value.is_number()))
        .map(|(name, value)| (name.as_str(), decode(value)))
}
