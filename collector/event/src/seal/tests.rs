//! Tests the seal against Chaskey's test vectors, against every truncation and changed bit of a
//! log, and against an intruder who has the live keys.
//!
//! The *seal* makes a log tamper-evident, with Chaskey as its message authentication code (MAC).
//! Each CPU's *stream* of frames has a *chain* of one-time keys, and all chains derive from one
//! secret, the *root*. The *live* keys are those still in memory, since used keys are erased.

use sha2::{Digest, Sha256};

use super::*;
use crate::frame::{Frame, HEAD_LEN};
use crate::wire::{STARTS_EVENT, Tag};
use crate::{BootNs, Header, LogReader, LogWriter, LossCause, Scanner, Totals};

const CPU_STREAMS: u16 = 3;

/// Each digest is the SHA-256 of 64 MAC tags. Their messages are 0 to 63 bytes long, and consist of
/// the bytes 0, 1, 2 and so on. The first digest is of the 8-byte test vectors by Mouha, Chaskey's
/// designer, and the second is of Luis Casillas's 16-byte ones.
#[test]
fn chaskey_gives_the_published_tags() {
    for (key, len, digest) in [
        (
            "00112233445566778899aabbccddeeff",
            8,
            "3799b76a604b6ecb1b46b489b95271ab3531c4d3c68395e7c8126357e880f956",
        ),
        (
            "33343d839f389f004fe6982339cf7a41",
            16,
            "550023a51d9fe281c73c819afb703858c04ded4185646663f3307a315e0fe2cc",
        ),
    ] {
        let key = u128::from_le_bytes(hex::decode(key).unwrap().try_into().unwrap());
        let mut tags = Vec::new();
        for message_len in 0..64 {
            let message: Vec<u8> = (0..message_len).collect();
            tags.extend(&mac(key, &message).to_le_bytes()[..len]);
        }
        assert_eq!(hex::encode(Sha256::digest(tags)), digest);
    }
}

/// Simulates a kernel that seals events, and the agent that writes them to a log.
struct Host {
    header: Header,
    streams: Vec<KernelStream>,
    writer: LogWriter<Vec<u8>>,
}

struct KernelStream {
    chain: Chain,
    next_sequence: u64,
}

impl KernelStream {
    fn new(chain: &Chain) -> Self {
        Self { chain: chain.clone(), next_sequence: 0 }
    }
}

/// Encodes one event as two records: one that names the acting process (the *producer*), and a read
/// of `file`. Each record is a type byte (`Tag`, not a MAC tag), a time delta and an 8-byte object
/// id. The id's first byte is its kind: 7 for a process, 1 for a file. A small integer is encoded
/// as `n << 3`, and a time delta is doubled first.
fn read_event(time: u8, file: u8) -> Vec<u8> {
    let producer = [Tag::Producer as u8 | STARTS_EVENT, time << 4, 7, 1, 0, 0, 0, 0, 0, 0];
    [producer, [Tag::Read as u8, 0, 1, file, 0, 0, 0, 0, 0, 0]].concat()
}

impl Host {
    fn new(key: &SecretKey) -> Self {
        let mut streams = Vec::new();
        let install = |_, chain: &Chain| streams.push(KernelStream::new(chain));
        let (seal, sealer) = Seal::begin(&key.public(), CPU_STREAMS, install).unwrap();
        Self::with_seal(seal, sealer, streams)
    }

    fn with_seal(seal: Seal, sealer: Sealer, streams: Vec<KernelStream>) -> Self {
        let header = Header { seal: Some(seal), session: "s".into(), ..Header::default() }
            .with_digest()
            .unwrap();
        let writer = LogWriter::sealed(Vec::new(), &header, Some(sealer)).unwrap();
        Self { header, streams, writer }
    }

    /// Returns a host that has written three rounds of frames, with checkpoints at the times 100,
    /// 200 and 300. Its stream 2 has been idle.
    fn with_history(key: &SecretKey) -> Self {
        let mut host = Self::new(key);
        for round in 1..=3 {
            host.write_reads(0, 2);
            host.write_reads(1, 30);
            host.write_reads(0, 1);
            host.writer.add_loss(BootNs(1), BootNs(2), LossCause::RingFull, 5);
            host.write_checkpoint(&[0, 1, 2], 100 * round, false);
        }
        host
    }

