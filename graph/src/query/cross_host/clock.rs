//! Converts times from one host's clock to another's, with a bound on the error.
//!
//! A host's *skew* is how far its clock was ahead of the server's, as a range over its agent's
//! uploads.

use crate::{Skew, Span, Time};

pub(super) const SECOND_NS: u64 = 1_000_000_000;
/// The most that two clocks are assumed to differ if the skew of either was never measured.
const UNMEASURED_ERROR_NS: u64 = 600 * SECOND_NS;
/// The error of one measured skew, which does not account for the time that its upload took.
const MEASUREMENT_ERROR_NS: u64 = SECOND_NS / 4;

/// How far one host's clock is ahead of another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::query) struct ClockOffset {
    /// The amount to add to the first host's times to get the second host's.
    pub shift_ns: i128,
    /// The most by which a shifted time can be wrong, in either direction.
    pub error_ns: u64,
    /// Whether the skews of both hosts were measured.
    pub is_measured: bool,
}

impl ClockOffset {
    /// Derives the offset between two hosts from their skews against the server's clock.
    pub fn between(from: Option<Skew>, to: Option<Skew>) -> Self {
        let Some((from, to)) = from.zip(to) else {
            return Self { shift_ns: 0, error_ns: UNMEASURED_ERROR_NS, is_measured: false };
        };
        let min_shift = i128::from(to.min_ns) - i128::from(from.max_ns);
        let max_shift = i128::from(to.max_ns) - i128::from(from.min_ns);
        let drift_ns = u64::try_from((max_shift - min_shift) / 2).unwrap_or(0);
        Self {
            shift_ns: min_shift.midpoint(max_shift),
            error_ns: drift_ns.saturating_add(2 * MEASUREMENT_ERROR_NS),
            is_measured: true,
        }
    }

    /// Returns the offset from the second host to the first.
    pub fn reversed(self) -> Self {
        Self { shift_ns: -self.shift_ns, ..self }
    }

    /// Returns all times that the second host's clock may have shown during `span` on the first host.
    pub fn convert(self, span: Span) -> Span {
        let shift = |time: Time| match time {
            Time::MIN | Time::MAX => time,
            _ => Time::clamped(i128::from(time.0) + self.shift_ns),
        };
        Span::new(shift(span.start), shift(span.end)).widened(self.error_ns)
    }
}
