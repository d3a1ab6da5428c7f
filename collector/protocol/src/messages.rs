//! The routes, limits and messages between an agent and its server, which `docs/fleet.md` describes.
//!
//! The two sides may be of different releases. Each ignores fields that it does not know, so a new field
//! needs a default, and no type here may deny unknown fields.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub const ENROL_ROUTE: &str = "/api/v1/agents";
pub const HELLO_ROUTE: &str = "/api/v1/agent/hello";
pub const UPLOAD_ROUTE: &str = "/api/v1/agent/upload";
pub const PROFILES_ROUTE: &str = "/api/v1/agent/profiles";

/// The limit on the body of any request other than an upload.
pub const MAX_JSON_BYTES: usize = 256 << 10;
/// The limit on the body of an upload, both before and after decompression.
pub const MAX_UPLOAD_BYTES: usize = 1 << 20;
/// The limit on a host's name.
pub const MAX_HOST_BYTES: usize = 200;
/// The limit on [`Hello::addresses`].
pub const MAX_ADDRESSES: usize = 64;
/// The limit on [`Hello::earlier_runs`].
pub const MAX_EARLIER_RUNS: usize = 32;

/// Returns whether a name may contain this character. Names go into logs, alerts and URLs, so few
/// characters are allowed.
pub fn is_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '-' | '_')
}

/// An agent's request for a host name and a token of its own.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Enrolment {
    /// The host name that the agent asks for. The agent gets another if this one is taken.
    pub host: String,
    /// The agent's token from now on: `bt_` and 64 hexadecimal digits. The agent chooses it, so
    /// that nothing is lost if the reply is.
    pub secret: String,
}

/// The message with which each run of an agent begins.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hello {
    /// The agent's release.
    pub version: String,
    /// The kernel's boot id.
    pub boot: String,
    /// An id that two runs share only if they used the same state directory in the same boot.
    pub instance: String,
    /// The id of the agent's run, as given in its hello.
    pub run: String,
    /// The ids of the agent's recent runs, oldest first. They tell a restarted agent from a copy of
    /// its machine.
    pub earlier_runs: Vec<String>,
    /// The host's IP addresses, without loopback addresses and IPv6 link-local addresses.
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<IpAddr>,
}

/// The server's reply to an enrolment or a hello.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Welcome {
    /// The name under which the server knows the agent's host.
    pub host: String,
    /// The public key that the agent should seal its logs to.
    pub seal_to: String,
}

/// The format of an uploaded log: `btl` for a recording, or `audit` for the log of auditd.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogKind {
    #[default]
    Btl,
    /// Each chunk of an audit log is compressed with zstd.
    Audit,
}

/// The query parameters of an upload, whose body is one chunk of a log. Without `log`, the upload
/// is only a heartbeat.
#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(default, rename_all = "kebab-case")]
#[into_params(parameter_in = Query)]
pub struct UploadParams {
    pub run: String,
    /// The log's name, which the agent chooses. Without it, the upload is only a heartbeat.
    pub log: Option<String>,
    /// The log's format.
    #[param(inline)]
    pub kind: LogKind,
    /// The offset in the log of the chunk's first byte.
    pub offset: u64,
    /// Whether the log begins with this chunk, and lacks records after its header that a server has
    /// already acknowledged.
    pub continuation: bool,
    /// Whether the log begins with this chunk, and was left in the spool by an earlier run of the
    /// agent.
    pub earlier_run: bool,
    /// Whether this chunk is the end of the log.
    pub last: bool,
    /// The host's boot clock at the time of the upload, in nanoseconds.
    pub boot_ns: u64,
    /// The number of bytes that wait in the agent's spool, apart from this chunk.
    pub unsent: u64,
    /// The number of bytes that the agent's spool can hold.
    pub capacity: u64,
    /// Whether the agent is about to exit.
    pub stopping: bool,
}

/// The server's reply to an upload.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Stored)]
pub struct UploadAck {
    /// The number of the log's bytes that are durable. The next chunk must start at this offset.
    /// The value is null if the server accepts no more of the log.
    pub received: Option<u64>,
    /// The interval, in milliseconds, at which the agent should call when it has nothing to send.
    pub heartbeat_ms: u64,
}
