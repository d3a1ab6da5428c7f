//! Writes an audit log from a script. Each statement is a pid, a verb and its words, or else a change
//! to the log itself. All happens in `/w`, and in one tick unless the script waits.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::net::SocketAddrV4;

const UNSET: u32 = u32::MAX;

#[derive(Clone)]
struct Process {
    ppid: u32,
    exe: String,
    session: u32,
}

#[derive(Default)]
pub struct AuditLog {
    pub text: String,
    serial: u32,
    time_ms: u64,
    /// How long ago the next call began.
    blocked_ms: u64,
    processes: BTreeMap<u32, Process>,
    inodes: BTreeMap<String, u64>,
}

fn saddr(address: &str) -> String {
    let address: SocketAddrV4 = address.parse().unwrap();
    format!("saddr=0200{:04X}{:08X}0000000000000000", address.port(), address.ip().to_bits())
}

impl AuditLog {
    pub fn from_script(script: &str) -> Self {
        let mut log = Self { serial: 50_000, time_ms: 1_700_000_000_000, ..Self::default() };
        log.add(script);
        log
    }

    pub fn add(&mut self, script: &str) {
        for statement in script.split([';', '\n']).filter(|text| !text.trim().is_empty()) {
            match Vec::from_iter(statement.split_whitespace())[..] {
                ["wait", ms] => self.time_ms += ms.parse::<u64>().unwrap(),
                ["blocked", ms] => self.blocked_ms = ms.parse().unwrap(),
                ["lose", count] => self.serial += count.parse::<u32>().unwrap(),
                ["serial", next] => self.serial = next.parse::<u32>().unwrap().wrapping_sub(1),
                ["rules"] => {
                    self.write_event(&[("CONFIG_CHANGE", "op=remove_rule list=4 res=1".into())])
                }
                [pid, verb, ref words @ ..] => {
                    self.run_statement(pid.parse().unwrap(), verb, words)
                }
                _ => panic!("{statement}"),
            }
        }
    }

    fn write_event(&mut self, records: &[(&str, String)]) {
        self.serial = self.serial.wrapping_add(1);
        let ms = self.time_ms - std::mem::take(&mut self.blocked_ms);
        let stamp = format!("{}.{:03}:{}", ms / 1000, ms % 1000, self.serial);
        for (kind, fields) in records {
            writeln!(self.text, "type={kind} msg=audit({stamp}): {fields}").unwrap();
        }
    }

    fn process(&mut self, pid: u32) -> &mut Process {
        let older = Process { ppid: 1, exe: "sh".into(), session: UNSET };
        self.processes.entry(pid).or_insert(older)
    }

    /// A new file gets the lowest number that is free.
    fn path_record(&mut self, name: &str, role: &str) -> (&'static str, String) {
        let used = BTreeSet::from_iter(self.inodes.values().copied());
        let free = (100..).find(|number| !used.contains(number)).unwrap();
        let inode = *self.inodes.entry(name.to_owned()).or_insert(free);
        let mode = if name.ends_with('/') { "040755" } else { "0100644" };
        ("PATH", format!("name=\"{name}\" inode={inode} dev=08:01 mode={mode} nametype={role}"))
    }