    /// Seals a frame as the kernel does, without writing it. Returns its sequence number and bytes.
    fn seal_frame(&mut self, stream: u16, events: &[Vec<u8>]) -> (u64, Vec<u8>) {
        let KernelStream { chain, next_sequence } = &mut self.streams[usize::from(stream)];
        for event in events {
            chain.sign(event);
        }
        let sequence = *next_sequence;
        *next_sequence += 1;
        (sequence, [events.concat(), chain.close_frame().to_le_bytes().into()].concat())
    }

    fn write_reads(&mut self, stream: u16, count: u8) {
        let events: Vec<_> = (0..count).map(|file| read_event(1, file)).collect();
        let (sequence, bytes) = self.seal_frame(stream, &events);
        self.writer.add_frame(stream, sequence, &bytes).unwrap();
    }

    /// Writes a checkpoint whose attestation only the streams in `responders` respond to.
    fn write_checkpoint(&mut self, responders: &[u16], time: u64, is_final: bool) {
        let request = AttestationRequest { time: BootNs(time), is_final };
        for &stream in responders {
            let response = self.streams[usize::from(stream)].chain.attest(request);
            self.writer.add_attestation_response(stream, request, response);
        }
        self.writer.add_attestation(request);
        self.writer.add_checkpoint(request.time, 0, &Totals::default()).unwrap();
    }

    /// Ends the log at the time 400, with end markers from the streams in `responders`.
    fn finish_log(mut self, responders: &[u16]) -> Vec<u8> {
        self.write_checkpoint(responders, 400, true);
        self.writer.finish(BootNs(400), 0).unwrap()
    }
}

/// Returns `None` if the header cannot be read.
fn verify(log: &[u8], key: &SecretKey) -> Option<Verdict> {
    let (verdict, _) = LogReader::new(log).ok()?.verify(key).unwrap();
    Some(verdict)
}

fn is_intact(log: &[u8], key: &SecretKey) -> bool {
    verify(log, key).is_some_and(|verdict| {
        verdict.breach.is_none() && verdict.has_end_marker && verdict.resumes_at.is_none()
    })
}

/// Splits a log into its header and its frames.
fn split_log(log: &[u8]) -> Vec<Vec<u8>> {
    let (header, len) = Header::read(&mut &*log).unwrap();
    let mut parts = vec![log[..len].to_vec()];
    let mut remaining = &log[len..];
    while let Ok(frame) = Frame::parse(remaining, header.checksum_seed()) {
        parts.push(remaining.split_off(..frame.encoded_len()).unwrap().to_vec());
    }
    parts
}

/// Joins a header and frames, and repairs every length and checksum as a forger would.
fn join_and_repair(mut parts: Vec<Vec<u8>>) -> Vec<u8> {
    let (header, checksum) = parts[0].split_last_chunk_mut().unwrap();
    *checksum = crc32c::crc32c(header).to_le_bytes();
    let seed = Header::read(&mut &*parts[0]).map_or(0, |(header, _)| header.checksum_seed());
    for frame in parts[1..].iter_mut().filter(|frame| frame.len() >= HEAD_LEN) {
        let len = (frame.len() - HEAD_LEN) as u32;
        // A frame has its checksum in the bytes 4 to 7, and its payload's length in 8 to 11.
        frame[8..12].copy_from_slice(&len.to_le_bytes());
        let checksum = crc32c::crc32c_append(seed, &frame[8..]);
        frame[4..8].copy_from_slice(&checksum.to_le_bytes());
    }
    parts.concat()
}

#[test]
fn only_its_own_key_opens_a_log_and_every_cut_leaves_it_without_an_end() {
    let key = SecretKey::generate();
    let log = Host::with_history(&key).finish_log(&[0, 1, 2]);
    assert!(is_intact(&join_and_repair(split_log(&log)), &key));
    assert_eq!(verify(&log, &key).unwrap().trusted_until, BootNs(400));
    assert!(
        verify(&log, &SecretKey::generate())
            .unwrap()
            .breach
            .unwrap()
            .reason
            .contains("another key")
    );
    let cuts = (split_log(&log)[0].len()..log.len()).map(|len| verify(&log[..len], &key).unwrap());
    let mut times: Vec<_> =
        cuts.map(|cut| (cut.breach, cut.has_end_marker, cut.trusted_until.0)).collect();
    times.dedup();
    assert_eq!(times, [0, 100, 200, 300, 400].map(|time| (None, false, time)));
}

