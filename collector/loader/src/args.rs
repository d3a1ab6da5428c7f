//! The flags that say what to record, and how.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use backtrail_event::seal::PublicKey;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::value_parser;

use crate::{ClassWeight, Feature, Options, OverloadPolicy, ProfileSettings, Rule, Scope};

#[derive(clap::Args)]
pub struct CaptureArgs {
    /// Record this cgroup (a folder of the v2 filesystem) and all below it
    #[arg(long, value_name = "PATH")]
    pub cgroup: Option<PathBuf>,
    /// Record repeats too
    #[arg(long)]
    no_reduce: bool,
    /// Seal the log, for whoever has the secret key of this public one
    #[arg(long, value_name = "KEY.pub", value_parser = PathBufValueParser::new().try_map(|path| PublicKey::load(&path)))]
    pub seal_to: Option<PublicKey>,
    /// What to do with processes that flood the recorder
    #[arg(long, value_name = "POLICY", value_enum, default_value = "shed")]
    pub on_overload: OverloadPolicy,
    /// How soon a class of events leaves the kernel, from 0 to 100 for at once, such as network=10
    #[arg(long, value_name = "CLASS=N", help_heading = "Tuning", value_delimiter = ',')]
    weights: Vec<ClassWeight>,
    /// Guess units from connections in these executables, such as nginx
    #[arg(long, env = "BACKTRAIL_AUTO_UNITS", value_name = "EXE", value_delimiter = ',')]
    auto_units: Vec<PathBuf>,
    /// Record each event of a busy flow, not an interval for them all
    #[arg(long, help_heading = "Tuning")]
    no_busy: bool,
    /// The longest that a new file's events wait to see whether it is temporary; 0 holds none
    #[arg(long, value_name = "MS", help_heading = "Tuning", value_parser = value_parser!(u64).range(..=60_000),
        default_value_t = Options::default().hold_limit.as_millis() as u64)]
    hold_ms: u64,
    /// How many new files can wait at once
    #[arg(long, value_name = "N", help_heading = "Tuning", default_value_t = Options::default().held_files,
        value_parser = value_parser!(u32).range(1..=i64::from(Options::MAX_HELD_FILES)))]
    held_files: u32,
    /// The size of a unit's read set
    #[arg(long, value_name = "N", help_heading = "Tuning", default_value_t = Options::default().unit_reads,
        value_parser = value_parser!(u32).range(..=i64::from(Options::MAX_UNIT_READS)))]
    unit_reads: u32,
    /// Take rules of reduction out, which loses flows; only for testing them
    #[arg(long, value_name = "RULES", hide = true, value_delimiter = ',')]
    break_rules: Vec<Rule>,
    /// The longest that a recorded flow stands for its repeats
    #[arg(long, value_name = "MS", help_heading = "Tuning", value_parser = value_parser!(u64).range(50..=3_600_000),
        default_value_t = Options::default().window.as_millis() as u64)]
    window_ms: u64,
    /// The size of the dependency cache
    #[arg(long, value_name = "N", help_heading = "Tuning", default_value_t = Options::default().cache_entries,
        value_parser = value_parser!(u32).range(1..=i64::from(Options::MAX_CACHE_ENTRIES)))]
    cache_entries: u32,
    /// The size of the buffer between the kernel and the recorder
    #[arg(long, value_name = "SIZE", help_heading = "Tuning", default_value = "16MiB", value_parser = parse_ring_size)]
    ring_size: u32,
    /// Work as on a kernel that lacks these: casts, find-vma, io-uring, witnesses
    #[arg(long, value_name = "FEATURES", help_heading = "Tuning", value_delimiter = ',')]
    without: Vec<Feature>,
    #[command(flatten)]
    pub profiling: ProfileSettings,
}

impl CaptureArgs {
    /// `scope` holds unless a cgroup is named.
    pub fn options(&self, scope: Scope) -> Options {
        Options {
            scope: self.cgroup.clone().map_or(scope, Scope::Cgroup),
            reduce: !self.no_reduce,
            window: Duration::from_millis(self.window_ms),
            cache_entries: self.cache_entries,
            ring_bytes: self.ring_size,
            on_overload: self.on_overload,
            weights: self.weights.clone(),
            seal_to: self.seal_to.clone(),
            defers_seal: false,
            profiling: Some(self.profiling.clone()).filter(|it| it.profiles.is_some()),
            wait_for_descendants: true,
            disabled_features: self.without.clone(),
            unit_reads: self.unit_reads,
            busy_flows: !self.no_busy,
            hold_limit: Duration::from_millis(self.hold_ms),
            held_files: self.held_files,
            auto_units: self.auto_units.iter().flat_map(|exe| executable_basenames(exe)).collect(),
            disabled_rules: self.break_rules.clone(),
        }
    }
}

/// Parses a size such as `16MiB`. A bare number is refused, since it is rarely meant as bytes.
pub fn parse_size(text: &str) -> Option<u64> {
    parse_size::parse_size(text).ok().filter(|_| text.trim_end().ends_with(char::is_alphabetic))
}

fn parse_ring_size(text: &str) -> Result<u32, &'static str> {
    let bytes = parse_size(text).and_then(|bytes| bytes.try_into().ok());
    let fits = |bytes: &u32| (Options::MIN_RING_BYTES..=Options::MAX_RING_BYTES).contains(bytes);
    bytes.filter(fits).ok_or("give a size with a unit, from 128KiB to 1GiB")
}

/// The kernel knows an executable by its own name, not by that of a symlink to it.
fn executable_basenames(exe: &Path) -> Vec<OsString> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let places = env::split_paths(&folders).map(|folder| folder.join(exe)).chain([exe.to_owned()]);
    let real = places.filter_map(|place| place.canonicalize().ok());
    real.chain([exe.to_owned()]).filter_map(|path| path.file_name().map(OsString::from)).collect()
}
