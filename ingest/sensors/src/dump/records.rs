//! The text of audit records. Recorded bytes reach it only through [`Untrusted`] and [`Hex`].

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use backtrail_event::{BootNs, Header};

use super::call::{Call, Detail, Item};
use super::process::{Identity, UNSET};

/// The kernel's limits. With them, a record fits the 8,970 bytes that audit's tools read as one line.
const MAX_EXECVE_LEN: usize = 7500;
const MAX_PATH_LEN: usize = 4096;
/// A longer jump could be taken for a reboot or a rollover.
const MAX_SKIPPED: u64 = 1 << 20;
const WRITE_LEN: usize = 1 << 16;
const CHARACTER_DEVICE: u32 = 0o02;

struct Hex<'a>(&'a [u8]);

impl Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode_upper(self.0))
    }
}

/// In quotes if nothing in it could end a field or a record, and otherwise in hex.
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

fn path(bytes: &[u8]) -> Untrusted<'_> {
    Untrusted(&bytes[..bytes.len().min(MAX_PATH_LEN)])
}

pub(super) struct Records {
    text: String,
    clock_offset_ns: i128,
    /// The time of the next event. It never goes back.
    now: BootNs,
    /// Of the last event, and its time and serial as records show them.
    serial: u32,
    stamp: String,
}

impl Records {
    pub fn new(header: &Header) -> Self {
        let (clock_offset_ns, now) = (header.clock_offset_ns(), BootNs(header.boot_ns));
        Self { text: String::new(), clock_offset_ns, now, serial: 0, stamp: String::new() }
    }

    pub fn advance(&mut self, time: BootNs) {
        self.now = self.now.max(time);
    }

    pub fn serial(&self) -> u32 {
        self.serial
    }

    pub fn write_if_full(&mut self, output: &mut dyn Write) -> io::Result<()> {
        if self.text.len() < WRITE_LEN { Ok(()) } else { self.write(output) }
    }

    pub fn write(&mut self, output: &mut dyn Write) -> io::Result<()> {
        output.write_all(self.text.as_bytes())?;
        self.text.clear();
        Ok(())
    }

    /// A hole shows only between two serials, so there is an event on each side.
    pub fn skip(&mut self, lost: Option<u64>, cause: &'static str) {
        if self.serial == 0 {
            self.note("the recording began");
        }
        self.serial = self.serial.wrapping_add(lost.unwrap_or(1).clamp(1, MAX_SKIPPED) as u32);
        self.note(cause);
    }

    fn note(&mut self, text: &'static str) {
        let text = text.replace('\'', "");
        self.begin();
        self.record(
            "USER",
            format_args!(
                "pid=0 uid=0 auid={UNSET} ses={UNSET} msg='backtrail: {text} res=success'"
            ),
        );
    }

    pub fn call(&mut self, by: &Identity, call: &Call) {
        let Identity { pid, ppid, .. } = by;
        let ids = by.ids();
        let (uid, euid, gid, auid, ses) = (ids.uid, ids.euid, ids.gid, ids.auid, ids.session);
        let ([a0, a1, a2, a3], number, items) = (call.args, call.number as u32, call.items.len());
        let result = match call.exit {
            Some(exit) => format!(" success={} exit={exit}", if exit < 0 { "no" } else { "yes" }),
            None => String::new(),
        };
        let (comm, exe) = (Untrusted(&by.comm), path(&by.exe));
        self.begin();
        self.record(
            "SYSCALL",
            format_args!(
                "arch=c000003e syscall={number}{result} a0={a0:x} a1={a1:x} a2={a2:x} a3={a3:x} \
                 items={items} ppid={ppid} pid={pid} auid={auid} uid={uid} gid={gid} euid={euid} \
                 suid={euid} fsuid={euid} egid={gid} sgid={gid} fsgid={gid} tty=(none) ses={ses} \
                 comm={comm} exe={exe} key=(null)"
            ),
        );
        if let Some(detail) = &call.detail {
            self.detail(detail);
        }
        if items > 0 {
            self.record("CWD", format_args!("cwd={}", path(&by.cwd)));
        }
        call.items.iter().enumerate().for_each(|(index, item)| self.item(index, item));
        self.record("PROCTITLE", format_args!("proctitle={}", Untrusted(&by.title)));
        self.record("EOE", "");
    }

    fn detail(&mut self, detail: &Detail) {
        match *detail {
            Detail::Arguments(argv) => self.arguments(argv),
            Detail::Address(bytes) => self.record("SOCKADDR", format_args!("saddr={}", Hex(bytes))),
            Detail::Pair([one, other]) => {
                self.record("FD_PAIR", format_args!("fd0={one} fd1={other}"));
            }
            Detail::Mapped { descriptor, flags } => {
                self.record("MMAP", format_args!("fd={descriptor} flags={flags:#x}"));
            }
            Detail::Target(target) => {
                let (pid, ids, comm) = (target.pid, target.ids(), Untrusted(&target.comm));
                let (auid, uid, ses) = (ids.auid as i32, ids.uid, ids.session as i32);
                self.record(
                    "OBJ_PID",
                    format_args!("opid={pid} oauid={auid} ouid={uid} oses={ses} ocomm={comm}"),
                );
            }
            Detail::Module(name) => self.record("KERN_MODULE", format_args!("name={}", path(name))),
        }
    }

    /// An argument that fits no record goes in pieces, always in hex, and its length counts digits.
    fn arguments(&mut self, argv: &[Vec<u8>]) {
        let mut fields = format!("argc={}", argv.len());
        let mut add = |field: String| {
            if fields.len() + field.len() > MAX_EXECVE_LEN {
                self.record("EXECVE", std::mem::take(&mut fields));
            }
            fields.push_str(&field);
        };
        for (index, argument) in argv.iter().enumerate() {
            let whole = format!(" a{index}={}", Untrusted(argument));
            if whole.len() <= MAX_EXECVE_LEN {
                add(whole);
                continue;
            }
            let mut length = format!(" a{index}_len={}", argument.len() * 2);
            for (part, piece) in argument.chunks(MAX_EXECVE_LEN / 2 - 32).enumerate() {
                add(format!("{} a{index}[{part}]={}", std::mem::take(&mut length), Hex(piece)));
            }
        }
        self.record("EXECVE", fields);
    }

    fn item(&mut self, index: usize, Item { name, inode, mode, nametype }: &Item) {
        let identity = inode.map_or(String::new(), |inode| {
            let device = format!("{:02x}:{:02x}", inode.device.0, inode.device.1);
            // Readers may tell devices apart by this alone.
            let rdev = if mode >> 12 == CHARACTER_DEVICE { &device } else { "00:00" };
            format!(" inode={} dev={device} mode=0{mode:o} ouid=0 ogid=0 rdev={rdev}", inode.number)
        });
        self.record(
            "PATH",
            format_args!(
                "item={index} name={}{identity} nametype={nametype} cap_fp=0 cap_fi=0 cap_fe=0 \
                 cap_fver=0",
                path(name)
            ),
        );
    }

    fn begin(&mut self) {
        let ms = (i128::from(self.now.0) + self.clock_offset_ns).max(0) / 1_000_000;
        self.serial = self.serial.wrapping_add(1);
        self.stamp = format!("{}.{:03}:{}", ms / 1000, ms % 1000, self.serial);
    }

    fn record(&mut self, kind: &str, fields: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.text, "type={kind} msg=audit({}): {fields}", self.stamp);
    }
}
