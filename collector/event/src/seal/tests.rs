use sha2::{Digest, Sha256};

use super::*;
use crate::frame::{Frame, HEAD_LEN};
use crate::wire::{STARTS_EVENT, Tag};
use crate::{BootNs, Header, LogReader, LogWriter, LossCause, Scanner, Totals};

const LANES: u16 = 3;

/// Of the tags of the messages 00 01 .. with 0 to 63 bytes: Mouha's own, and Luis Casillas's full ones.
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
        let tags = (0..64)
            .flat_map(|end| mac(key, &Vec::from_iter(0..end)).to_le_bytes().into_iter().take(len));
        assert_eq!(hex::encode(Sha256::digest(Vec::from_iter(tags))), digest);
    }
}

/// A kernel and its agent.
struct Host {
    header: Header,
    lanes: Vec<(Chain, u64)>,
    writer: LogWriter<Vec<u8>>,
}

fn read_event(time: u8, file: u8) -> Vec<u8> {
    let producer = [Tag::Producer as u8 | STARTS_EVENT, time << 4, 7, 1, 0, 0, 0, 0, 0, 0];
    [producer, [Tag::Read as u8, 0, 1, file, 0, 0, 0, 0, 0, 0]].concat()
}

impl Host {
    fn new(key: &SecretKey) -> Self {
        let mut lanes = Vec::new();
        let (seal, sealer) =
            Seal::begin(&key.public(), LANES, |_, chain| lanes.push((chain.clone(), 0))).unwrap();
        Self::with_seal(seal, sealer, lanes)
    }

    fn with_seal(seal: Seal, sealer: Sealer, lanes: Vec<(Chain, u64)>) -> Self {
        let header = Header { seal: Some(seal), session: "s".into(), ..Header::default() }
            .with_digest()
            .unwrap();
        Self {
            writer: LogWriter::sealed(Vec::new(), &header, Some(sealer)).unwrap(),
            header,
            lanes,
        }
    }

    /// A frame that the kernel has sealed, and that the agent has yet to take.
    fn seal(&mut self, lane: u16, events: &[Vec<u8>]) -> (u64, Vec<u8>) {
        let (chain, sequence) = &mut self.lanes[usize::from(lane)];
        events.iter().for_each(|event| chain.sign(event));
        *sequence += 1;
        (*sequence - 1, [events.concat(), chain.close_frame().to_le_bytes().into()].concat())
    }

    fn frame(&mut self, lane: u16, events: u8) {
        let (sequence, bytes) =
            self.seal(lane, &Vec::from_iter((0..events).map(|file| read_event(1, file))));
        self.writer.add_frame(lane, sequence, &bytes).unwrap();
    }

    fn checkpoint_of(&mut self, lanes: &[u16], time: u64, is_final: bool) {
        let call = AttestationRequest { time: BootNs(time), is_final };
        lanes.iter().for_each(|&lane| {
            self.writer.add_attestation_response(
                lane,
                call,
                self.lanes[usize::from(lane)].0.attest(call),
            )
        });
        self.writer.add_attestation(call);
        self.writer.add_checkpoint(call.time, 0, &Totals::default()).unwrap();
    }

    fn busy(key: &SecretKey) -> Self {
        let mut host = Self::new(key);
        for round in 1..=3 {
            [(0, 2), (1, 30), (0, 1)]
                .into_iter()
                .for_each(|(lane, events)| host.frame(lane, events));
            host.writer.add_loss(BootNs(1), BootNs(2), LossCause::RingFull, 5);
            host.checkpoint_of(&[0, 1, 2], 100 * round, false);
        }
        host
    }

    fn end(mut self, lanes: &[u16]) -> Vec<u8> {
        self.checkpoint_of(lanes, 400, true);
        self.writer.finish(BootNs(400), 0).unwrap()
    }
}

fn verify(log: &[u8], key: &SecretKey) -> Option<Verdict> {
    Some(LogReader::new(log).ok()?.verify(key).unwrap().0)
}

fn is_intact(log: &[u8], key: &SecretKey) -> bool {
    verify(log, key).is_some_and(|verdict| {
        verdict.breach.is_none() && verdict.has_end_marker && verdict.resumes_at.is_none()
    })
}