#[test]
fn every_changed_bit_is_a_breach_with_or_without_its_checksum() {
    let key = SecretKey::generate();
    let log = Host::with_history(&key).finish_log(&[0, 1, 2]);
    let is_breach = |log: &[u8]| verify(log, &key).is_none_or(|verdict| verdict.breach.is_some());
    let mut rng = fastrand::Rng::with_seed(0);
    for (index, part) in split_log(&log).iter().enumerate() {
        for offset in 0..part.len() {
            let mut changed = split_log(&log);
            changed[index][offset] ^= 1 << rng.u8(..8);
            assert!(is_breach(&changed.concat()), "part {index}, byte {offset}");
            let repaired = join_and_repair(changed);
            assert!(repaired == log || is_breach(&repaired), "part {index}, byte {offset}");
        }
    }
}

#[test]
fn the_live_state_forges_nothing_that_came_before() {
    let key = SecretKey::generate();
    let breach = |log: Vec<u8>| verify(&log, &key).unwrap().breach.map(|breach| breach.reason);

    // A sealed frame is changed before the agent writes it, and gets a tag that is made, in one of
    // four ways, from the old tag and the stream's live state.
    for attempt in 0..4 {
        let mut host = Host::with_history(&key);
        let real = read_event(1, 1);
        let forged = read_event(1, 2);
        let (sequence, bytes) = host.seal_frame(0, std::slice::from_ref(&real));
        let mut live = host.streams[0].chain.clone();
        let tag = u128::from_le_bytes(*bytes.last_chunk().unwrap());
        let tag = match attempt {
            0 => tag,
            1 => tag ^ mac(live.key, &real) ^ mac(live.key, &forged),
            2 => live.sum,
            _ => {
                live.sign(&forged);
                live.close_frame()
            }
        };
        host.writer.add_frame(0, sequence, &[forged, tag.to_le_bytes().into()].concat()).unwrap();
        assert!(breach(host.finish_log(&[0, 1, 2])).unwrap().contains("changed"));
    }

    // A sealed frame is withheld. Its stream then responds with its live state, skips a checkpoint,
    // or gives no end marker.
    let with_withheld_frame = || {
        let mut host = Host::with_history(&key);
        host.seal_frame(2, &[read_event(1, 1)]);
        host
    };
    assert!(breach(with_withheld_frame().finish_log(&[0, 1, 2])).unwrap().contains("taken away"));
    let mut host = with_withheld_frame();
    host.write_checkpoint(&[0, 1], 350, false);
    assert!(breach(host.finish_log(&[0, 1])).unwrap().contains("taken away"));
    let verdict = verify(&with_withheld_frame().finish_log(&[0, 1]), &key).unwrap();
    assert_eq!((verdict.has_end_marker, verdict.trusted_until), (false, BootNs(300)));

    // The log is truncated, and its last two frames are appended again. They hold the final
    // checkpoint and the end record, which an intruder with all the live keys could make.
    let whole = split_log(&Host::with_history(&key).finish_log(&[0, 1, 2]));
    for kept in 1..whole.len() - 2 {
        assert!(
            breach(join_and_repair([&whole[..kept], &whole[whole.len() - 2..]].concat())).is_some()
        );
    }
}

/// A *resumption frame* stands in for frames that were removed from the start of a log. It holds
/// the verifier's state after those frames, so that the rest can still be verified.
#[test]
fn a_log_whose_start_has_expired_is_verified_from_its_resumption() {
    let key = SecretKey::generate();
    let host = Host::with_history(&key);
    let header = host.header.clone();
    let whole = split_log(&host.finish_log(&[0, 1, 2]));
    let resumption = |header: &Header, frames: &[Vec<u8>]| {
        let mut scanner = Scanner::new(header, 0);
        scanner.enable_verification(header, &key, false);
        scanner.feed(&frames.concat());
        while scanner.next_frame(&mut Vec::new()) {}
        scanner.resumption_frame(&key)
    };
    let log = |first: Vec<u8>| [&whole[..1], &[first], &whole[5..]].concat().concat();
    let verdict = verify(&log(resumption(&header, &whole[1..5])), &key).unwrap();
    assert_eq!(
        verdict,
        Verdict {
            breach: None,
            has_end_marker: true,
            trusted_until: BootNs(400),
            resumes_at: Some(BootNs(100))
        }
    );
    let foreign = resumption(&Host::new(&key).header, &[]);
    assert!(verify(&log(foreign), &key).unwrap().breach.is_some());
}

