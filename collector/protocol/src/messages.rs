//! What an agent and its server say to each other. `docs/fleet.md` describes it.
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

/// Of any body but an upload.
pub const MAX_JSON_BYTES: usize = 256 << 10;
/// Before and after decompression.
pub const MAX_UPLOAD_BYTES: usize = 1 << 20;
pub const MAX_HOST_BYTES: usize = 200;
pub const MAX_ADDRESSES: usize = 64;
pub const MAX_EARLIER_RUNS: usize = 32;

/// Names go into logs, alerts and addresses.
pub fn is_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '-' | '_')
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Enrolment {
    /// The name that it asks for. It gets another if that is taken.
    pub host: String,
    /// Its token from now on: `bt_` and 64 hexadecimal digits. It chooses that, so a lost reply costs nothing.
    pub secret: String,
}

/// Each run of an agent begins with one.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hello {
    pub version: String,
    pub boot: String,
    /// The same for two runs only if they used one state folder in one boot.
    pub instance: String,
    pub run: String,
    pub earlier_runs: Vec<String>,
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<IpAddr>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Welcome {
    pub host: String,
    /// The public key that the server verifies seals for.
    pub seal_to: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogKind {
    #[default]
    Btl,
    /// Its pieces are compressed with zstd.
    Audit,
}

/// The request's body is a piece of a log. Without `log`, it only says that the agent is there.
#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(default, rename_all = "kebab-case")]
#[into_params(parameter_in = Query)]
pub struct UploadParams {
    pub run: String,
    /// A name of the agent's choosing.
    pub log: Option<String>,
    #[param(inline)]
    pub kind: LogKind,
    pub offset: u64,
    /// The log begins with this piece, and lacks records after its header that a server has acknowledged.
    pub continuation: bool,
    /// The log begins with this piece, and an earlier run of the agent has left it in the spool.
    pub earlier_run: bool,
    /// It is the end of that log.
    pub last: bool,
    /// The host's boot clock.
    pub boot_ns: u64,
    /// What the spool has beside this piece, and can have.
    pub unsent: u64,
    pub capacity: u64,
    /// The agent is about to end.
    pub stopping: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UploadAck {
    /// So many bytes of the log are durable, and the next piece must start there. Null if the log takes no more.
    pub received: Option<u64>,
    /// How often to call when there is nothing to send.
    pub heartbeat_ms: u64,
}
