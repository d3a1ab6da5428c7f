//! Operations on a store as a whole: backup and restore (`copy`), migration to a cluster, and repair.
//! Each of them reads one store and fills another.

mod copy;
mod migrate;
mod repair;

pub use self::copy::{CopyStats, copy};
pub use self::migrate::{MigrationReport, migrate};
pub use self::repair::{RepairReport, repair};
