//! The formats that are read.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// Audit records as text, in any wrapper.
    Auditd,
    Laurel,
    Auditbeat,
    Tetragon,
    Tracee,
}

/// What saw the events. One event of a sensor is the same in whichever format it comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["auditd", "laurel", "auditbeat", "tetragon", "tracee"][*self as usize])
    }
}

impl fmt::Display for Sensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["audit", "tetragon", "tracee"][*self as usize])
    }
}
