//! What the server has yet to acknowledge of one log.
//!
//! Its folder has `log.json`, and *segments* that are named by the position of their first byte. What the
//! disk refuses waits in memory behind them, so the bytes always follow one another.

use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use backtrail_event::seal::{PublicKey, Root};
use backtrail_protocol::messages::{LogKind, MAX_UPLOAD_BYTES};
use serde::{Deserialize, Serialize};

use crate::state::{self, random_hex};

const ABOUT: &str = "log.json";
/// Of an audit log, so much without the end of a line is sent all the same.
const MAX_LINE_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
struct About {
    name: String,
    kind: LogKind,
    /// It is kept to the end, for a server that has lost it.
    header: Vec<u8>,
    /// The server's offset of position 0.
    base: i64,
    /// The server has some of it.
    is_begun: bool,
    /// The root of a deferred seal. It is on disk only after the agent has stopped without enrolling.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    root: Option<Root>,
}

/// How a log's seal depends on the server's key.
#[derive(Default)]
pub enum Sealing {
    /// The log has no seal, is sealed to a key of the user's, or has ended.
    #[default]
    Independent,
    /// The server's key is not known yet.
    Deferred(Root),
    ToServer(PublicKey),
}

pub struct Log {
    folder: PathBuf,
    about: About,
    is_saved: bool,
    segments: VecDeque<Range<u64>>,
    /// The last segment, while it grows.
    file: Option<File>,
    /// The last bytes.
    memory: Vec<u8>,
    /// The positions that are not acknowledged.
    unsent: Range<u64>,
    needs_header: bool,
    sealing: Sealing,
    /// The server has lost or closed the part of this log that it had acknowledged.
    is_interrupted: bool,
    is_from_earlier_run: bool,
    pub is_ended: bool,
}

pub struct Piece {
    pub name: String,
    pub kind: LogKind,
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// The piece has the header, and the records that first followed that are gone.
    pub is_continuation: bool,
    pub is_from_earlier_run: bool,
    pub is_last: bool,
    /// What the log has after it.
    pub rest: u64,
}

impl Log {
    pub fn new(folder: PathBuf, kind: LogKind, header: Vec<u8>, sealing: Sealing) -> Self {
        let about = About {
            name: random_hex::<16>(),
            kind,
            base: header.len() as i64,
            header,
            is_begun: false,
            root: None,
        };
        Self { needs_header: !about.header.is_empty(), sealing, ..Self::of(folder, about) }
    }

    fn of(folder: PathBuf, about: About) -> Self {
        Self {
            folder,
            about,
            is_saved: false,
            segments: VecDeque::new(),
            file: None,
            memory: Vec::new(),
            unsent: 0..0,
            needs_header: false,
            sealing: Sealing::Independent,
            is_interrupted: false,
            is_from_earlier_run: false,
            is_ended: false,
        }
    }

    /// One that an earlier run left. `None` if it ended before it had written anything.
    pub fn load(folder: PathBuf) -> io::Result<Option<Self>> {
        let Some(mut about) = state::load::<About>(&folder.join(ABOUT))? else { return Ok(None) };
        let sealing = about.root.take().map_or(Sealing::Independent, Sealing::Deferred);
        let mut segments = Vec::new();
        for entry in fs::read_dir(&folder)? {
            let (entry, parse) =
                (entry?, |name: &str| i64::from_str_radix(name, 16).ok()?.try_into().ok());
            let (start, len): (Option<u64>, _) =
                (entry.file_name().to_str().and_then(parse), entry.metadata()?.len());
            segments.extend(start.map(|start| start..start + len));
        }
        segments.sort_by_key(|segment| segment.start);
        let unsent =
            segments.first().map_or(0, |it| it.start)..segments.last().map_or(0, |it| it.end);
        let segments = segments.into();
        Ok(Some(Self {
            segments,
            unsent,
            is_saved: true,
            is_from_earlier_run: true,
            is_ended: true,
            sealing,
            ..Self::of(folder, about)
        }))
    }

    pub fn unsent(&self) -> u64 {
        self.unsent.end - self.unsent.start
    }

    pub fn has_news(&self) -> bool {
        self.unsent() > 0 || self.needs_header || self.is_ended
    }

    pub fn was_begun(&self) -> bool {
        self.about.is_begun
    }

