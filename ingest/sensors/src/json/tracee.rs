//! Tracee: its flat layout, and the nested one of `v1beta1`. Both list an event's arguments by name.

use serde_json::Value;

use super::{
    Attempt, INCOMPLETE, Parsed, arguments, call, either, item, list, mapping_mode, number,
    report_of, string, text, time_ns,
};
use crate::Syscall::{self, *};
use crate::audit::{address_of, symbols};
use crate::{
    Actor, Address, CallDetail, Format, Inode, NameType, PathItem, SensorEvent, UNREPORTED_FD, User,
};

const UNTOLD_FIRST: [u64; 4] = [UNREPORTED_FD as u64, 0, 0, 0];
const INGRESS: u8 = 1;
const EGRESS: u8 = 2;
const PATHS: [&str; 7] =
    ["pathname", "path", "filename", "oldpath", "newpath", "target", "linkpath"];

struct Args<'a>(Vec<(&'a str, &'a Value)>);

impl<'a> Args<'a> {
    /// `v1beta1` names each value's field for its type.
    fn of(event: &'a Value) -> Self {
        let each = list(either([&event["args"], &event["data"]])).iter().filter_map(|arg| {
            let (_, value) =
                arg.as_object()?.iter().find(|(key, _)| *key != "name" && *key != "type")?;
            Some((string(&arg["name"]), value.get("value").unwrap_or(value)))
        });
        Self(each.collect())
    }

    fn get(&self, names: &[&str]) -> &'a Value {
        let named = |name: &&str| self.0.iter().find(|arg| arg.0 == *name).map(|arg| arg.1);
        names.iter().find_map(named).unwrap_or(&Value::Null)
    }

    /// The file that the arguments with this prefix describe.
    fn file(&self, prefix: &str) -> Option<PathItem> {
        let field = |name| self.get(&[&format!("{prefix}{name}")]);
        let name = string(either([field("pathname"), field("file_path")]));
        let inode = number::<u32>(field("dev")).zip(number(field("inode")));
        let inode = inode.map(|(dev, number)| Inode { device: (dev >> 20, dev & 0xfffff), number });
        (!name.is_empty()).then(|| PathItem { inode, ..item(name) })
    }

    fn address(&self) -> Option<Address> {
        let address =
            self.0.iter().map(|arg| arg.1).find(|value| value.get("sa_family").is_some())?;
        let place = either([&address["sin_addr"], &address["sin6_addr"], &address["sun_path"]]);
        let port = either([&address["sin_port"], &address["sin6_port"]]);
        Some(address_of(&text(&address["sa_family"]), &text(place), number(port)))
    }

    fn end(&self, name: &str) -> Address {
        address_of(b"inet", &text(self.get(&[name])), number(self.get(&[&format!("{name}_port")])))
    }
}

/// A number, or the names of constants.
fn argument(value: &Value) -> u64 {
    number::<i128>(value).map_or_else(|| symbols(&text(value)), |number| number as u64)
}

pub(super) fn parse(event: &Value) -> Attempt {
    let is_flat = event.get("hostProcessId").is_some();
    let name = if is_flat {
        &event["eventName"]
    } else {
        event.get("workload").map(|_| &event["name"])?
    };
    let (name, time) = (name.as_str()?, &event["timestamp"]);
    let in_parts = || number::<u64>(&time["seconds"])?.checked_mul(1_000_000_000);
    let in_parts = || in_parts()?.checked_add(number(&time["nanos"]).unwrap_or(0));
    let actor = if is_flat { flat_actor(event) } else { nested_actor(&event["workload"]) };
    let Some((actor, time)) = actor.zip(number(time).or_else(in_parts).or_else(|| time_ns(time)))
    else {
        return Some(Err(INCOMPLETE));
    };
    // In a container, the name is the container's own.
    let is_on_host = actor.container.is_empty() && actor.inner_pid.is_none();
    let host = if is_on_host { text(&event["hostName"]).into_owned() } else { Vec::new() };
    let (mut report, args) = (report_of(actor, time), Args::of(event));
    let result = number(either([&event["returnValue"], args.get(&["returnValue"])])).unwrap_or(0);
    let is_in_call =
        !string(either([&event["syscall"], &event["workload"]["process"]["thread"]["syscall"]]))
            .is_empty();
    match (name, Syscall::named(name)) {
        ("sched_process_exec", _) | (_, Execve | Execveat) => exec(&mut report, &args, result),
        _ if name.starts_with("net_packet_") => packet(&mut report, name, &args, is_in_call),
        (_, Other) => inner_event(&mut report, name, &args, result),
        (_, syscall) => raw_call(&mut report, syscall, &args, result),
    }
    Some(Ok(Parsed::Reports { format: Format::Tracee, host, reports: vec![report] }))
}

