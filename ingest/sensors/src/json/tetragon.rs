//! Tetragon. Each event describes its process and that one's parent in full.

use serde_json::Value;

use super::{
    Attempt, INCOMPLETE, Parsed, arguments, call, either, item, list, mapping_mode, number,
    report_of, string, text, time_ns,
};
use crate::Syscall::{self, *};
use crate::audit::{address_of, symbols};
use crate::{
    AT_FDCWD, Actor, Arguments, CallDetail, Format, Notice, SensorEvent, UNREPORTED_FD, User,
};

const MAY_WRITE: u64 = 2;
const MAY_READ: u64 = 4;
const O_RDWR: u64 = 2;

pub(super) fn parse(event: &Value) -> Attempt {
    let is_body = |(name, body): &(&String, &Value)| {
        body.is_object() && (name.starts_with("process_") || *name == "rate_limit_info")
    };
    let (name, body) = event.as_object()?.iter().find(is_body)?;
    let reports = reports(name, body, time_ns(&event["time"])).ok_or(INCOMPLETE);
    let host = text(&event["node_name"]).into_owned();
    Some(reports.map(|reports| Parsed::Reports { format: Format::Tetragon, host, reports }))
}

fn reports(name: &str, body: &Value, time: Option<u64>) -> Option<Vec<SensorEvent>> {
    if matches!(name, "rate_limit_info" | "process_throttle") {
        let notice = Some(Notice::Lost(number(&body["number_of_dropped_process_events"])));
        return Some(vec![SensorEvent { time_ns: time?, notice, ..SensorEvent::default() }]);
    }
    let (process, parent) = (&body["process"], &body["parent"]);
    let line = Vec::from_iter([process, parent].into_iter().chain(list(&body["ancestors"])));
    let parent_of = |at: usize| line.get(at + 1).copied().unwrap_or(&Value::Null);
    let known = line.iter().enumerate().rev().filter_map(|(at, one)| running(one, parent_of(at)));
    let mut reports = Vec::from_iter(known);
    let mut report = report_of(actor(process, parent)?, time.or(time_ns(&process["start_time"]))?);
    match name {
        "process_exec" => {
            // The event and its process have times a little apart.
            let start = reports.pop_if(|last| last.actor == report.actor);
            report.time_ns = start.map_or(report.time_ns, |start| start.time_ns);
            (report.call, report.arguments) = (call(Execve, [0; 4], 0), Some(argv(process)));
        }
        "process_exit" => match string(&body["signal"]) {
            "" => report.call = call(ExitGroup, [number(&body["status"]).unwrap_or(0), 0, 0, 0], 0),
            signal => report.notice = Some(Notice::Killed(symbols(signal.as_bytes()) as u32)),
        },
        _ => probe(&mut report, body),
    }
    report.cwd = text(&process["cwd"])[..].into();
    reports.push(report);
    Some(reports)
}

fn actor(process: &Value, parent: &Value) -> Option<Actor> {
    let (pid, pod) = (number(&process["pid"])?, &process["pod"]);
    let user = |uid| User { uid: number(uid).filter(|&uid| uid != u32::MAX), name: Vec::new() };
    let container = string(either([&pod["container"]["id"], &process["docker"]]));
    Some(Actor {
        pid,
        // After a second exec, the parent is the image before it.
        ppid: number(&parent["pid"]).filter(|&ppid| ppid != pid),
        inner_pid: number(&pod["container"]["pid"]),
        exe: text(&process["binary"]).into_owned(),
        user: User { name: text(&process["user"]["name"]).into_owned(), ..user(&process["uid"]) },
        effective_user: user(&process["process_credentials"]["euid"]),
        gid: number(&process["process_credentials"]["egid"]),
        login_user: user(&process["auid"]),
        container: container.rsplit('/').next()?.to_owned(),
        pod: string(&pod["name"]).to_owned(),
        ..Actor::default()
    })
}

fn running(process: &Value, parent: &Value) -> Option<SensorEvent> {
    Some(SensorEvent {
        arguments: Some(argv(process)),
        cwd: text(&process["cwd"])[..].into(),
        notice: Some(Notice::AlreadyRunning),
        ..report_of(actor(process, parent)?, time_ns(&process["start_time"])?)
    })
}

