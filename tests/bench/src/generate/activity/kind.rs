//! The kinds of activity, by which a generated log's edges are counted.

use serde::Serialize;
use strum::{EnumCount, EnumIter};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, EnumCount, EnumIter)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    /// The start of the daemons, and their exit at the end of the log.
    Boot,
    Web,
    Database,
    Logging,
    Cron,
    Logins,
    Builds,
}