    /// Completes a deferred seal. No piece of the log may have been sent yet.
    pub fn deliver_root(&mut self, key: &PublicKey) {
        match std::mem::take(&mut self.sealing) {
            Sealing::Deferred(root) => {
                if let Some(header) = root.encrypt_into_header(&self.about.header, key) {
                    self.about.header = header;
                }
                self.sealing = Sealing::ToServer(key.clone());
                self.is_saved = false;
                self.start_again();
            }
            other => self.sealing = other,
        }
    }

    /// Leaves the root of a deferred seal for the next run to deliver. The log must have ended.
    pub fn save_root(&mut self) -> io::Result<()> {
        let Sealing::Deferred(root) = std::mem::take(&mut self.sealing) else { return Ok(()) };
        self.about.root = Some(root);
        let saved = state::save(&self.folder.join(ABOUT), &self.about);
        self.sealing = self.about.root.take().map_or(Sealing::Independent, Sealing::Deferred);
        saved
    }

    /// Whether this is a running recording that the server, which has this key, cannot follow from its start.
    pub fn needs_successor(&self, key: &PublicKey) -> bool {
        let has_other_key = matches!(&self.sealing, Sealing::ToServer(own) if own != key);
        !self.is_ended && (self.is_interrupted || has_other_key)
    }

    pub fn in_memory(&self) -> usize {
        self.memory.len()
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.memory.extend_from_slice(bytes);
        self.unsent.end += bytes.len() as u64;
    }

    fn path(&self, start: u64) -> PathBuf {
        self.folder.join(format!("{start:016x}"))
    }

    /// Moves what is in memory to the disk.
    pub fn store(&mut self, segment_bytes: u64) -> io::Result<()> {
        if !self.is_saved {
            state::make_folder(&self.folder)?;
            state::save(&self.folder.join(ABOUT), &self.about)?;
            self.is_saved = true;
        }
        while !self.memory.is_empty() {
            let start = self.unsent.end - self.memory.len() as u64;
            let goes_on =
                |last: &Range<u64>| last.end == start && last.end - last.start < segment_bytes;
            let (Some(file), Some(last)) =
                (&self.file, self.segments.back_mut().filter(|last| goes_on(last)))
            else {
                let mut options = OpenOptions::new();
                self.file = Some(
                    options
                        .write(true)
                        .create(true)
                        .truncate(true)
                        .mode(0o600)
                        .open(self.path(start))?,
                );
                self.segments.push_back(start..start);
                continue;
            };
            let len = self.memory.len().min((segment_bytes - (last.end - last.start)) as usize);
            let written = file.write_at(&self.memory[..len], last.end - last.start)?;
            last.end += written as u64;
            self.memory.drain(..written);
        }
        self.memory.shrink_to(MAX_LINE_BYTES);
        Ok(())
    }

    /// The segments, for flushing them to the disk.
    pub fn files(&self) -> impl DoubleEndedIterator<Item = PathBuf> {
        self.segments.iter().map(|segment| self.path(segment.start))
    }

    /// The server is to go on at `offset` with the first byte that is left. What lies between is a gap to it.
    fn rebase(&mut self, offset: u64) {
        let base = (offset as i64).wrapping_sub(self.unsent.start as i64);
        self.is_saved &= std::mem::replace(&mut self.about.base, base) == base;
        let _ = self.store(u64::MAX);
    }

    fn offset(&self) -> u64 {
        self.unsent.start.wrapping_add_signed(self.about.base)
    }

    pub fn next_piece(&mut self) -> Piece {
        let mut bytes = if self.needs_header { self.about.header.clone() } else { Vec::new() };
        let header_len = bytes.len();
        let is_continuation = self.needs_header && self.is_interrupted;
        // A power cut can leave a segment short, and a disk can fail.
        while self.read(&mut bytes).is_err() {
            let (offset, start) = (self.offset(), self.unsent.start);
            let next = self.segments.iter().map(|segment| segment.start).find(|&next| next > start);
            self.unsent.start = next.unwrap_or(self.unsent.end - self.memory.len() as u64);
            bytes.truncate(header_len);
            self.rebase(offset);
        }
        if self.about.kind == LogKind::Audit {
            let is_all = self.is_ended && bytes.len() as u64 == self.unsent();
            let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            bytes.truncate(if is_all || bytes.len() - whole > MAX_LINE_BYTES {
                bytes.len()
            } else {
                whole
            });
        }
        let rest = self.unsent() - (bytes.len() - header_len) as u64;
        let (name, kind, is_last) =
            (self.about.name.clone(), self.about.kind, self.is_ended && rest == 0);
        Piece {
            name,
            kind,
            offset: if self.needs_header { 0 } else { self.offset() },
            bytes,
            is_continuation,
            is_from_earlier_run: self.is_from_earlier_run,
            is_last,
            rest,
        }
    }