    fn run_statement(&mut self, pid: u32, verb: &str, words: &[&str]) {
        let number = |at: usize| words[at].parse::<i64>().unwrap();
        let (mut more, cwd) = (Vec::new(), -100);
        let (syscall, args, result) = match verb {
            "fork" | "begets" => {
                let parent = self.process(pid).clone();
                self.processes.insert(number(0) as u32, Process { ppid: pid, ..parent });
                if verb == "begets" {
                    return;
                }
                (56, [0x11, 0, 0], words.get(1).map_or(number(0), |_| number(1)))
            }
            "adopts" => return self.process(number(0) as u32).ppid = pid,
            "session" => return self.process(pid).session = number(0) as u32,
            "login" => {
                let (session, address) = (self.process(pid).session, words[0]);
                let fields = format!(
                    "pid={pid} uid=0 auid=1000 ses={session} msg='op=login id=1000 \
                     exe=\"/usr/sbin/sshd\" hostname=? addr={address} terminal=ssh res=success'"
                );
                return self.write_event(&[("USER_LOGIN", fields)]);
            }
            "exec" => {
                self.process(pid).exe = words[0].to_owned();
                let each = words.iter().enumerate().map(|(at, word)| format!(" a{at}=\"{word}\""));
                more.push(("EXECVE", format!("argc={}{}", words.len(), String::from_iter(each))));
                more.push(self.path_record(&format!("/bin/{}", words[0]), "NORMAL"));
                (59, [0; 3], 0)
            }
            "open" => {
                let is_new = words[1] == ">" && !self.inodes.contains_key(words[0]);
                more.push(self.path_record(words[0], if is_new { "CREATE" } else { "NORMAL" }));
                let flags = match words[1] {
                    "<" => 0,
                    "<cloexec" => 0o2000000,
                    ">" => 0o1101,
                    ">>" => 0o2001,
                    _ => 0o2000001,
                };
                (257, [words.get(3).map_or(cwd, |_| number(3)), 0, flags], number(2))
            }
            "unlink" => {
                more.push(self.path_record(words[0], "DELETE"));
                self.inodes.remove(words[0]);
                (263, [cwd, 0, 0], 0)
            }
            "rename" => {
                more.push(self.path_record(words[0], "DELETE"));
                more.extend(
                    self.inodes
                        .contains_key(words[1])
                        .then(|| self.path_record(words[1], "DELETE")),
                );
                let inode = self.inodes.remove(words[0]).unwrap();
                self.inodes.insert(words[1].to_owned(), inode);
                more.push(self.path_record(words[1], "CREATE"));
                (82, [0; 3], 0)
            }
            "pipe" => {
                more.push(("FD_PAIR", format!("fd0={} fd1={}", words[0], words[1])));
                (22, [0; 3], 0)
            }
            "bind" | "connect" | "accept" | "getpeername" => {
                more.push(("SOCKADDR", saddr(words[1])));
                let syscall = [("bind", 49), ("connect", 42), ("accept", 43), ("getpeername", 52)];
                let syscall = syscall.iter().find(|(name, _)| *name == verb).unwrap().1;
                (syscall, [number(0), 0, 0], words.get(2).map_or(0, |_| number(2)))
            }
            "pidfd-signal" => {
                more.extend(words.get(1).map(|target| ("OBJ_PID", format!("opid={target}"))));
                (424, [number(0), 10, 0], 0)
            }
            "clone-range" => (16, [number(0), 0x4020_940d, 0], 0),
            "socket" => (41, [2, 1, 0], number(0)),
            "read" => (0, [number(0), 0, 9], 9),
            "write" => (1, [number(0), 0, 9], 9),
            "send" => (44, [number(0), 0, 9], 9),
            "close" => (3, [number(0), 0, 0], 0),
            "dup" => (33, [number(0), number(1), 0], number(1)),
            "exit" => (231, [0; 3], 0),
            _ => panic!("{verb}"),
        };
        let (Process { ppid, exe, session }, [a0, a1, a2]) = (self.process(pid).clone(), args);
        let call = format!(
            "arch=c000003e syscall={syscall} success=yes exit={result} a0={a0:x} a1={a1:x} a2={a2:x} \
             a3=0 ppid={ppid} pid={pid} auid={UNSET} uid=0 gid=0 euid=0 egid=0 ses={session} \
             comm=\"{exe}\" exe=\"/bin/{exe}\" key=(null)"
        );
        let paths = more.iter_mut().filter(|(kind, _)| *kind == "PATH").enumerate();
        paths.for_each(|(at, (_, fields))| *fields = format!("item={at} {fields}"));
        self.write_event(&[vec![("SYSCALL", call), ("CWD", "cwd=\"/w\"".into())], more].concat());
    }
}
