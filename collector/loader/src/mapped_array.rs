//! The values of a BPF array, mapped into this process.

use std::num::NonZeroUsize;
use std::ptr::NonNull;

use libbpf_rs::MapCore;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

pub struct MappedArray<T> {
    first: NonNull<T>,
    pub len: u32,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl<T> Send for MappedArray<T> {}

impl<T> MappedArray<T> {
    pub fn new(map: &impl MapCore) -> nix::Result<Self> {
        assert!(map.value_size() as usize == size_of::<T>() && size_of::<T>().is_multiple_of(8));
        let (len, access) = (map.max_entries(), ProtFlags::PROT_READ | ProtFlags::PROT_WRITE);
        let bytes = NonZeroUsize::new(len as usize * size_of::<T>()).ok_or(nix::Error::EINVAL)?;
        // SAFETY: a new mapping, at an address of the kernel's choosing.
        let first = unsafe { mmap(None, bytes, access, MapFlags::MAP_SHARED, map.as_fd(), 0) }?;
        Ok(Self { first: first.cast(), len })
    }

    /// The kernel may be changing it.
    pub fn at(&self, index: u32) -> *mut T {
        assert!(index < self.len);
        self.first.as_ptr().wrapping_add(index as usize)
    }
}

impl<T> Drop for MappedArray<T> {
    fn drop(&mut self) {
        // SAFETY: it is the whole mapping, and no pointer into it is used any more.
        let _ = unsafe { munmap(self.first.cast(), self.len as usize * size_of::<T>()) };
    }
}
