//! Starts a log's seal by giving each per-CPU buffer the first state and key of its chain. The keys are
//! written through a short-lived mapping, so that they pass through no other memory.

use backtrail_event::seal::{Chain, PublicKey, Root, Seal, Sealer};
use libbpf_rs::MapCore;

use crate::Error;
use crate::mapped_array::MappedArray;
use crate::skeleton::types::{block, cpu_buffer};

/// The parts of a new seal that stay in user space.
pub struct NewSeal {
    /// The seal's description, for the log's header.
    pub seal: Seal,
    /// The recorder's own chain, for the log's writer.
    pub sealer: Sealer,
    /// The root of a deferred seal, which has yet to be encrypted to a verifier.
    pub root: Option<Root>,
}

/// Starts a seal for the verifier with this key, or a deferred one if there is no key. No program may
/// be using the buffers yet.
pub fn begin_seal(
    cpu_buffers: &impl MapCore,
    verifier_key: Option<&PublicKey>,
) -> Result<NewSeal, Error> {
    let buffers = MappedArray::<cpu_buffer>::new(cpu_buffers)?;
    let install_chain = |index: u16, first: &Chain| {
        // SAFETY: the buffer is mapped, and nothing else uses it yet.
        let chain = unsafe { &mut (*buffers.at(index.into())).chain };
        chain.state = to_block(first.state);
        chain.key = to_block(first.key);
    };
    let buffer_count = buffers.len as u16;
    if let Some(key) = verifier_key {
        let (seal, sealer) = Seal::begin(key, buffer_count, install_chain)?;
        Ok(NewSeal { seal, sealer, root: None })
    } else {
        let (seal, sealer, root) = Seal::begin_deferred(buffer_count, install_chain)?;
        Ok(NewSeal { seal, sealer, root: Some(root) })
    }
}

fn to_block(value: u128) -> block {
    block { low: value as u64, high: (value >> 64) as u64 }
}

#[cfg(test)]
mod tests {
    use std::mem::MaybeUninit;

    use backtrail_event::seal::mac;
    use libbpf_rs::ProgramInput;
    use libbpf_rs::skel::{OpenSkel, SkelBuilder};

    use super::*;
    use crate::skeleton::CollectorSkelBuilder;

    /// The event crate's tests compare its `mac` with the published tags for the first 64 of these
    /// messages.
    #[test]
    fn the_kernels_chaskey_gives_the_same_tags() {
        let mut storage = MaybeUninit::uninit();
        let mut open = CollectorSkelBuilder::default().open(&mut storage).unwrap();
        for mut program in open.open_object_mut().progs_mut() {
            program.set_autoload(program.name() == "test_mac");
        }
        let skeleton = open.load().unwrap();
        let buffers = MappedArray::<cpu_buffer>::new(&skeleton.maps.cpu_buffers).unwrap();
        // SAFETY: the reference is used only between the runs of the program.
        let first_buffer = || unsafe { &mut *buffers.at(0) };
        for key in [0xffeeddccbbaa99887766554433221100, 0x417acf392398e64f009f389f833d3433] {
            // The BPF code takes 1,024 bytes in each call, so some lengths lie around that.
            for len in (0..64).chain([1023, 1024, 1025, 1040, 1041, 50_000, 65_535]) {
                let message: Vec<u8> = (0..len).map(|index| index as u8).collect();
                let buffer = first_buffer();
                buffer.data[..len].copy_from_slice(&message);
                buffer.chain.key = to_block(key);
                buffer.event_start = 0;
                buffer.head.len = len as u32;
                skeleton.progs.test_mac.test_run(ProgramInput::default()).unwrap();
                let tag = first_buffer().chain.scratch;
                let expected = to_block(mac(key, &message));
                assert_eq!((tag.low, tag.high), (expected.low, expected.high), "{len} bytes");
            }
        }
    }
}