/// The header, and then each frame.
fn parts(log: &[u8]) -> Vec<Vec<u8>> {
    let (header, len) = Header::read(&mut &*log).unwrap();
    let (mut parts, mut rest) = (vec![log[..len].to_vec()], &log[len..]);
    while let Ok(frame) = Frame::parse(rest, header.checksum_seed()) {
        parts.push(rest.split_off(..frame.len()).unwrap().to_vec());
    }
    parts
}

/// With every length and checksum made right again.
fn joined(mut parts: Vec<Vec<u8>>) -> Vec<u8> {
    let (header, checksum) = parts[0].split_last_chunk_mut().unwrap();
    *checksum = crc32c::crc32c(header).to_le_bytes();
    let seed = Header::read(&mut &*parts[0]).map_or(0, |(header, _)| header.checksum_seed());
    for frame in parts[1..].iter_mut().filter(|frame| frame.len() >= HEAD_LEN) {
        let len = (frame.len() - HEAD_LEN) as u32;
        frame[8..12].copy_from_slice(&len.to_le_bytes());
        let checksum = crc32c::crc32c_append(seed, &frame[8..]);
        frame[4..8].copy_from_slice(&checksum.to_le_bytes());
    }
    parts.concat()
}

#[test]
fn only_its_own_key_opens_a_log_and_every_cut_leaves_it_without_an_end() {
    let key = SecretKey::generate();
    let log = Host::busy(&key).end(&[0, 1, 2]);
    assert!(is_intact(&joined(parts(&log)), &key));
    assert_eq!(verify(&log, &key).unwrap().trusted_until, BootNs(400));
    assert!(
        verify(&log, &SecretKey::generate())
            .unwrap()
            .breach
            .unwrap()
            .reason
            .contains("another key")
    );
    let cuts = (parts(&log)[0].len()..log.len()).map(|len| verify(&log[..len], &key).unwrap());
    let mut times =
        Vec::from_iter(cuts.map(|cut| (cut.breach, cut.has_end_marker, cut.trusted_until.0)));
    times.dedup();
    assert_eq!(times, [0, 100, 200, 300, 400].map(|time| (None, false, time)));
}

#[test]
fn every_changed_bit_is_a_breach_with_or_without_its_checksum() {
    let key = SecretKey::generate();
    let log = Host::busy(&key).end(&[0, 1, 2]);
    let is_breach = |log: &[u8]| verify(log, &key).is_none_or(|verdict| verdict.breach.is_some());
    let mut random = fastrand::Rng::with_seed(0);
    for (index, part) in parts(&log).iter().enumerate() {
        for at in 0..part.len() {
            let mut changed = parts(&log);
            changed[index][at] ^= 1 << random.u8(..8);
            assert!(is_breach(&changed.concat()), "part {index}, byte {at}");
            let mended = joined(changed);
            assert!(mended == log || is_breach(&mended), "part {index}, byte {at}");
        }
    }
}

#[test]
fn the_live_state_forges_nothing_that_came_before() {
    let key = SecretKey::generate();
    let breach = |log: Vec<u8>| verify(&log, &key).unwrap().breach.map(|breach| breach.reason);

    // The agent has yet to take the frame, and each of its tags is made with the lane's live state.
    for attempt in 0..4 {
        let mut host = Host::busy(&key);
        let (real, forged) = (read_event(1, 1), read_event(1, 2));
        let (sequence, bytes) = host.seal(0, std::slice::from_ref(&real));
        let (mut live, tag) =
            (host.lanes[0].0.clone(), u128::from_le_bytes(*bytes.last_chunk().unwrap()));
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
        assert!(breach(host.end(&[0, 1, 2])).unwrap().contains("changed"));
    }

    // The frame is withheld. Its lane answers with its live state, keeps silent, or has no part in the end.
    let robbed = || {
        let mut host = Host::busy(&key);
        host.seal(2, &[read_event(1, 1)]);
        host
    };
    assert!(breach(robbed().end(&[0, 1, 2])).unwrap().contains("taken away"));
    let mut host = robbed();
    host.checkpoint_of(&[0, 1], 350, false);
    assert!(breach(host.end(&[0, 1])).unwrap().contains("taken away"));
    let verdict = verify(&robbed().end(&[0, 1]), &key).unwrap();
    assert_eq!((verdict.has_end_marker, verdict.trusted_until), (false, BootNs(300)));

    // What is written is cut back, and an end is made with all the live chains.
    let whole = parts(&Host::busy(&key).end(&[0, 1, 2]));
    for kept in 1..whole.len() - 2 {
        assert!(breach(joined([&whole[..kept], &whole[whole.len() - 2..]].concat())).is_some());
    }
}

