//! LAUREL, which keeps audit's records and their fields, and percent-encodes text.

use percent_encoding::percent_decode;
use serde_json::Value as Json;

use super::{Attempt, INCOMPLETE, Parsed, arguments, either, list, literal, number, string, text};
use crate::audit::{Draft, Fields, Kind, address_of, seconds};
use crate::{Arguments, Format};

fn decoded(value: &Json) -> Vec<u8> {
    percent_decode(&text(value)).collect()
}

pub(super) fn parse(event: &Json) -> Attempt {
    let (time, serial) = event.get("ID")?.as_str()?.split_once(':')?;
    let Some((time_ns, serial)) = seconds(time.as_bytes()).zip(serial.parse().ok()) else {
        return Some(Err(INCOMPLETE));
    };
    let mut draft = Draft::new(time_ns, Some(serial));
    for (name, records) in event.as_object()? {
        let kind = Kind::named(name.as_bytes());
        draft.report.serial.take_if(|_| kind.is_of_daemon());
        let is_record = |record: &&Json| record.is_object() && !name.ends_with("_INFO");
        for record in list(records).iter().chain([records]).filter(is_record) {
            if let Err(reason) = take(&mut draft, kind, record) {
                return Some(Err(reason));
            }
        }
    }
    if let Some(actor) = draft.report.actor_mut() {
        actor.container = string(&event["CONTAINER_INFO"]["ID"]).to_owned();
    }
    let reports = vec![*draft.finish()];
    Some(Ok(Parsed::Reports { format: Format::Laurel, host: decoded(&event["NODE"]), reports }))
}

/// LAUREL may leave out the middle of a long list, or give only one string.
fn argv(record: &Json) -> Arguments {
    let all = match &record["ARGV"] {
        Json::Array(all) => Vec::from_iter(all.iter().filter(|one| one.is_string()).map(decoded)),
        _ => decoded(&record["ARGV_STR"]).split(|&byte| byte == b' ').map(<[u8]>::to_vec).collect(),
    };
    Arguments {
        is_truncated: number(&record["argc"]).is_some_and(|n: usize| n > all.len()),
        ..arguments(all)
    }
}

fn take(draft: &mut Draft, kind: Kind, record: &Json) -> Result<(), &'static str> {
    let words = &record["SADDR"];
    match kind {
        Kind::Execve => draft.report.arguments = Some(argv(record)),
        Kind::Proctitle if record["proctitle"].is_null() => {
            let title = argv(record).bytes;
            draft.report.proctitle = title.strip_suffix(&[0]).unwrap_or_default().into();
        }
        Kind::Sockaddr if record["saddr"].is_null() => {
            let place = decoded(either([&words["addr"], &words["path"]]));
            let family = text(&words["saddr_fam"]);
            draft.report.address = Some(address_of(&family, &place, number(&words["port"])));
            draft.is_address_worded = true;
        }
        // Older versions leave a program's message as one string.
        _ if record["msg"].is_string() => {
            let (fields, message) = (fields(record), decoded(&record["msg"]));
            draft.take(kind, literal(&fields).chain(Fields(&message)), true)?;
        }
        _ => draft.take(kind, literal(&fields(record)), true)?,
    }
    Ok(())
}

/// In the order of their names, and then those of a program's message.
fn fields(record: &Json) -> Vec<(&str, Vec<u8>)> {
    fn plain(object: &Json) -> impl Iterator<Item = (&str, Vec<u8>)> {
        let all = object.as_object().into_iter().flatten();
        let plain =
            all.filter(|(name, value)| *name != "msg" && (value.is_string() || value.is_number()));
        plain.map(|(name, value)| (name.as_str(), decoded(value)))
    }
    let args = ["a0", "a1", "a2", "a3"].into_iter().zip(list(&record["ARGV"]).iter().map(decoded));
    let mut fields = Vec::from_iter(plain(record).chain(args));
    fields.extend(record.get("msg").map(|_| ("msg", Vec::new())));
    fields.extend(plain(&record["msg"]));
    fields
}