#[test]
fn unknown_records_in_either_kind_of_frame_are_skipped_and_still_sealed() {
    let key = SecretKey::generate();
    let mut host = Host::with_history(&key);
    // After the type byte come a time delta of 0, the extension's type 7, and the length 6.
    let extension = |first: u8| [&[first, 0, 7 << 3, 6 << 3][..], b"kernel"].concat();
    let events = [
        [read_event(1, 1), extension(Tag::Extension as u8)].concat(),
        extension(Tag::Extension as u8 | STARTS_EVENT),
        read_event(1, 2),
    ];
    let (sequence, bytes) = host.seal_frame(2, &events);
    host.writer.add_frame(2, sequence, &bytes).unwrap();
    host.writer.add_extension(BootNs(350), 1 << 40, b"agent").unwrap();
    let log = host.finish_log(&[0, 1, 2]);
    assert!(is_intact(&log, &key));
    let summary = LogReader::new(&log[..]).unwrap().finish().unwrap();
    assert!(summary.is_whole());
    // The history has three rounds of 33 reads, and this test adds two reads and two extensions.
    assert_eq!(summary.records, 3 * 33 + 4);

    for fields in [&b"kernel"[..], b"agent"] {
        let mut changed = log.clone();
        changed[memchr::memmem::rfind(&log, fields).unwrap()] ^= 1;
        let mut remaining = &changed[..];
        let cut = |part: &Vec<u8>| remaining.split_off(..part.len()).unwrap().to_vec();
        let repaired = join_and_repair(split_log(&log).iter().map(cut).collect());
        assert!(verify(&repaired, &key).unwrap().breach.is_some());
    }
}

/// A *deferred* seal begins before the verifier's public key is known. Its root is *delivered*
/// later, by encrypting it to that key and writing it into the log's header.
#[test]
fn a_deferred_seal_verifies_once_its_own_root_is_delivered() {
    let key = SecretKey::generate();
    let mut streams = Vec::new();
    let (seal, sealer, root) =
        Seal::begin_deferred(CPU_STREAMS, |_, chain| streams.push(KernelStream::new(chain)))
            .unwrap();
    let mut host = Host::with_seal(seal, sealer, streams);
    host.write_reads(0, 3);
    let fingerprint = host.header.fingerprint();
    let log = split_log(&host.finish_log(&[0, 1, 2]));
    assert!(!is_intact(&log.concat(), &key));

    let deliver = |root: Root| root.encrypt_into_header(&log[0], &key.public()).unwrap();
    let delivered = [deliver(root), log[1..].concat()].concat();
    assert!(is_intact(&delivered, &key));
    assert_eq!(Header::read(&mut &*delivered).unwrap().0.fingerprint(), fingerprint);

    // A forger's own root would let them seal another history under the same fingerprint.
    let forged = Header::read(&mut &*deliver(Root::generate().unwrap())).unwrap().0;
    assert!(!forged.seal.unwrap().opens_with(&key));
}

#[test]
fn a_mistyped_key_is_refused() {
    let text = SecretKey::generate().public().to_string();
    assert!(text.parse::<super::PublicKey>().is_ok());
    for offset in text.find(' ').unwrap() + 1..text.len() {
        let mut wrong = text.clone();
        wrong.replace_range(offset..=offset, if &text[offset..=offset] == "0" { "1" } else { "0" });
        assert_eq!(wrong.parse::<super::PublicKey>(), Err("the key is damaged; copy it again"));
    }
}

#[test]
fn a_seal_has_at_most_4096_cpu_streams() {
    let key = SecretKey::generate();
    let opens = |streams| {
        Seal::begin(&key.public(), streams, |_, _| {}).map(|(seal, _)| seal.decrypt_root(&key))
    };
    assert!(opens(4096).unwrap().is_some() && opens(4097).is_err());
}
