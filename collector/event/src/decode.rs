//! From a frame's records to events.

use crate::cursor::Cursor;
use crate::seal::AttestationRequest;
use crate::wire::{
    ANOMALY_DISCARDS, ANOMALY_ON_ARM, ANOMALY_RELAPSES, ANOMALY_SHARED, BY_NAME_DIRECTORY,
    BY_NAME_EMPTIED, BY_NAME_FOLLOWS, BY_NAME_SUBMITTED, CHANGED_FILE_WITH_PATH,
    EXTENSION_BY_PRODUCER, STARTS_EVENT, TAG_MASK, Tag,
};
use crate::{
    Action, ActionKind, ActionTarget, Anomaly, BootNs, ByName, Change, ChangedFile, Context,
    Endpoints, Event, EventKind, Image, Key, KeyKind, LossCause, Mark, Path, PathArg, TamperWindow,
    Totals, Unit, UnknownRecord,
};

/// Appends the events in one frame. Returns false if a record is malformed; those before it are kept.
pub fn decode(records: &[u8], events: &mut Vec<Event>) -> bool {
    decode_with_marks(records, events, &mut SealMarks::default())
}

/// What a frame has for its seal.
#[derive(Default)]
pub(crate) struct SealMarks {
    /// Of each event.
    pub event_starts: Vec<usize>,
    /// With a bit for each lane that has answered, and the sum of their answers.
    pub attestation: Option<(AttestationRequest, Vec<u8>, u128)>,
}