#[test]
fn a_log_whose_start_has_expired_is_verified_from_its_resumption() {
    let (key, mut events) = (SecretKey::generate(), Vec::new());
    let host = Host::busy(&key);
    let header = host.header.clone();
    let whole = parts(&host.end(&[0, 1, 2]));
    let resumption = |header: &Header, frames: &[Vec<u8>], events: &mut Vec<_>| {
        let mut scanner = Scanner::new(header, 0);
        scanner.enable_verification(header, &key, false);
        scanner.feed(&frames.concat());
        while scanner.next_frame(events) {}
        scanner.resumption_frame(&key)
    };
    let log = |first: Vec<u8>| [&whole[..1], &[first], &whole[5..]].concat().concat();
    let verdict = verify(&log(resumption(&header, &whole[1..5], &mut events)), &key).unwrap();
    assert_eq!(
        verdict,
        Verdict {
            breach: None,
            has_end_marker: true,
            trusted_until: BootNs(400),
            resumes_at: Some(BootNs(100))
        }
    );
    let foreign = resumption(&Host::new(&key).header, &[], &mut events);
    assert!(verify(&log(foreign), &key).unwrap().breach.is_some());
}

#[test]
fn unknown_records_in_either_kind_of_frame_are_skipped_and_still_sealed() {
    let key = SecretKey::generate();
    let mut host = Host::busy(&key);
    let extension = |first: u8| [&[first, 0, 7 << 3, 6 << 3][..], b"kernel"].concat();
    let events = [
        [read_event(1, 1), extension(Tag::Extension as u8)].concat(),
        extension(Tag::Extension as u8 | STARTS_EVENT),
        read_event(1, 2),
    ];
    let (sequence, bytes) = host.seal(2, &events);
    host.writer.add_frame(2, sequence, &bytes).unwrap();
    host.writer.add_extension(BootNs(350), 1 << 40, b"agent").unwrap();
    let log = host.end(&[0, 1, 2]);
    assert!(is_intact(&log, &key));
    let summary = LogReader::new(&log[..]).unwrap().finish().unwrap();
    assert!(summary.is_whole());
    assert_eq!(summary.records, 3 * 33 + 4);

    for fields in [&b"kernel"[..], b"agent"] {
        let mut changed = log.clone();
        changed[memchr::memmem::rfind(&log, fields).unwrap()] ^= 1;
        let mut rest = &changed[..];
        let cut = |part: &Vec<u8>| rest.split_off(..part.len()).unwrap().to_vec();
        let mended = joined(parts(&log).iter().map(cut).collect());
        assert!(verify(&mended, &key).unwrap().breach.is_some());
    }
}

#[test]
fn a_deferred_seal_verifies_once_its_own_root_is_delivered() {
    let key = SecretKey::generate();
    let mut lanes = Vec::new();
    let (seal, sealer, root) =
        Seal::begin_deferred(LANES, |_, chain| lanes.push((chain.clone(), 0))).unwrap();
    let mut host = Host::with_seal(seal, sealer, lanes);
    host.frame(0, 3);
    let fingerprint = host.header.fingerprint();
    let log = parts(&host.end(&[0, 1, 2]));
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
    for at in text.find(' ').unwrap() + 1..text.len() {
        let mut wrong = text.clone();
        wrong.replace_range(at..=at, if &text[at..=at] == "0" { "1" } else { "0" });
        assert_eq!(wrong.parse::<super::PublicKey>(), Err("the key is damaged; copy it again"));
    }
}

#[test]
fn a_seal_has_at_most_4096_lanes() {
    let key = SecretKey::generate();
    let opens = |lanes| Seal::begin(&key.public(), lanes, |_, _| {}).map(|it| it.0.open(&key));
    assert!(opens(4096).unwrap().is_some() && opens(4097).is_err());
}
