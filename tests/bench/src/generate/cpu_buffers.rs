//! Gathers records in two per-CPU buffers, and cuts them into frames and checkpoints at the
//! collector's pace. A second thread compresses the frames and writes the log.
//!
//! A *frame* is a block of records in the log, and a *checkpoint* states that everything before its
//! time has been written. A record's *producer* is the process that it is about.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use backtrail_event::wire::Tag;
use backtrail_event::{BootNs, Header, Key, LogWriter, Totals};
use fastrand::Rng;

use super::encode::Frame;
use super::script::Process;
use super::time::MILLISECOND;

const CPUS: usize = 2;
const FULL_BUFFER_BYTES: usize = 16 << 10;
/// The time from the first buffered record until all buffers are flushed.
const FLUSH_AFTER_NS: u64 = 16 * MILLISECOND;
const CHECKPOINT_EVERY_NS: u64 = 250 * MILLISECOND;
const FULL_BATCH_BYTES: usize = 256 << 10;
/// The ratio from which a checkpoint's count of system calls is made up.
const SYSCALLS_PER_RECORD: u64 = 9;

/// One thing for the writer thread to add to the log. A frame's `bytes` index those of its batch.
enum LogItem {
    Frame { cpu: usize, bytes: Range<usize> },
    Digest { time: u64, key: u64, stamp: u64 },
    Checkpoint { time: u64, records: u64 },
    End { time: u64 },
}

/// The items that go to the writer thread in one message.
#[derive(Default)]
struct Batch {
    items: Vec<LogItem>,
    bytes: Vec<u8>,
}

pub struct CpuBuffers {
    frames: [Frame; CPUS],
    /// When the next flush is due, or `None` while the buffers are empty.
    flush_at: Option<u64>,
    last_checkpoint: u64,
    records: u64,
    batch: Batch,
    sender: SyncSender<Batch>,
    writer: Option<JoinHandle<io::Result<()>>>,
}

impl CpuBuffers {
    pub fn start(log: LogWriter<impl Write + Send + 'static>, header: &Header) -> Self {
        let (sender, receiver) = sync_channel(4);
        let wall_offset_ns = header.wall_ns.wrapping_sub(header.boot_ns);
        Self {
            frames: Default::default(),
            flush_at: None,
            last_checkpoint: 0,
            records: 0,
            batch: Batch::default(),
            sender,
            writer: Some(thread::spawn(move || write_log(log, wall_offset_ns, receiver))),
        }
    }

    /// Starts a record in the buffer of the producer's CPU. The caller appends the fields.
    pub fn record(&mut self, producer: Process, tag: Tag, time: u64) -> &mut Frame {
        // A process moves to the other CPU about twice a second: every 2^29 ns, at an offset that
        // its key gives.
        let cpu = ((producer.0 >> 8).wrapping_add(time) >> 29 & 1) as usize;
        if self.frames[cpu].bytes.len() >= FULL_BUFFER_BYTES {
            self.flush(cpu);
        }
        self.flush_at.get_or_insert(time + FLUSH_AFTER_NS);
        self.records += 1;
        self.frames[cpu].start_record(producer, tag, time)
    }

    /// Adds a made-up SHA-256 digest for the executable with this key and content stamp.
    pub fn digest(&mut self, time: u64, key: u64, stamp: u64) {
        self.batch.items.push(LogItem::Digest { time, key, stamp });
    }

    /// Does the flush and the checkpoint that the collector would have done by `now`.
    pub fn advance(&mut self, now: u64) -> io::Result<()> {
        let Some(time) = self.flush_at.take_if(|time| *time <= now) else { return Ok(()) };
        self.flush_all();
        if time >= self.last_checkpoint + CHECKPOINT_EVERY_NS {
            self.last_checkpoint = time;
            self.batch.items.push(LogItem::Checkpoint { time, records: self.records });
        }
        if self.batch.bytes.len() >= FULL_BATCH_BYTES { self.send_batch() } else { Ok(()) }
    }

    /// Ends the log at `time`, and returns the number of records.
    pub fn finish(mut self, time: u64) -> io::Result<u64> {
        self.flush_all();
        let records = self.records;
        self.batch.items.extend([LogItem::Checkpoint { time, records }, LogItem::End { time }]);
        self.send_batch()?;
        self.join_writer().map(|()| records)
    }

    fn flush_all(&mut self) {
        for cpu in 0..CPUS {
            self.flush(cpu);
        }
    }

    fn flush(&mut self, cpu: usize) {
        let frame = &mut self.frames[cpu];
        let start = self.batch.bytes.len();
        if !frame.bytes.is_empty() {
            self.batch.bytes.extend(&frame.bytes);
            self.batch.items.push(LogItem::Frame { cpu, bytes: start..self.batch.bytes.len() });
            frame.clear();
        }
    }

    /// Hands the batch to the writer thread. That thread hangs up early only if it has failed, and
    /// its error is then returned.
    fn send_batch(&mut self) -> io::Result<()> {
        self.sender.send(std::mem::take(&mut self.batch)).or_else(|_| self.join_writer())
    }

    fn join_writer(&mut self) -> io::Result<()> {
        self.writer.take().map_or(Ok(()), |writer| writer.join().expect("the writer panicked"))
    }
}

fn write_log(
    mut log: LogWriter<impl Write>,
    wall_offset_ns: u64,
    batches: Receiver<Batch>,
) -> io::Result<()> {
    let mut sequences = [0; CPUS];
    let mut totals = Totals::default();
    for batch in batches {
        for item in batch.items {
            match item {
                LogItem::Frame { cpu, bytes } => {
                    log.add_frame(cpu as u16, sequences[cpu], &batch.bytes[bytes])?;
                    sequences[cpu] += 1;
                }
                LogItem::Digest { time, key, stamp } => {
                    let mut sha256 = [0; 32];
                    Rng::with_seed(stamp).fill(&mut sha256);
                    log.add_digest(BootNs(time), Key(key), stamp, &sha256)?;
                }
                LogItem::Checkpoint { time, records } => {
                    totals.syscalls = records * SYSCALLS_PER_RECORD;
                    totals.suppressed.insert("repeat".to_owned(), records);
                    log.add_checkpoint(BootNs(time), time.wrapping_add(wall_offset_ns), &totals)?;
                }
                LogItem::End { time } => {
                    log.finish(BootNs(time), 0)?;
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}