pub(crate) fn decode_with_marks(
    records: &[u8],
    events: &mut Vec<Event>,
    marks: &mut SealMarks,
) -> bool {
    marks.event_starts.clear();
    marks.attestation = None;
    let mut decoder =
        Decoder { cursor: Cursor::new(records), time: BootNs(0), producer: Key(0), unit: None };
    while let Some(&first) = decoder.cursor.remaining.first() {
        let start = records.len() - decoder.cursor.remaining.len();
        if first & STARTS_EVENT != 0 || start == 0 {
            marks.event_starts.push(start);
        }
        if decoder.read_record(events, marks).is_none() {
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
    fn read_record(&mut self, events: &mut Vec<Event>, marks: &mut SealMarks) -> Option<()> {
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
            Tag::Attestation => {
                let call = AttestationRequest { time: self.time, is_final: cursor.flag()? };
                let lanes = cursor.length_prefixed()?.to_vec();
                let sum = u128::from_le_bytes(cursor.take(16)?.try_into().ok()?);
                marks.attestation = Some((call, lanes, sum));
            }
            Tag::Extension => {
                let extension = cursor.int()?;
                let what = unknown_record(tag, Some(extension), cursor.length_prefixed()?);
                events.push(self.event(what, extension & EXTENSION_BY_PRODUCER != 0)?);
            }
            _ => {
                let fields = cursor.remaining;
                let by_producer = is_by_producer(tag);
                cursor.has_unknown_value = by_producer && self.producer.kind().is_none();
                let mut what = read_fields(tag, self.time, cursor)?;
                if cursor.has_unknown_value {
                    what =
                        unknown_record(tag, None, &fields[..fields.len() - cursor.remaining.len()]);
                }
                events.push(self.event(what, by_producer)?);
            }
        }
        Some(())
    }

    /// Returns `None` if the record needs a producer and the frame has named none.
    fn event(&self, what: EventKind, by_producer: bool) -> Option<Event> {
        let Self { time, producer, unit, .. } = *self;
        if !by_producer {
            return Some(Event { time, producer: Key(0), unit: None, kind: what });
        }
        (producer != Key(0)).then_some(Event { time, producer, unit, kind: what })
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

fn unknown_record(tag: Tag, extension: Option<u64>, fields: &[u8]) -> EventKind {
    EventKind::Unknown(Box::new(UnknownRecord {
        tag: tag as u8,
        extension,
        fields: fields.to_vec(),
    }))
}

/// Reads a path as the BPF programs write one.
pub fn decode_path(bytes: &[u8]) -> Option<Path> {
    Cursor::new(bytes).path()
}

fn read_later_time(time: BootNs, c: &mut Cursor<'_>) -> Option<BootNs> {
    time.0.checked_add(c.int()?).map(BootNs)
}

fn read_earlier_time(time: BootNs, c: &mut Cursor<'_>) -> Option<BootNs> {
    time.0.checked_sub(c.int()?).map(BootNs)
}

// Fields are read in the order in which they are written here.
fn read_fields(tag: Tag, time: BootNs, c: &mut Cursor<'_>) -> Option<EventKind> {
    Some(match tag {
        Tag::Producer | Tag::Unit | Tag::Attestation | Tag::Extension => return None,
        Tag::Anomaly => EventKind::Anomaly(Box::new(read_anomaly(c)?)),
        Tag::Flood => EventKind::Flood { is_paused: c.flag()? },
        Tag::Image => EventKind::Image(Box::new(Image {
            ids: c.process_ids()?,
            exe: Key(c.fixed64()?),
            stamp: c.fixed64()?,
            inode: c.int()?,
            path: c.path()?,
            cwd: c.path()?,
            argv: split_arguments(c.length_prefixed()?),
            is_argv_cut: c.flag()?,
        })),
        Tag::Fork => EventKind::Fork {
            child: c.key()?,
            entered: read_earlier_time(time, c)?,
            ids: c.process_ids()?,
        },
        Tag::Context => EventKind::Context(Box::new(read_context(c)?)),
        Tag::Preexisting => {
            EventKind::Preexisting { started: BootNs(c.int()?), parent: c.optional_key()? }
        }
        Tag::HadOpen => EventKind::HadOpen { key: c.key()?, descriptor: c.int32()? },
        Tag::Outsider => {
            EventKind::TargetProcess { key: c.key()?, ids: c.process_ids()?, exe: c.path()? }
        }
        Tag::Exec => EventKind::Exec {
            previous: c.optional_key()?,
            script: Some(c.text()?.to_vec()).filter(|name| !name.is_empty()),
        },
        Tag::Exit => EventKind::Exit { status: c.int32()? },
        Tag::File => EventKind::File { key: c.key()?, inode: c.int()?, path: c.path()? },
        Tag::Tcp => EventKind::Tcp {
            key: c.key()?,
            endpoints: Box::new(Endpoints { local: c.endpoint()?, remote: c.endpoint()? }),
        },
        Tag::Unix => EventKind::Unix { key: c.key()?, name: c.length_prefixed()?.to_vec() },
        Tag::Udp => EventKind::Udp {
            key: c.key()?,
            is_sent: c.flag()?,
            is_connected: c.flag()?,
            endpoints: Box::new(Endpoints { local: c.endpoint()?, remote: c.endpoint()? }),
            network_namespace: c.int32()?,
        },
        Tag::Channel => EventKind::Channel { key: c.key()?, number: c.int32()? },
        Tag::CopyUp => EventKind::CopyUp { key: c.key()?, lower: c.key()?, inode: c.int()? },
        Tag::Birth => EventKind::NewObject { key: c.key()? },
        Tag::Signal | Tag::Ptrace => EventKind::SignalOrPtrace {
            key: c.key()?,
            is_signal: tag == Tag::Signal,
            busy_until: Some(read_later_time(time, c)?).filter(|&until| until != time),
        },
        Tag::Act | Tag::SocketAct => EventKind::Action(Box::new(read_action(tag, c)?)),
        Tag::Read => EventKind::Read { key: c.key()?, until: time, is_busy: false },
        Tag::ReadSpan | Tag::BusyRead => EventKind::Read {
            key: c.key()?,
            until: read_later_time(time, c)?,
            is_busy: tag == Tag::BusyRead,
        },
        Tag::Write => EventKind::Write { key: c.key()?, busy_until: None },
        Tag::BusyWrite => {
            EventKind::Write { key: c.key()?, busy_until: Some(read_later_time(time, c)?) }
        }
        Tag::Undo => EventKind::Undo { key: c.key()? },
        Tag::Copy | Tag::CopyEnd | Tag::BusyCopy => EventKind::Copy {
            to: c.any_key()?,
            from: c.any_key()?,
            until: if tag == Tag::Copy { None } else { Some(read_later_time(time, c)?) },
            is_busy: tag == Tag::BusyCopy,
        },
        Tag::Linger => EventKind::Linger { key: c.key()?, opened: read_earlier_time(time, c)? },
        Tag::Mark => EventKind::Mark {
            mark: c.variant(Mark::from_number, Mark::Store)?,
            value: c.fixed64()?,
        },
        Tag::Map => EventKind::Map {
            key: c.key()?,
            returned: read_later_time(time, c)?,
            range: c.range()?,
            can_write: c.flag()?,
        },
        Tag::Unmap => EventKind::Unmap { returned: read_later_time(time, c)?, range: c.range()? },
        Tag::Remap => EventKind::Remap {
            returned: read_later_time(time, c)?,
            old: c.range()?,
            new: c.range()?,
        },
        Tag::Change => EventKind::Change {
            key: c.key()?,
            change: c.variant(Change::from_number, Change::Attribute)?,
            is_emptied: c.flag()?,
        },
        Tag::ByName => EventKind::ByName(Box::new(read_by_name(time, c)?)),
        Tag::Connect => EventKind::Connect { key: c.key()? },
        Tag::Accept => EventKind::Accept { key: c.key()? },
        Tag::Loss => EventKind::Loss {
            until: read_later_time(time, c)?,
            cause: LossCause::from_number(c.byte()?).unwrap_or(LossCause::Unknown),
            count: c.int()?,
        },
        Tag::BlindSpot => EventKind::BlindSpot(c.length_prefixed()?.to_vec()),
        Tag::User => EventKind::User { uid: c.int32()?, name: c.length_prefixed()?.to_vec() },
        Tag::Arguments => EventKind::Arguments {
            key: c.key()?,
            argv: split_arguments(c.length_prefixed()?),
            is_cut: c.flag()?,
        },
        Tag::Digest => EventKind::Digest {
            key: c.key()?,
            stamp: c.fixed64()?,
            sha256: Box::new(c.take(32)?.try_into().ok()?),
        },
        Tag::Checkpoint => {
            EventKind::Checkpoint { wall_ns: c.fixed64()?, totals: Box::new(read_totals(c)?) }
        }
        Tag::End => EventKind::End { frames: c.int()?, live_threads: c.int()? },
    })
}

fn split_arguments(bytes: &[u8]) -> Vec<Vec<u8>> {
    let unterminated = |argument: &[u8]| argument.strip_suffix(&[0]).unwrap_or(argument).to_vec();
    bytes.split_inclusive(|&byte| byte == 0).map(unterminated).collect()
}

fn read_anomaly(c: &mut Cursor<'_>) -> Option<Anomaly> {
    let (flags, missed, count, call) =
        (c.byte()?, c.byte()?, c.int32()?, c.int()?.try_into().ok()?);
    let (calls, _) = c.take(16)?.as_chunks();
    let [discards, relapses, is_arm, is_shared] =
        [ANOMALY_DISCARDS, ANOMALY_RELAPSES, ANOMALY_ON_ARM, ANOMALY_SHARED]
            .map(|flag| flags & flag != 0);
    Some(Anomaly {
        call,
        preceding_calls: std::array::from_fn(|at| u16::from_le_bytes(calls[at])),
        unknown_distances: missed,
        count,
        is_arm,
        discards_training: discards,
        causes_relapse: relapses,
        is_shared,
    })
}

fn read_context(c: &mut Cursor<'_>) -> Option<Context> {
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

fn read_action(tag: Tag, c: &mut Cursor<'_>) -> Option<Action> {
    let act = c.variant(ActionKind::from_number, ActionKind::Open)?;
    let errno = c.int32()?;
    let subject = if tag == Tag::Act {
        ActionTarget::Named { name: c.path_arg()?, text: c.text()?.to_vec() }
    } else {
        match c.variant(KeyKind::from_number, KeyKind::Socket)? {
            KeyKind::Unix | KeyKind::Datagrams => {
                ActionTarget::Unix { name: c.length_prefixed()?.to_vec() }
            }
            kind => ActionTarget::Address { kind, address: c.endpoint()? },
        }
    };
    Some(Action { kind: act, errno, target: subject })
}

fn read_by_name(time: BootNs, c: &mut Cursor<'_>) -> Option<ByName> {
    let returned = read_later_time(time, c)?;
    let change = c.variant(Change::from_number, Change::Attribute)?;
    let flags = c.byte()?;
    let name = c.path_arg()?;
    let other = match change {
        Change::Rename | Change::Exchange | Change::Link => Some(c.path_arg()?),
        Change::Symlink => Some(PathArg { text: c.text()?.to_vec(), ..PathArg::default() }),
        _ => None,
    };
    let witnesses = (0..c.byte()?)
        .map(|_| {
            let (key, fate) = (c.key()?, c.byte()?);
            let path = if fate == CHANGED_FILE_WITH_PATH { Some(c.path()?) } else { None };
            Some(ChangedFile { key, is_linked: fate != 0, path })
        })
        .collect::<Option<_>>()?;
    Some(ByName {
        change,
        returned,
        name,
        other,
        follows_symlink: flags & BY_NAME_FOLLOWS != 0,
        is_submitted: flags & BY_NAME_SUBMITTED != 0,
        is_dir: flags & BY_NAME_DIRECTORY != 0,
        is_emptied: flags & BY_NAME_EMPTIED != 0,
        changed_files: witnesses,
    })
}

fn read_totals(c: &mut Cursor<'_>) -> Option<Totals> {
    let mut totals = Totals { syscalls: c.int()?, agent_cpu_ns: c.int()?, ..Totals::default() };
    for _ in 0..c.int()? {
        let reason = String::from_utf8(c.length_prefixed()?.to_vec()).ok()?;
        totals.suppressed.insert(reason, c.int()?);
    }
    for window in &mut totals.tamper_windows {
        *window = TamperWindow {
            events: c.int()?,
            waiting: c.int()?,
            waited_us: c.int()?,
            longest_us: c.int()?,
        };
    }
    Some(totals)
}