fn flat_actor(event: &Value) -> Option<Actor> {
    let pid = number(&event["hostProcessId"]).filter(|&pid| pid != 0)?;
    Some(Actor {
        pid,
        ppid: number(&event["hostParentProcessId"]),
        inner_pid: number(&event["processId"]).filter(|&inner| inner != pid),
        exe: text(&event["executable"]["path"]).into_owned(),
        comm: text(&event["processName"]).into_owned(),
        user: User { uid: number(&event["userId"]), name: Vec::new() },
        container: string(either([&event["container"]["id"], &event["containerId"]])).to_owned(),
        pod: string(either([&event["kubernetes"]["podName"], &event["podName"]])).to_owned(),
        ..Actor::default()
    })
}

fn nested_actor(workload: &Value) -> Option<Actor> {
    let process = &workload["process"];
    let pid_of = |process: &Value| number(either([&process["host_pid"], &process["pid"]]));
    let pid = pid_of(process)?;
    Some(Actor {
        pid,
        ppid: pid_of(&process["ancestors"][0]),
        inner_pid: number(&process["pid"]).filter(|&inner| inner != pid),
        exe: text(&process["executable"]["path"]).into_owned(),
        comm: text(&process["thread"]["name"]).into_owned(),
        user: User { uid: number(&process["real_user"]["id"]), name: Vec::new() },
        container: string(&workload["container"]["id"]).to_owned(),
        pod: string(&workload["k8s"]["pod"]["name"]).to_owned(),
        ..Actor::default()
    })
}

fn exec(report: &mut SensorEvent, args: &Args<'_>, result: i64) {
    let (program, named) = (args.file(""), string(args.get(&["cmdpath"])));
    if let Some((actor, program)) = report.actor_mut().zip(program.as_ref()).filter(|_| result == 0)
    {
        actor.exe.clone_from(&program.name);
    }
    // `interp` is what runs the file that was named, and that file itself unless it is a script.
    let is_script = args.get(&["interp"]).as_str().is_some_and(|runner| runner != named);
    report.paths.extend(is_script.then(|| item(named)).into_iter().chain(program));
    report.paths.extend(args.file("interpreter_"));
    report.cwd = text(args.get(&["pwd"]))[..].into();
    report.arguments = Some(arguments(list(args.get(&["argv"])).iter().map(text)));
    report.call = call(Execve, [0; 4], result);
}

fn raw_call(report: &mut SensorEvent, syscall: Syscall, args: &Args<'_>, result: i64) {
    let mut numbers = [0; 4];
    numbers.iter_mut().zip(&args.0).for_each(|(number, arg)| *number = argument(arg.1));
    let paths = args.0.iter().filter(|arg| PATHS.contains(&arg.0));
    report.paths.extend(paths.map(|arg| item(string(arg.1))));
    // With `parse-arguments-fds`, as in `3=/etc/passwd`.
    match string(args.get(&["fd"])).split_once('=') {
        Some((_, path))
            if matches!(syscall, Read | Write | OtherRead | OtherWrite)
                && path.starts_with('/') =>
        {
            (numbers[0], report.paths) = (UNREPORTED_FD as u64, vec![item(path)]);
        }
        Some((descriptor, _)) => numbers[0] = descriptor.parse().unwrap_or(UNREPORTED_FD as u64),
        None => {}
    }
    let pair = args.get(&["pipefd", "sv"]);
    report.detail = match syscall {
        Mmap => number(args.get(&["fd"]))
            .map(|descriptor| CallDetail::Mapping { descriptor, flags: numbers[3] as u32 }),
        _ => number(&pair[0])
            .zip(number(&pair[1]))
            .map(|pair| CallDetail::DescriptorPair(pair.into())),
    };
    report.address = args.address();
    report.call = call(syscall, numbers, result);
}

