//! The distances from an alert's time that matching works with.

use backtrail_graph::{Span, Time};

pub(super) const SECOND_NS: u64 = 1_000_000_000;
/// An event this close to an alert's time counts as simultaneous with it.
pub(super) const SIMULTANEOUS_NS: u64 = 2 * SECOND_NS;
/// The radii that are searched before the whole clock skew is. The nearest events come first,
/// because a busy host runs the same command many times within the skew.
pub(super) const NEAR_RADII_NS: [u64; 2] = [SIMULTANEOUS_NS, 30 * SECOND_NS];

pub(super) fn span_around(time: Time, radius_ns: u64) -> Span {
    Span::instant(time).widened(radius_ns)
}
