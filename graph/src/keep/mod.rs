//! Keeping data: retention, holds, and copies and repairs of a store.

mod copy;
mod holds;
mod moving;
mod remnant;
mod repair;
mod retention;

pub use copy::{Copied, copy};
pub use holds::{Hold, hold, release};
pub use moving::{Moved, move_up};
pub use repair::{Repaired, repair};
pub use retention::{Pruned, Retention, Spent, horizon, prune};
