//! The searches that can find an alert's subject.

use backtrail_graph::Kind;
use backtrail_graph::query::Target;
use backtrail_graph::text::{basename, escape};

use crate::{Alert, Endpoint};

/// The index of text needs this much.
const MIN_TEXT_BYTES: usize = 3;
const MAX_TEXT_BYTES: usize = 200;

/// Tools quote arguments in many ways, so this is the longest stretch with no quote in it.
fn plain_text(arguments: &str) -> &str {
    let pieces =
        arguments.split(['\'', '"', '\\', '\n']).flat_map(|piece| piece.split("[redacted]"));
    let longest =
        pieces.map(|piece| piece.trim().trim_end_matches("...")).max_by_key(|piece| piece.len());
    longest.map_or("", |text| &text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
}

/// The surest first. A node must match all the targets of one.
pub(super) fn of(alert: &Alert, kind: Kind) -> Vec<Vec<Target>> {
    let hash = alert.sha256.as_ref().and_then(|hash| Target::parse(hash.as_bytes()).ok());
    let net = |end: Endpoint| Target::Net(end.address, end.port);
    let each = match kind {
        Kind::Process => {
            let command = alert.command.as_deref().unwrap_or_default().trim();
            let (program, arguments) = command.split_once(' ').unwrap_or((command, ""));
            let name = basename(alert.exe.as_deref().unwrap_or(program).as_bytes());
            let text =
                [plain_text(arguments), program].into_iter().find(|it| it.len() >= MIN_TEXT_BYTES);
            vec![
                alert.pid.map(Target::Process),
                text.map(|text| Target::Argument(text.into())),
                (!name.is_empty()).then(|| Target::Exe(name.into())),
                hash,
            ]
        }
        Kind::File => vec![alert.path.clone().map(|path| Target::File(path.into())), hash],
        _ => {
            let ends =
                Vec::from_iter([alert.source, alert.destination].into_iter().flatten().map(net));
            // A login has no port.
            let login =
                alert.source.filter(|end| end.port.is_some() && alert.destination.is_none());
            let alone = ends.iter().cloned().chain(login.map(|end| Target::Net(end.address, None)));
            let both = (ends.len() > 1).then(|| ends.clone());
            return both.into_iter().chain(alone.map(|end| vec![end])).collect();
        }
    };
    each.into_iter().flatten().map(|target| vec![target]).collect()
}

pub(crate) fn describe(alert: &Alert) -> String {
    let text = |what: &str, text: &Option<String>| {
        let text = text.as_ref()?;
        Some(format!(
            "{what} {}",
            escape(&text.as_bytes()[..text.floor_char_boundary(MAX_TEXT_BYTES)])
        ))
    };
    let ends = [alert.source, alert.destination].into_iter().flatten().map(|end| end.to_string());
    let ends = Some(Vec::from_iter(ends).join(" -> ")).filter(|ends| !ends.is_empty());
    let clues = [
        alert.pid.map(|pid| format!("pid {pid}")),
        text("the command", &alert.command).or(text("the program", &alert.exe)),
        text("the path", &alert.path),
        text("the hash", &alert.sha256),
        text("the connection", &ends),
    ];
    Vec::from_iter(clues.into_iter().flatten()).join(", or ")
}
