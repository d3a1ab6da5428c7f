use std::str::FromStr;
use std::time::Duration;

/// Something that newer kernels offer, and that the collector can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// `bpf_rdonly_cast` (Linux 6.2), which makes reading kernel memory cheap.
    Casts,
    /// `bpf_find_vma` (5.17), which finds the dynamic loader and skips anonymous unmappings.
    FindVma,
    /// The ctime tracepoints (6.13), which show the file behind a rename, link, unlink or chmod.
    Witnesses,
}

impl FromStr for Feature {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "casts" => Ok(Self::Casts),
            "find-vma" => Ok(Self::FindVma),
            "witnesses" => Ok(Self::Witnesses),
            _ => Err("the features are casts, find-vma and witnesses"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    /// Whether repeats are dropped in the kernel.
    pub reduce: bool,
    /// The longest that a recorded flow stands for its repeats.
    pub window: Duration,
    /// Rounded up to a power of two. Each entry takes 12 bytes.
    pub cache_entries: u32,
    /// Rounded up to a power of two.
    pub ring_bytes: u32,
    /// Whether to go on, once the command has ended, until its descendants have too.
    pub wait_for_descendants: bool,
    /// Features to do without even if the kernel has them.
    pub without: Vec<Feature>,
}

impl Options {
    pub const MAX_CACHE_ENTRIES: u32 = 1 << 26;
    /// The largest frame must fit.
    pub const MIN_RING_BYTES: u32 = 1 << 17;
    pub const MAX_RING_BYTES: u32 = 1 << 30;
}

impl Default for Options {
    fn default() -> Self {
        Self {
            reduce: true,
            window: Duration::from_secs(10),
            cache_entries: 1 << 18,
            ring_bytes: 16 << 20,
            wait_for_descendants: true,
            without: Vec::new(),
        }
    }
}
