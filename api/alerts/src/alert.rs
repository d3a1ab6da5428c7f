//! What all formats are read into.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use backtrail_graph::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub format: String,
    pub title: String,
    pub severity: Severity,
    /// What its own tool calls it.
    pub reference: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub time: Option<Time>,
    pub host: Option<String>,
    pub container: Option<String>,
    pub pid: Option<u32>,
    /// A path or a name.
    pub exe: Option<String>,
    pub command: Option<String>,
    pub path: Option<String>,
    pub sha256: Option<String>,
    pub source: Option<Endpoint>,
    pub destination: Option<Endpoint>,
    /// The file is its subject, and the process only what touched that.
    pub is_about_file: bool,
}

/// The numbers are OCSF's.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Unknown = 0,
    Informational = 1,
    Low = 2,
    Medium = 3,
    High = 4,
    Critical = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Endpoint {
    #[schema(value_type = String)]
    pub address: IpAddr,
    pub port: Option<u16>,
}

impl Alert {
    pub(crate) fn names_process(&self) -> bool {
        self.pid.is_some() || self.command.is_some() || self.exe.is_some()
    }

    /// Whether there is anything to look for.
    pub(crate) fn has_clues(&self) -> bool {
        let names_file = self.path.is_some() || self.sha256.is_some();
        self.names_process() || names_file || self.source.or(self.destination).is_some()
    }
}

impl Severity {
    pub(crate) const ALL: [Self; 6] =
        [Self::Unknown, Self::Informational, Self::Low, Self::Medium, Self::High, Self::Critical];

    /// By the words of syslog, and those of most other tools.
    pub(crate) fn from_word(word: Option<String>) -> Self {
        match word.unwrap_or_default().trim().to_lowercase().as_str() {
            "emergency" | "alert" | "critical" | "fatal" | "page" => Self::Critical,
            "error" | "high" | "major" => Self::High,
            "warning" | "warn" | "medium" => Self::Medium,
            "notice" | "low" | "minor" => Self::Low,
            "informational" | "info" | "debug" | "none" => Self::Informational,
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Endpoint {
    /// With or without a port. An IPv6 address with one is in brackets.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (address, port) = match text.parse::<SocketAddr>() {
            Ok(both) => (both.ip(), Some(both.port())),
            Err(_) => (text.trim_matches(['[', ']']).parse().ok()?, None),
        };
        Some(Self { address: address.to_canonical(), port: port.filter(|&port| port != 0) })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => SocketAddr::new(self.address, port).fmt(f),
            None => self.address.fmt(f),
        }
    }
}