    /// Appends the first bytes that are not acknowledged, as far as they follow one another.
    fn read(&self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let (mut at, on_disk) = (self.unsent.start, self.unsent.end - self.memory.len() as u64);
        for segment in &self.segments {
            if segment.contains(&at) && bytes.len() < MAX_UPLOAD_BYTES {
                let (old, len) = (
                    bytes.len(),
                    ((segment.end - at) as usize).min(MAX_UPLOAD_BYTES - bytes.len()),
                );
                bytes.resize(old + len, 0);
                let read = File::open(self.path(segment.start))
                    .and_then(|file| file.read_exact_at(&mut bytes[old..], at - segment.start));
                match read {
                    Ok(()) => at += len as u64,
                    Err(_) => bytes.truncate(old),
                }
            }
        }
        if at == self.unsent.start && at < on_disk {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let memory =
            at.checked_sub(on_disk).map_or(&[][..], |skipped| &self.memory[skipped as usize..]);
        bytes.extend_from_slice(&memory[..memory.len().min(MAX_UPLOAD_BYTES - bytes.len())]);
        Ok(())
    }

    /// Takes what the server said to `piece`. Returns whether the log is done with.
    pub fn acknowledge(&mut self, piece: &Piece, received: Option<u64>) -> bool {
        let position = received.map(|received| i128::from(received) - i128::from(self.about.base));
        let in_memory = self.unsent.end - self.memory.len() as u64;
        let first = self.segments.front().map_or(in_memory, |segment| segment.start);
        let is_all = piece.is_last && received == Some(piece.offset + piece.bytes.len() as u64);
        match (received, position.filter(|&at| at <= self.unsent.end.into())) {
            (Some(0), _) if self.about.kind == LogKind::Btl => self.begin_anew(),
            _ if is_all => return true,
            // An agent closes its logs in order, so the server has all of this one, or a gap for it.
            (None, _) | (_, None) if self.is_ended => return true,
            (None, _) | (_, None) => self.begin_anew(),
            (Some(received), Some(at)) => {
                self.needs_header = false;
                if received > 0 && !std::mem::replace(&mut self.about.is_begun, true) {
                    let _ = state::save(&self.folder.join(ABOUT), &self.about);
                }
                match u64::try_from(at).ok().filter(|&at| at >= first) {
                    Some(at) => self.free(at),
                    // Joining a recording over a hole would look like tampering.
                    None if self.about.kind == LogKind::Btl => self.begin_anew(),
                    None => self.rebase(received),
                }
            }
        }
        false
    }

    /// What is left of it becomes another log to the server.
    pub fn begin_anew(&mut self) {
        (self.about.name, self.is_saved) = (random_hex::<16>(), false);
        self.start_again();
    }

    fn start_again(&mut self) {
        self.needs_header = !self.about.header.is_empty();
        self.is_interrupted = self.needs_header && self.unsent.start > 0;
        self.rebase(self.about.header.len() as u64);
    }

    /// The last segment stays while it grows, unless the disk has no room for that.
    fn free(&mut self, until: u64) {
        let on_disk = self.unsent.end - self.memory.len() as u64;
        let kept = usize::from(self.memory.is_empty());
        self.unsent.start = until;
        self.memory.drain(..until.saturating_sub(on_disk) as usize);
        while self.segments.len() > kept
            && let Some(done) = self.segments.pop_front_if(|it| it.end <= until)
        {
            let _ = fs::remove_file(self.path(done.start));
        }
        if self.segments.is_empty() {
            self.file = None;
        }
    }

    pub fn delete(self) {
        let _ = fs::remove_file(self.folder.join(ABOUT));
        let _ = fs::remove_dir_all(self.folder);
    }
}