/// Those that Tracee takes from the kernel's tracepoints and security hooks.
fn inner_event(report: &mut SensorEvent, name: &str, args: &Args<'_>, result: i64) {
    let get = |name| argument(args.get(&[name]));
    let socket = [number(args.get(&["sockfd"])).unwrap_or(UNREPORTED_FD as u64), 0, 0, 0];
    let open = |flags| call(Open, [0, flags, 0, 0], UNREPORTED_FD.into());
    let mut items = Vec::from_iter(args.file(""));
    report.address = args.address();
    report.call = match name.trim_start_matches("security_") {
        "sched_process_fork" if get("child_tid") == get("child_pid") => {
            call(Fork, [0; 4], get("child_pid") as i64)
        }
        "sched_process_exit" if *args.get(&["process_group_exit"]) == true => {
            call(ExitGroup, [get("exit_code"), 0, 0, 0], 0)
        }
        "file_open" => open(get("flags")),
        "mmap_file" => open(mapping_mode(get("prot"), get("mmap_flags"))),
        "shared_object_loaded" | "kernel_read_file" | "bprm_check" => call(Read, UNTOLD_FIRST, 1),
        "vfs_read" | "vfs_readv" => call(Read, UNTOLD_FIRST, if result < 0 { result } else { 1 }),
        "vfs_write" | "vfs_writev" | "__kernel_write" | "magic_write" | "file_modification" => {
            call(Write, UNTOLD_FIRST, if result < 0 { result } else { 1 })
        }
        "inode_unlink" => {
            items.iter_mut().for_each(|item| item.name_type = NameType::Delete);
            call(Unlink, [0; 4], 0)
        }
        "inode_rename" => {
            items = ["old_path", "new_path"].map(|name| item(string(args.get(&[name])))).into();
            call(Rename, UNTOLD_FIRST, 0)
        }
        "socket_connect" => {
            report.detail = (get("type") & 0xf == 2).then_some(CallDetail::DatagramSocket);
            call(Connect, socket, 0)
        }
        "socket_bind" => call(Bind, socket, 0),
        "socket_accept" => {
            report.local_address = report.address.take().and_then(|own| own.ip());
            call(Accept, socket, UNREPORTED_FD.into())
        }
        "net_tcp_connect" => {
            report.address = Some(args.end("dst"));
            call(Connect, UNTOLD_FIRST, 0)
        }
        _ => None,
    };
    report.paths = if report.call.is_some() { items } else { Vec::new() };
}

/// Older versions do not say which way a packet went, so it stands for a connection. They name a call
/// only for what the process sent.
fn packet(report: &mut SensorEvent, name: &str, args: &Args<'_>, is_in_call: bool) {
    let direction = number(&args.get(&["metadata"])["direction"]);
    let is_sent = direction.map_or(is_in_call, |direction: u8| direction == EGRESS);
    let [own, peer] =
        if is_sent { ["src", "dst"] } else { ["dst", "src"] }.map(|end| args.end(end));
    let Some(own) = own.ip().filter(|own| own.port() != 0) else { return };
    let is_stream = name.contains("tcp") || name.contains("http");
    (report.local_address, report.address) = (Some(own), Some(peer));
    report.detail = (!is_stream).then_some(CallDetail::DatagramSocket);
    report.call = match direction {
        Some(EGRESS) => call(Send, UNTOLD_FIRST, 1),
        Some(INGRESS) => call(Receive, UNTOLD_FIRST, 1),
        _ => call(Connect, UNTOLD_FIRST, 0),
    };
}
