//! Maps the values of a BPF array into this process, so that they can be read and written in place.

use std::num::NonZeroUsize;
use std::ptr::NonNull;

use libbpf_rs::MapCore;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

/// A shared mapping of a BPF array whose values are of type `T`. The map must be `BPF_F_MMAPABLE`.
pub struct MappedArray<T> {
    first: NonNull<T>,
    pub len: u32,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl<T> Send for MappedArray<T> {}

impl<T> MappedArray<T> {
    pub fn new(map: &impl MapCore) -> nix::Result<Self> {
        // The kernel pads each value to a multiple of eight bytes.
        assert!(map.value_size() as usize == size_of::<T>() && size_of::<T>().is_multiple_of(8));
        let len = map.max_entries();
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let bytes = NonZeroUsize::new(len as usize * size_of::<T>()).ok_or(nix::Error::EINVAL)?;
        // SAFETY: this makes a new mapping, at an address of the kernel's choosing.
        let first = unsafe { mmap(None, bytes, access, MapFlags::MAP_SHARED, map.as_fd(), 0) }?;
        Ok(Self { first: first.cast(), len })
    }

    /// Returns a pointer to one value, which the BPF programs may be changing at any time.
    pub fn at(&self, index: u32) -> *mut T {
        assert!(index < self.len);
        self.first.as_ptr().wrapping_add(index as usize)
    }
}

impl<T> Drop for MappedArray<T> {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no pointer into it is used any more.
        let _ = unsafe { munmap(self.first.cast(), self.len as usize * size_of::<T>()) };
    }
}
