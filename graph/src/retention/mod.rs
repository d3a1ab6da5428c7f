//! Keeping data: retention, holds, and copies and repairs of a store.

mod carry_over;
mod copy;
mod holds;
mod migrate;
mod prune;
mod repair;

pub use copy::{CopyStats, copy};
pub use holds::{Hold, add_hold, release_hold};
pub use migrate::{MigrationReport, migrate};
pub use prune::{PrunableLog, PruneReport, RetentionPolicy, age_cutoff, prune};
pub use repair::{RepairReport, repair};
