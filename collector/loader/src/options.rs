use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use backtrail_event::seal::PublicKey;

use crate::{ClassWeight, ProfileSettings};

/// Something that newer kernels offer, and that the collector can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// `bpf_rdonly_cast` (Linux 6.2), which makes reading kernel memory cheap.
    Casts,
    /// `bpf_find_vma` (5.17), which finds the dynamic loader and skips anonymous unmappings.
    FindVma,
    /// The ctime tracepoints (6.13), which show the file behind a rename, link, unlink or chmod.
    CtimeTracepoints,
    /// io_uring's tracepoints as they are from 6.0 on, which show each request's file.
    IoUring,
}

impl Feature {
    pub const ALL: [Self; 4] = [Self::FindVma, Self::IoUring, Self::Casts, Self::CtimeTracepoints];

    pub fn name(self) -> &'static str {
        match self {
            Self::Casts => "casts",
            Self::FindVma => "find-vma",
            Self::CtimeTracepoints => "witnesses",
            Self::IoUring => "io-uring",
        }
    }

    pub fn purpose(self) -> &'static str {
        match self {
            Self::Casts => "kernel memory is read without helper calls",
            Self::FindVma => "each program's dynamic loader is seen",
            Self::CtimeTracepoints => {
                "the kernel shows which file a rename, link or deletion changes"
            }
            Self::IoUring => "io_uring's requests are followed",
        }
    }

    /// The first release of Linux that has it. Distributions add some to older ones.
    pub fn min_kernel_version(self) -> &'static str {
        match self {
            Self::Casts => "6.2",
            Self::FindVma => "5.17",
            Self::CtimeTracepoints => "6.13",
            Self::IoUring => "6.0",
        }
    }

    /// What a recording lacks without it. `None` if it is only slower.
    pub fn blind_spot(self) -> Option<&'static str> {
        match self {
            Self::Casts => None,
            Self::FindVma => Some("this kernel does not show a program's dynamic loader"),
            Self::CtimeTracepoints => Some(
                "renames, links, deletions and changes of mode or attributes were matched to files by name",
            ),
            Self::IoUring => Some(
                "this kernel does not show io_uring's requests; a process that uses a ring makes a gap",
            ),
        }
    }
}

impl FromStr for Feature {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|feature| feature.name() == name);
        found.ok_or("the features are casts, find-vma, io-uring and witnesses")
    }
}

/// What is recorded beside the command and its descendants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Command,
    /// A folder of the cgroup v2 filesystem, and all below it.
    Cgroup(PathBuf),
    Host,
}

/// A rule of reduction, as `bpf/rules.h` numbers it. Tests take one out to show that it matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(pub(crate) u32);

impl FromStr for Rule {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let start = format!("RULE_{} = ", name.to_uppercase().replace('-', "_"));
        let number =
            |line: &str| line.trim().strip_prefix(&start)?.trim_end_matches(',').parse().ok();
        include_str!("../../bpf/rules.h").lines().find_map(number).map(Self).ok_or("no such rule")
    }
}

/// What happens to those who flood the ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum OverloadPolicy {
    /// Record their flows as intervals, and then drop their records, with a gap
    #[default]
    Shed,
    /// Pause them until the ring has room
    Throttle,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub scope: Scope,
    /// Whether repeats are dropped in the kernel.
    pub reduce: bool,
    /// The longest that a recorded flow stands for its repeats.
    pub window: Duration,
    /// Rounded up to a power of two. Each entry takes 12 bytes.
    pub cache_entries: u32,
    /// How many reads a unit keeps track of. With more, it drops nothing across units.
    pub unit_reads: u32,
    /// Whether a flow that is recorded very often becomes an interval.
    pub busy_flows: bool,
    /// The longest that a new file's events wait to see whether it is temporary. Zero holds none.
    pub hold_limit: Duration,
    /// How many files can be held at once. Rounded up to a power of two, and to 64.
    pub held_files: u32,
    /// The file names of the executables whose units are guessed.
    pub auto_units: Vec<OsString>,
    /// Rounded up to a power of two.
    pub ring_bytes: u32,
    pub on_overload: OverloadPolicy,
    /// Those that differ from the usual.
    pub weights: Vec<ClassWeight>,
    pub seal_to: Option<PublicKey>,
    /// Whether to seal even without `seal_to`. The caller must then deliver the seal's root.
    pub defers_seal: bool,
    pub profiling: Option<ProfileSettings>,
    /// Whether to go on, once the command has ended, until its descendants have too.
    pub wait_for_descendants: bool,
    /// Features to do without even if the kernel has them.
    pub disabled_features: Vec<Feature>,
    /// A log that is recorded with any may miss flows, and says so.
    pub disabled_rules: Vec<Rule>,
}

impl Options {
    pub const MAX_CACHE_ENTRIES: u32 = 1 << 26;
    pub const MAX_UNIT_READS: u32 = 16;
    pub const MAX_HELD_FILES: u32 = 1 << 16;
    /// The largest frame must fit.
    pub const MIN_RING_BYTES: u32 = 1 << 17;
    pub const MAX_RING_BYTES: u32 = 1 << 30;
}

impl Default for Options {
    fn default() -> Self {
        Self {
            scope: Scope::Command,
            reduce: true,
            window: Duration::from_secs(10),
            cache_entries: 1 << 18,
            unit_reads: Self::MAX_UNIT_READS,
            busy_flows: true,
            hold_limit: Duration::from_secs(5),
            held_files: 8192,
            auto_units: Vec::new(),
            disabled_rules: Vec::new(),
            ring_bytes: 16 << 20,
            on_overload: OverloadPolicy::default(),
            weights: Vec::new(),
            seal_to: None,
            defers_seal: false,
            profiling: None,
            wait_for_descendants: true,
            disabled_features: Vec::new(),
        }
    }
}
