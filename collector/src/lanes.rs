//! The lanes' memory, mapped into this process for a moment.

use std::mem::offset_of;
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::ptr::NonNull;

use backtrail_event::seal::Chain;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use crate::skeleton::types::{block, lane};

pub struct Lanes {
    first: NonNull<lane>,
    count: usize,
}

fn block(value: u128) -> block {
    block { low: value as u64, high: (value >> 64) as u64 }
}

impl Lanes {
    /// No program may be using them.
    pub fn map(map: impl AsFd, count: u16) -> nix::Result<Self> {
        let (count, access) = (usize::from(count), ProtFlags::PROT_READ | ProtFlags::PROT_WRITE);
        let len = NonZeroUsize::new(count * size_of::<lane>()).ok_or(nix::Error::EINVAL)?;
        // SAFETY: a new mapping, at an address of the kernel's choosing.
        let first = unsafe { mmap(None, len, access, MapFlags::MAP_SHARED, map, 0) }?;
        Ok(Self { first: first.cast(), count })
    }

    fn lane(&mut self, index: u16) -> &mut lane {
        const { assert!(size_of::<lane>().is_multiple_of(8) && offset_of!(lane, chain) > 0) };
        assert!(usize::from(index) < self.count);
        // SAFETY: it is within the mapping, where lanes follow one another, and any bytes are a lane.
        unsafe { self.first.add(index.into()).as_mut() }
    }

    pub fn install(&mut self, index: u16, first: &Chain) {
        let chain = &mut self.lane(index).chain;
        (chain.state, chain.key) = (block(first.state), block(first.key));
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        // SAFETY: it is the whole mapping, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.first.cast(), self.count * size_of::<lane>()) };
    }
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
        let mut lanes = Lanes::map(&skeleton.maps.lanes, 1).unwrap();
        for key in [0xffeeddccbbaa99887766554433221100, 0x417acf392398e64f009f389f833d3433] {
            for len in (0..64).chain([1023, 1024, 1025, 1040, 1041, 50_000, 65_535]) {
                let (message, lane) = (Vec::from_iter((0..len).map(|at| at as u8)), lanes.lane(0));
                lane.data[..len].copy_from_slice(&message);
                (lane.chain.key, lane.event_at, lane.head.len) = (block(key), 0, len as u32);
                skeleton.progs.try_mac.test_run(ProgramInput::default()).unwrap();
                let (tag, expected) = (lanes.lane(0).chain.work, block(mac(key, &message)));
                assert_eq!((tag.low, tag.high), (expected.low, expected.high), "{len} bytes");
            }
        }
    }
}
