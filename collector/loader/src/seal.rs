//! Gives the lanes their first keys, through memory that is mapped for a moment.

use backtrail_event::seal::{Chain, PublicKey, Root, Seal, Sealer};
use libbpf_rs::MapCore;

use crate::Error;
use crate::mapped_array::MappedArray;
use crate::skeleton::types::{block, lane};

fn block(value: u128) -> block {
    block { low: value as u64, high: (value >> 64) as u64 }
}

/// No program may be using the lanes. Without a key the seal is deferred, and its root is returned.
pub fn seal(
    map: &impl MapCore,
    to: Option<&PublicKey>,
) -> Result<(Seal, Sealer, Option<Root>), Error> {
    let lanes = MappedArray::<lane>::new(map)?;
    let install = |index: u16, first: &Chain| {
        // SAFETY: it is mapped, and nothing else uses it yet.
        let chain = unsafe { &mut (*lanes.at(index.into())).chain };
        (chain.state, chain.key) = (block(first.state), block(first.key));
    };
    let count = lanes.len as u16;
    Ok(match to {
        Some(key) => Seal::begin(key, count, install).map(|(seal, sealer)| (seal, sealer, None))?,
        None => Seal::begin_deferred(count, install)
            .map(|(seal, sealer, root)| (seal, sealer, Some(root)))?,
    })
}

#[cfg(test)]
mod tests {
    use std::mem::MaybeUninit;

    use backtrail_event::seal::mac;
    use libbpf_rs::ProgramInput;
    use libbpf_rs::skel::{OpenSkel, SkelBuilder};

    use super::*;
    use crate::skeleton::CollectorSkelBuilder;

    /// The Rust code is held to the published tags of the first 64 of these.
    #[test]
    fn the_kernels_chaskey_gives_the_same_tags() {
        let mut storage = MaybeUninit::uninit();
        let mut open = CollectorSkelBuilder::default().open(&mut storage).unwrap();
        open.open_object_mut()
            .progs_mut()
            .for_each(|mut program| program.set_autoload(program.name() == "try_mac"));
        let skeleton = open.load().unwrap();
        let lanes = MappedArray::<lane>::new(&skeleton.maps.lanes).unwrap();
        // SAFETY: it is used only between the runs of the program.
        let first = || unsafe { &mut *lanes.at(0) };
        for key in [0xffeeddccbbaa99887766554433221100, 0x417acf392398e64f009f389f833d3433] {
            for len in (0..64).chain([1023, 1024, 1025, 1040, 1041, 50_000, 65_535]) {
                let (message, lane) = (Vec::from_iter((0..len).map(|at| at as u8)), first());
                lane.data[..len].copy_from_slice(&message);
                (lane.chain.key, lane.event_at, lane.head.len) = (block(key), 0, len as u32);
                skeleton.progs.try_mac.test_run(ProgramInput::default()).unwrap();
                let (tag, expected) = (first().chain.work, block(mac(key, &message)));
                assert_eq!((tag.low, tag.high), (expected.low, expected.high), "{len} bytes");
            }
        }
    }
}
