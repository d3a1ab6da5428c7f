//! Cuts records into frames at the agent's pace. A second thread compresses and writes them.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use backtrail_event::wire::Tag;
use backtrail_event::{BootNs, Header, Key, LogWriter, Totals};
use fastrand::Rng;

use super::encode::Frame;
use super::script::{MILLISECOND, Process};

const FULL_LANE: usize = 16 << 10;
const FLUSH_AFTER_NS: u64 = 16 * MILLISECOND;
const CHECKPOINT_EVERY_NS: u64 = 250 * MILLISECOND;
const FULL_BATCH: usize = 256 << 10;
const SYSCALLS_PER_RECORD: u64 = 9;

enum Item {
    Frame { lane: usize, bytes: Range<usize> },
    Digest { time: u64, key: u64, stamp: u64 },
    Checkpoint { time: u64, records: u64 },
    End { time: u64 },
}

#[derive(Default)]
struct Batch {
    items: Vec<Item>,
    bytes: Vec<u8>,
}

pub struct Lanes {
    frames: [Frame; 2],
    flush_at: Option<u64>,
    last_checkpoint: u64,
    records: u64,
    batch: Batch,
    sender: SyncSender<Batch>,
    writer: Option<JoinHandle<io::Result<()>>>,
}

impl Lanes {
    pub fn start(log: LogWriter<impl Write + Send + 'static>, header: &Header) -> Self {
        let (sender, receiver) = sync_channel(4);
        let offset_ns = header.wall_ns.wrapping_sub(header.boot_ns);
        Self {
            frames: Default::default(),
            flush_at: None,
            last_checkpoint: 0,
            records: 0,
            batch: Batch::default(),
            sender,
            writer: Some(thread::spawn(move || write(log, offset_ns, receiver))),
        }
    }

    pub fn record(&mut self, producer: Process, tag: Tag, time: u64) -> &mut Frame {
        // A process moves to the other CPU about twice a second.
        let lane = ((producer.0 >> 8).wrapping_add(time) >> 29 & 1) as usize;
        if self.frames[lane].bytes.len() >= FULL_LANE {
            self.flush(lane);
        }
        self.flush_at.get_or_insert(time + FLUSH_AFTER_NS);
        self.records += 1;
        self.frames[lane].start_record(producer, tag, time)
    }

    pub fn digest(&mut self, time: u64, key: u64, stamp: u64) {
        self.batch.items.push(Item::Digest { time, key, stamp });
    }

    /// Does what the agent would have done by `now`.
    pub fn advance(&mut self, now: u64) -> io::Result<()> {
        let Some(time) = self.flush_at.take_if(|time| *time <= now) else { return Ok(()) };
        (0..self.frames.len()).for_each(|lane| self.flush(lane));
        if time >= self.last_checkpoint + CHECKPOINT_EVERY_NS {
            self.last_checkpoint = time;
            self.batch.items.push(Item::Checkpoint { time, records: self.records });
        }
        if self.batch.bytes.len() >= FULL_BATCH { self.send() } else { Ok(()) }
    }

    /// Returns the number of records.
    pub fn finish(mut self, time: u64) -> io::Result<u64> {
        (0..self.frames.len()).for_each(|lane| self.flush(lane));
        let records = self.records;
        self.batch.items.extend([Item::Checkpoint { time, records }, Item::End { time }]);
        self.send()?;
        self.join().map(|()| records)
    }

    fn flush(&mut self, lane: usize) {
        let (frame, start) = (&mut self.frames[lane], self.batch.bytes.len());
        if !frame.bytes.is_empty() {
            self.batch.bytes.extend(&frame.bytes);
            self.batch.items.push(Item::Frame { lane, bytes: start..self.batch.bytes.len() });
            frame.clear();
        }
    }

    /// The writer hangs up early only if it has failed.
    fn send(&mut self) -> io::Result<()> {
        self.sender.send(std::mem::take(&mut self.batch)).or_else(|_| self.join())
    }

    fn join(&mut self) -> io::Result<()> {
        self.writer.take().map_or(Ok(()), |writer| writer.join().expect("the writer panicked"))
    }
}

fn write(
    mut log: LogWriter<impl Write>,
    offset_ns: u64,
    batches: Receiver<Batch>,
) -> io::Result<()> {
    let (mut sequences, mut totals) = ([0; 2], Totals::default());
    for batch in batches {
        for item in batch.items {
            match item {
                Item::Frame { lane, bytes } => {
                    log.add_frame(lane as u16, sequences[lane], &batch.bytes[bytes])?;
                    sequences[lane] += 1;
                }
                Item::Digest { time, key, stamp } => {
                    let mut sha256 = [0; 32];
                    Rng::with_seed(stamp).fill(&mut sha256);
                    log.add_digest(BootNs(time), Key(key), stamp, &sha256)?;
                }
                Item::Checkpoint { time, records } => {
                    totals.syscalls = records * SYSCALLS_PER_RECORD;
                    totals.suppressed.insert("repeat".to_owned(), records);
                    log.add_checkpoint(BootNs(time), time.wrapping_add(offset_ns), &totals)?;
                }
                Item::End { time } => return log.finish(BootNs(time), 0).map(drop),
            }
        }
    }
    Ok(())
}
