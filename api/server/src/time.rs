//! Saturating arithmetic between the graph's timestamps and durations.

use std::time::Duration;

use backtrail_graph::Time;

pub(crate) fn time_after(start: Time, duration: Duration) -> Time {
    let nanos = duration.as_nanos().try_into().unwrap_or(u64::MAX);
    Time(start.0.saturating_add(nanos))
}

/// Returns the time from `start` to `end`, or zero if `end` is the earlier of the two.
pub(crate) fn time_between(start: Time, end: Time) -> Duration {
    Duration::from_nanos(end.0.saturating_sub(start.0))
}
