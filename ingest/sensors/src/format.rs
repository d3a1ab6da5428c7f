//! The log formats that this crate reads, and the sensors whose events they carry.

use serde::{Deserialize, Serialize};

/// The syntax of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    /// Audit records as text, in any wrapper.
    Auditd,
    Laurel,
    Auditbeat,
    Tetragon,
    Tracee,
}

/// The software that observed an event. An event of one sensor is the same event in every format.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[strum(serialize_all = "lowercase")]
pub enum Sensor {
    /// The kernel's audit system.
    Audit,
    Tetragon,
    Tracee,
}

impl Format {
    pub fn sensor(self) -> Sensor {
        match self {
            Self::Auditd | Self::Laurel | Self::Auditbeat => Sensor::Audit,
            Self::Tetragon => Sensor::Tetragon,
            Self::Tracee => Sensor::Tracee,
        }
    }
}
