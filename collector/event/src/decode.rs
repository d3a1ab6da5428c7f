//! From a frame's records to events.

use crate::cursor::Cursor;
use crate::seal::RollCall;
use crate::wire::{
    ANOMALY_DISCARDS, ANOMALY_ON_ARM, ANOMALY_RELAPSES, ANOMALY_SHARED, BY_NAME_EMPTIED,
    BY_NAME_FOLDER, BY_NAME_FOLLOWS, BY_NAME_SUBMITTED, EXTENSION_BY_PRODUCER, STARTS_EVENT,
    TAG_MASK, Tag, WITNESS_WITH_PATH,
};
use crate::{
    Act, Anomaly, BootNs, ByName, Change, Context, Deed, Ends, Event, Image, Key, Kind, Loss, Mark,
    Name, Path, Subject, Totals, Unit, UnknownRecord, What, Window, Witness,
};

/// Appends the events in one frame. Returns false if a record is malformed; those before it are kept.
pub fn decode(records: &[u8], events: &mut Vec<Event>) -> bool {
    decode_marked(records, events, &mut Marks::default())
}

/// What a frame has for its seal.
#[derive(Default)]
pub(crate) struct Marks {
    /// Of each event.
    pub starts: Vec<usize>,
    /// With a bit for each lane that has answered, and the sum of their answers.
    pub roll: Option<(RollCall, Vec<u8>, u128)>,
}

pub(crate) fn decode_marked(records: &[u8], events: &mut Vec<Event>, marks: &mut Marks) -> bool {
    marks.starts.clear();
    marks.roll = None;
    let mut decoder =
        Decoder { cursor: Cursor::new(records), time: BootNs(0), producer: Key(0), unit: None };
    while let Some(&first) = decoder.cursor.rest.first() {
        let start = records.len() - decoder.cursor.rest.len();
        if first & STARTS_EVENT != 0 || start == 0 {
            marks.starts.push(start);
        }
        if decoder.record(events, marks).is_none() {
            return false;
        }
    }
    true
}

/// The state that one record of a frame passes on to the next.
struct Decoder<'a> {
    cursor: Cursor<'a>,
    time: BootNs,
    producer: Key,
    unit: Option<Unit>,
}

impl Decoder<'_> {
    /// Reads one record, and returns `None` if it is malformed.
    fn record(&mut self, events: &mut Vec<Event>, marks: &mut Marks) -> Option<()> {
        let cursor = &mut self.cursor;
        let tag = Tag::from_number(cursor.byte()? & TAG_MASK)?;
        let step = cursor.int()?;
        self.time.0 = self.time.0.checked_add_signed((step >> 1) as i64 ^ -((step & 1) as i64))?;
        match tag {
            Tag::Producer => {
                self.producer = cursor.key()?;
                self.unit = None;
            }
            Tag::Unit => self.unit = Some(Unit(cursor.int()?)).filter(|unit| unit.0 != 0),
            Tag::RollCall => {
                let call = RollCall { time: self.time, is_final: cursor.flag()? };
                let lanes = cursor.counted()?.to_vec();
                let sum = u128::from_le_bytes(cursor.take(16)?.try_into().ok()?);
                marks.roll = Some((call, lanes, sum));
            }
            Tag::Extension => {
                let extension = cursor.int()?;
                let what = unknown(tag, Some(extension), cursor.counted()?);
                events.push(self.event(what, extension & EXTENSION_BY_PRODUCER != 0)?);
            }
            _ => {
                let fields = cursor.rest;
                let by_producer = is_by_producer(tag);
                cursor.has_unknown_value = by_producer && self.producer.kind().is_none();
                let mut what = body(tag, self.time, cursor)?;
                if cursor.has_unknown_value {
                    what = unknown(tag, None, &fields[..fields.len() - cursor.rest.len()]);
                }
                events.push(self.event(what, by_producer)?);
            }
        }
        Some(())
    }

    /// Returns `None` if the record needs a producer and the frame has named none.
    fn event(&self, what: What, by_producer: bool) -> Option<Event> {
        let Self { time, producer, unit, .. } = *self;
        if !by_producer {
            return Some(Event { time, producer: Key(0), unit: None, what });
        }
        (producer != Key(0)).then_some(Event { time, producer, unit, what })
    }
}

fn is_by_producer(tag: Tag) -> bool {
    !matches!(
        tag,
        Tag::Loss
            | Tag::BlindSpot
            | Tag::User
            | Tag::Arguments
            | Tag::Digest
            | Tag::Checkpoint
            | Tag::End
    )
}

fn unknown(tag: Tag, extension: Option<u64>, fields: &[u8]) -> What {
    What::Unknown(Box::new(UnknownRecord { tag: tag as u8, extension, fields: fields.to_vec() }))
}

/// Reads a path as the BPF programs write one.
pub fn decode_path(bytes: &[u8]) -> Option<Path> {
    Cursor::new(bytes).path()
}

