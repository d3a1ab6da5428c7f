//! The flags of behaviour profiles.

use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use jiff::{Span, SpanRelativeTo};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Behaviour profiles")]
pub struct ProfileSettings {
    /// Learn each executable's system calls, keep that in this folder, and report departures
    #[arg(long, value_name = "DIR")]
    pub profiles: Option<PathBuf>,
    /// How long a profile is frozen before it is normal
    #[arg(long, value_name = "LENGTH", default_value = "7d", value_parser = parse_duration)]
    pub(crate) normal_wait: Duration,
    /// Freeze a profile once over this share of its calls have come since its last new pair
    #[arg(long, value_name = "PERCENT", default_value_t = 75, value_parser = value_parser!(u32).range(..100))]
    pub(crate) freeze_after: u32,
    /// How many of a thread's last calls are looked at together
    #[arg(long, value_name = "CALLS", default_value_t = 128, value_parser = value_parser!(u32).range(1..=128))]
    pub(crate) locality_frame: u32,
    /// Discard the training data when more of those are anomalies
    #[arg(long, value_name = "N", default_value_t = 12)]
    pub(crate) discard_after: u32,
    /// Return a profile to training when it has had more anomalies in all
    #[arg(long, value_name = "N", default_value_t = 30)]
    pub(crate) relearn_after: u32,
    /// How many are in the kernel at once, at 32 KB each
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = value_parser!(u32).range(4..=32768))]
    pub(crate) max_profiles: u32,
    /// How often they are saved, beside at the end
    #[arg(long, value_name = "LENGTH", default_value = "5m", value_parser = parse_duration)]
    pub(crate) save_every: Duration,
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let span = text
        .trim()
        .parse::<Span>()
        .ok()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let length = span.and_then(|length| Duration::try_from(length).ok());
    length
        .filter(|length| length.as_nanos() < 1 << 62)
        .ok_or("give a length of time with a unit, such as 30s, 2h or 14d")
}
