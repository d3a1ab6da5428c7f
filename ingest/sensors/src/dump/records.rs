//! Formats calls as the text of RAW audit records.
//!
//! Recorded bytes reach the text only through [`Untrusted`] and [`Hex`], so that a hostile name
//! cannot forge a field or a record.
//!
//! RAW is auditd's format without added names. The records of one event share a *serial*, its
//! running number.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use backtrail_event::{BootNs, Header};

use super::call::{AuxRecord, Call, PathRecord};
use super::identity::{Credentials, Identity, UNSET};
use crate::linux::{S_IFCHR, S_IFMT};

// These are the kernel's limits. With them, a record fits the 8,970 bytes that audit's tools read
// as one line.
const MAX_EXECVE_LEN: usize = 7500;
const MAX_PATH_LEN: usize = 4096;

/// A longer jump in the serials could be taken for a reboot or a wraparound.
const MAX_SKIPPED_SERIALS: u64 = 1 << 20;
const BUFFER_BYTES: usize = 1 << 16;

struct Hex<'a>(&'a [u8]);

impl Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode_upper(self.0))
    }
}

/// Displays bytes in quotes if none of them could end a field or a record, and otherwise in hex.
struct Untrusted<'a>(&'a [u8]);

impl Display for Untrusted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'"') {
            write!(f, "\"{}\"", String::from_utf8_lossy(self.0))
        } else {
            Hex(self.0).fmt(f)
        }
    }
}

fn untrusted_path(bytes: &[u8]) -> Untrusted<'_> {
    Untrusted(&bytes[..bytes.len().min(MAX_PATH_LEN)])
}

/// Numbers and timestamps audit events, and buffers their text.
pub(super) struct RecordWriter {
    buffer: String,
    /// The difference between the wall clock and the recording's boot clock.
    clock_offset_ns: i128,
    /// The time of the next event, which never goes back.
    now: BootNs,
    /// The serial of the last event.
    serial: u32,
    /// The `time:serial` that each record of the last event shows.
    stamp: String,
}

impl RecordWriter {
    pub fn new(header: &Header) -> Self {
        Self {
            buffer: String::new(),
            clock_offset_ns: header.clock_offset_ns(),
            now: BootNs(header.boot_ns),
            serial: 0,
            stamp: String::new(),
        }
    }

    pub fn advance_clock(&mut self, time: BootNs) {
        self.now = self.now.max(time);
    }

    pub fn last_serial(&self) -> u32 {
        self.serial
    }

    pub fn flush_if_full(&mut self, output: &mut dyn Write) -> io::Result<()> {
        if self.buffer.len() < BUFFER_BYTES { Ok(()) } else { self.flush(output) }
    }

    pub fn flush(&mut self, output: &mut dyn Write) -> io::Result<()> {
        output.write_all(self.buffer.as_bytes())?;
        self.buffer.clear();
        Ok(())
    }

    /// Skips a serial for each lost record, and at least one. A gap shows only between two serials,
    /// so this makes sure that there is an event on each side.
    pub fn add_gap(&mut self, lost: Option<u64>, cause: &'static str) {
        if self.serial == 0 {
            self.add_message("the recording began");
        }
        let skipped = lost.unwrap_or(1).clamp(1, MAX_SKIPPED_SERIALS);
        self.serial = self.serial.wrapping_add(skipped as u32);
        self.add_message(cause);
    }

    /// Adds an event that is one `USER` record.
    fn add_message(&mut self, text: &'static str) {
        let text = text.replace('\'', "");
        self.begin_event();
        self.add_record(
            "USER",
            format_args!(
                "pid=0 uid=0 auid={UNSET} ses={UNSET} msg='backtrail: {text} res=success'"
            ),
        );
    }

    /// Adds all the records of one call.
    pub fn add_call(&mut self, caller: &Identity, call: &Call) {
        self.begin_event();
        self.add_syscall_record(caller, call);
        if let Some(aux) = &call.aux {
            self.add_aux_record(aux);
        }
        if !call.paths.is_empty() {
            self.add_record("CWD", format_args!("cwd={}", untrusted_path(&caller.cwd)));
        }
        for (index, path) in call.paths.iter().enumerate() {
            self.add_path_record(index, path);
        }
        self.add_record("PROCTITLE", format_args!("proctitle={}", Untrusted(&caller.proctitle)));
        self.add_record("EOE", "");
    }