fn later(time: BootNs, c: &mut Cursor<'_>) -> Option<BootNs> {
    time.0.checked_add(c.int()?).map(BootNs)
}

fn earlier(time: BootNs, c: &mut Cursor<'_>) -> Option<BootNs> {
    time.0.checked_sub(c.int()?).map(BootNs)
}

// Fields are read in the order in which they are written here.
fn body(tag: Tag, time: BootNs, c: &mut Cursor<'_>) -> Option<What> {
    Some(match tag {
        Tag::Producer | Tag::Unit | Tag::RollCall | Tag::Extension => return None,
        Tag::Anomaly => What::Anomaly(Box::new(anomaly(c)?)),
        Tag::Flood => What::Flood { is_paused: c.flag()? },
        Tag::Image => What::Image(Box::new(Image {
            owner: c.owner()?,
            exe: Key(c.word()?),
            stamp: c.word()?,
            inode: c.int()?,
            path: c.path()?,
            cwd: c.path()?,
            argv: arguments(c.counted()?),
            is_argv_cut: c.flag()?,
        })),
        Tag::Fork => What::Fork { child: c.key()?, entered: earlier(time, c)?, owner: c.owner()? },
        Tag::Context => What::Context(Box::new(context(c)?)),
        Tag::Older => What::Older { started: BootNs(c.int()?), parent: c.optional_key()? },
        Tag::HadOpen => What::HadOpen { key: c.key()?, descriptor: c.int32()? },
        Tag::Outsider => What::Outsider { key: c.key()?, owner: c.owner()?, exe: c.path()? },
        Tag::Exec => What::Exec {
            previous: c.optional_key()?,
            script: Some(c.text()?.to_vec()).filter(|name| !name.is_empty()),
        },
        Tag::Exit => What::Exit { status: c.int32()? },
        Tag::File => What::File { key: c.key()?, inode: c.int()?, path: c.path()? },
        Tag::Tcp => What::Tcp {
            key: c.key()?,
            ends: Box::new(Ends { local: c.endpoint()?, remote: c.endpoint()? }),
        },
        Tag::Unix => What::Unix { key: c.key()?, name: c.counted()?.to_vec() },
        Tag::Udp => What::Udp {
            key: c.key()?,
            is_sent: c.flag()?,
            is_connected: c.flag()?,
            ends: Box::new(Ends { local: c.endpoint()?, remote: c.endpoint()? }),
            network: c.int32()?,
        },
        Tag::Channel => What::Channel { key: c.key()?, number: c.int32()? },
        Tag::CopyUp => What::CopyUp { key: c.key()?, lower: c.key()?, inode: c.int()? },
        Tag::Birth => What::Birth { key: c.key()? },
        Tag::Signal | Tag::Ptrace => What::Reach {
            key: c.key()?,
            is_signal: tag == Tag::Signal,
            busy_until: Some(later(time, c)?).filter(|&until| until != time),
        },
        Tag::Act | Tag::SocketAct => What::Act(Box::new(deed(tag, c)?)),
        Tag::Read => What::Read { key: c.key()?, until: time, is_busy: false },
        Tag::ReadSpan | Tag::BusyRead => {
            What::Read { key: c.key()?, until: later(time, c)?, is_busy: tag == Tag::BusyRead }
        }
        Tag::Write => What::Write { key: c.key()?, busy_until: None },
        Tag::BusyWrite => What::Write { key: c.key()?, busy_until: Some(later(time, c)?) },
        Tag::Undo => What::Undo { key: c.key()? },
        Tag::Copy | Tag::CopyEnd | Tag::BusyCopy => What::Copy {
            to: c.any_key()?,
            from: c.any_key()?,
            until: if tag == Tag::Copy { None } else { Some(later(time, c)?) },
            is_busy: tag == Tag::BusyCopy,
        },
        Tag::Linger => What::Linger { key: c.key()?, opened: earlier(time, c)? },
        Tag::Mark => {
            What::Mark { mark: c.variant(Mark::from_number, Mark::Store)?, value: c.word()? }
        }
        Tag::Map => What::Map {
            key: c.key()?,
            returned: later(time, c)?,
            range: c.range()?,
            can_write: c.flag()?,
        },
        Tag::Unmap => What::Unmap { returned: later(time, c)?, range: c.range()? },
        Tag::Remap => What::Remap { returned: later(time, c)?, old: c.range()?, new: c.range()? },
        Tag::Change => What::Change {
            key: c.key()?,
            change: c.variant(Change::from_number, Change::Attribute)?,
            is_emptied: c.flag()?,
        },
        Tag::ByName => What::ByName(Box::new(by_name(time, c)?)),
        Tag::Connect => What::Connect { key: c.key()? },
        Tag::Accept => What::Accept { key: c.key()? },
        Tag::Loss => What::Loss {
            until: later(time, c)?,
            cause: Loss::from_number(c.byte()?).unwrap_or(Loss::Unknown),
            count: c.int()?,
        },
        Tag::BlindSpot => What::BlindSpot(c.counted()?.to_vec()),
        Tag::User => What::User { uid: c.int32()?, name: c.counted()?.to_vec() },
        Tag::Arguments => {
            What::Arguments { key: c.key()?, argv: arguments(c.counted()?), is_cut: c.flag()? }
        }
        Tag::Digest => What::Digest {
            key: c.key()?,
            stamp: c.word()?,
            sha256: Box::new(c.take(32)?.try_into().ok()?),
        },
        Tag::Checkpoint => What::Checkpoint { wall_ns: c.word()?, totals: Box::new(totals(c)?) },
        Tag::End => What::End { frames: c.int()?, live_threads: c.int()? },
    })
}