/// Tetragon leaves out the first argument, and puts quotes round those that have spaces.
fn argv(process: &Value) -> Arguments {
    let (mut all, mut rest) = (vec![string(&process["binary"])], string(&process["arguments"]));
    let mut has_quotes = true;
    while !rest.is_empty() {
        let inner = rest.strip_prefix('"').filter(|_| has_quotes);
        let quoted = inner.and_then(|s| s.split_once("\" ").or(s.strip_suffix('"').zip(Some(""))));
        has_quotes &= inner.is_some() == quoted.is_some();
        let (argument, after) = quoted.or_else(|| rest.split_once(' ')).unwrap_or((rest, ""));
        all.push(argument);
        rest = after;
    }
    Arguments { is_truncated: string(&process["flags"]).contains("truncArgs"), ..arguments(all) }
}

/// A policy chooses the function and its arguments, so these go by their types.
fn probe(report: &mut SensorEvent, body: &Value) {
    let function = string(either([&body["function_name"], &body["event"]]));
    let function = function.rsplit("sys_").next().unwrap_or_default();
    let function = function.trim_start_matches("enter_").trim_start_matches("security_");
    let args = || list(&body["args"]).iter().chain([&body["return"]]);
    let integer = |arg: &Value| {
        number::<i64>(either([
            &arg["int_arg"],
            &arg["uint_arg"],
            &arg["long_arg"],
            &arg["size_arg"],
        ]))
    };
    let integers = Vec::from_iter(list(&body["args"]).iter().filter_map(integer));
    let nth = |at: usize| integers.get(at).map(|&number| number as u64);
    let (returned, untold) = (integer(&body["return"]), [UNREPORTED_FD as u64, 0, 0, 0]);
    let path = args().find_map(|arg| either([&arg["file_arg"], &arg["path_arg"]])["path"].as_str());
    let name = args().find_map(|arg| arg["string_arg"].as_str());
    let socket = args().find_map(|arg| arg.get("sock_arg").or(arg.get("sockaddr_arg")));
    let open = |flags| {
        call(Open, [0, flags, 0, 0], returned.filter(|&r| r < 0).unwrap_or(UNREPORTED_FD.into()))
    };
    let moved = |syscall| call(syscall, untold, returned.filter(|&r| r < 0).unwrap_or(1));
    report.paths.extend(path.or(name).map(item));
    report.call = match (function, path, socket) {
        ("file_permission", Some(_), _) => match nth(0).map(|mask| mask & (MAY_READ | MAY_WRITE)) {
            Some(MAY_READ) => moved(Read),
            Some(MAY_WRITE) => moved(Write),
            _ => open(O_RDWR),
        },
        ("mmap_file", Some(_), _) => open(mapping_mode(nth(0).unwrap_or(!0), nth(1).unwrap_or(!0))),
        ("file_open" | "fd_install", Some(_), _) => open(O_RDWR),
        ("path_truncate" | "file_truncate", Some(_), _) => call(Truncate, [0, 1, 0, 0], 0),
        ("open" | "openat", None, _) if name.is_some() => {
            let (folder, flags) =
                if function == "open" { (None, nth(0)) } else { (nth(0), nth(1)) };
            let args = [folder.unwrap_or(AT_FDCWD as u64), 0, flags.unwrap_or(O_RDWR), 0];
            call(Openat, args, returned.unwrap_or(UNREPORTED_FD.into()))
        }
        (_, Some(_), _) => match Syscall::named(function.trim_start_matches("vfs_")) {
            syscall @ (Read | Write | OtherRead | OtherWrite) => moved(syscall),
            _ => None,
        },
        (_, None, Some(socket)) => {
            ends(report, socket);
            match function.rsplit('_').next().map(Syscall::named) {
                Some(Connect) => call(Connect, untold, 0),
                Some(Accept) => call(Accept, untold, UNREPORTED_FD.into()),
                Some(syscall @ (Send | Receive)) => moved(syscall),
                _ => None,
            }
        }
        _ => None,
    };
    if report.call.is_none() {
        report.paths.clear();
    }
}

fn ends(report: &mut SensorEvent, socket: &Value) {
    let end = |address, port| address_of(&text(&socket["family"]), &text(address), number(port));
    let (address, port) =
        ([&socket["daddr"], &socket["addr"]], [&socket["dport"], &socket["port"]]);
    report.address = Some(end(either(address), either(port)));
    report.local_address =
        end(&socket["saddr"], &socket["sport"]).ip().filter(|own| own.port() != 0);
    report.detail = (socket["type"] == "SOCK_DGRAM").then_some(CallDetail::DatagramSocket);
}