    fn add_syscall_record(&mut self, caller: &Identity, call: &Call) {
        let Identity { pid, ppid, .. } = caller;
        let Credentials { uid, euid, gid, auid, session } = caller.credentials_or_fallback();
        let comm = Untrusted(&caller.comm);
        let exe = untrusted_path(&caller.exe);
        let number = call.number as u32;
        let [a0, a1, a2, a3] = call.args;
        // `items` counts the `PATH` records, and the architecture `c000003e` is x86-64.
        let items = call.paths.len();
        let result = match call.exit {
            Some(exit) => format!(" success={} exit={exit}", if exit < 0 { "no" } else { "yes" }),
            None => String::new(),
        };
        self.add_record(
            "SYSCALL",
            format_args!(
                "arch=c000003e syscall={number}{result} a0={a0:x} a1={a1:x} a2={a2:x} a3={a3:x} \
                 items={items} ppid={ppid} pid={pid} auid={auid} uid={uid} gid={gid} euid={euid} \
                 suid={euid} fsuid={euid} egid={gid} sgid={gid} fsgid={gid} tty=(none) \
                 ses={session} comm={comm} exe={exe} key=(null)"
            ),
        );
    }

    fn add_aux_record(&mut self, aux: &AuxRecord) {
        match *aux {
            AuxRecord::Execve(argv) => self.add_execve_records(argv),
            AuxRecord::Sockaddr(bytes) => {
                self.add_record("SOCKADDR", format_args!("saddr={}", Hex(bytes)));
            }
            AuxRecord::FdPair([fd0, fd1]) => {
                self.add_record("FD_PAIR", format_args!("fd0={fd0} fd1={fd1}"));
            }
            AuxRecord::Mmap { descriptor, flags } => {
                self.add_record("MMAP", format_args!("fd={descriptor} flags={flags:#x}"));
            }
            AuxRecord::ObjPid(target) => {
                let Credentials { uid, auid, session, .. } = target.credentials_or_fallback();
                // In this record the kernel writes an unset id as -1.
                self.add_record(
                    "OBJ_PID",
                    format_args!(
                        "opid={} oauid={} ouid={uid} oses={} ocomm={}",
                        target.pid,
                        auid as i32,
                        session as i32,
                        Untrusted(&target.comm)
                    ),
                );
            }
            AuxRecord::KernModule(name) => {
                self.add_record("KERN_MODULE", format_args!("name={}", untrusted_path(name)));
            }
        }
    }

    /// Spreads the arguments over as many records as they need. An argument that fits no record is
    /// split into parts, which are always in hex, and its length counts hex digits.
    fn add_execve_records(&mut self, argv: &[Vec<u8>]) {
        // Hex takes two digits for each byte, and the fields' names need some room too.
        const PART_BYTES: usize = MAX_EXECVE_LEN / 2 - 32;
        let mut fields = format!("argc={}", argv.len());
        let mut add_field = |field: String| {
            if fields.len() + field.len() > MAX_EXECVE_LEN {
                self.add_record("EXECVE", std::mem::take(&mut fields));
            }
            fields.push_str(&field);
        };
        for (index, argument) in argv.iter().enumerate() {
            let whole = format!(" a{index}={}", Untrusted(argument));
            if whole.len() <= MAX_EXECVE_LEN {
                add_field(whole);
                continue;
            }
            let length_field = format!(" a{index}_len={}", argument.len() * 2);
            for (part, bytes) in argument.chunks(PART_BYTES).enumerate() {
                let prefix = if part == 0 { length_field.as_str() } else { "" };
                add_field(format!("{prefix} a{index}[{part}]={}", Hex(bytes)));
            }
        }
        self.add_record("EXECVE", fields);
    }

    fn add_path_record(&mut self, index: usize, path: &PathRecord) {
        let PathRecord { name, inode, mode, name_type } = path;
        let inode_fields = inode.map_or(String::new(), |inode| {
            let device = format!("{:02x}:{:02x}", inode.device.major, inode.device.minor);
            // Readers may tell devices apart by `rdev` alone.
            let rdev = if mode & S_IFMT == S_IFCHR { &device } else { "00:00" };
            format!(" inode={} dev={device} mode=0{mode:o} ouid=0 ogid=0 rdev={rdev}", inode.number)
        });
        self.add_record(
            "PATH",
            format_args!(
                "item={index} name={}{inode_fields} nametype={name_type} cap_fp=0 cap_fi=0 \
                 cap_fe=0 cap_fver=0",
                untrusted_path(name)
            ),
        );
    }

    fn begin_event(&mut self) {
        let ms = (i128::from(self.now.0) + self.clock_offset_ns).max(0) / 1_000_000;
        self.serial = self.serial.wrapping_add(1);
        self.stamp = format!("{}.{:03}:{}", ms / 1000, ms % 1000, self.serial);
    }

    fn add_record(&mut self, record_type: &str, fields: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.buffer, "type={record_type} msg=audit({}): {fields}", self.stamp);
    }
}