fn arguments(bytes: &[u8]) -> Vec<Vec<u8>> {
    let unterminated = |argument: &[u8]| argument.strip_suffix(&[0]).unwrap_or(argument).to_vec();
    bytes.split_inclusive(|&byte| byte == 0).map(unterminated).collect()
}

fn anomaly(c: &mut Cursor<'_>) -> Option<Anomaly> {
    let (flags, missed, count, call) =
        (c.byte()?, c.byte()?, c.int32()?, c.int()?.try_into().ok()?);
    let (calls, _) = c.take(16)?.as_chunks();
    let [discards, relapses, is_arm, is_shared] =
        [ANOMALY_DISCARDS, ANOMALY_RELAPSES, ANOMALY_ON_ARM, ANOMALY_SHARED]
            .map(|flag| flags & flag != 0);
    Some(Anomaly {
        call,
        before: std::array::from_fn(|at| u16::from_le_bytes(calls[at])),
        missed,
        count,
        is_arm,
        discards,
        relapses,
        is_shared,
    })
}

fn context(c: &mut Cursor<'_>) -> Option<Context> {
    let if_set = |id: u32| (id != u32::MAX).then_some(id);
    Some(Context {
        uid: c.int32()?,
        real_uid: c.int32()?,
        gid: c.int32()?,
        capabilities: c.int()?,
        login_uid: if_set(c.int32()?),
        session: if_set(c.int32()?),
        namespaces: [c.int32()?, c.int32()?, c.int32()?, c.int32()?, c.int32()?, c.int32()?],
        cgroup: c.path()?,
        legacy_cgroup: c.path()?,
        ..Context::default()
    })
}

fn deed(tag: Tag, c: &mut Cursor<'_>) -> Option<Deed> {
    let act = c.variant(Act::from_number, Act::Open)?;
    let errno = c.int32()?;
    let subject = if tag == Tag::Act {
        Subject::Named { name: c.name()?, text: c.text()?.to_vec() }
    } else {
        match c.variant(Kind::from_number, Kind::Socket)? {
            Kind::Unix | Kind::Datagrams => Subject::Unix { name: c.counted()?.to_vec() },
            kind => Subject::Address { kind, address: c.endpoint()? },
        }
    };
    Some(Deed { act, errno, subject })
}

fn by_name(time: BootNs, c: &mut Cursor<'_>) -> Option<ByName> {
    let returned = later(time, c)?;
    let change = c.variant(Change::from_number, Change::Attribute)?;
    let flags = c.byte()?;
    let name = c.name()?;
    let other = match change {
        Change::Rename | Change::Exchange | Change::Link => Some(c.name()?),
        Change::Symlink => Some(Name { text: c.text()?.to_vec(), ..Name::default() }),
        _ => None,
    };
    let witnesses = (0..c.byte()?)
        .map(|_| {
            let (key, fate) = (c.key()?, c.byte()?);
            let path = if fate == WITNESS_WITH_PATH { Some(c.path()?) } else { None };
            Some(Witness { key, is_linked: fate != 0, path })
        })
        .collect::<Option<_>>()?;
    Some(ByName {
        change,
        returned,
        name,
        other,
        follows_symlink: flags & BY_NAME_FOLLOWS != 0,
        is_submitted: flags & BY_NAME_SUBMITTED != 0,
        is_folder: flags & BY_NAME_FOLDER != 0,
        is_emptied: flags & BY_NAME_EMPTIED != 0,
        witnesses,
    })
}

fn totals(c: &mut Cursor<'_>) -> Option<Totals> {
    let mut totals = Totals { syscalls: c.int()?, agent_cpu_ns: c.int()?, ..Totals::default() };
    for _ in 0..c.int()? {
        let reason = String::from_utf8(c.counted()?.to_vec()).ok()?;
        totals.suppressed.insert(reason, c.int()?);
    }
    for window in &mut totals.windows {
        *window = Window {
            events: c.int()?,
            waiting: c.int()?,
            waited_us: c.int()?,
            longest_us: c.int()?,
        };
    }
    Some(totals)
}
