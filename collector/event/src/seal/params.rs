//! The parameters of a seal, which a log's header stores as JSON.

use serde::{Deserialize, Serialize};

/// The parameters that a verifier needs to recompute a log's chains.
///
/// A seal is *deferred* if the recorder did not know the verifier's key when the recording began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    /// The number of CPU streams, each of which has a chain.
    #[serde(rename = "lanes")]
    pub cpu_streams: u16,
    /// The root of all chains, encrypted to the verifier, in hexadecimal. In a deferred seal this
    /// is empty until [`Root::encrypt_into_header`](super::Root::encrypt_into_header) fills it in.
    pub root: String,
    /// A deferred seal's hash of its root. The fingerprint covers this in place of `root`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commitment: Option<String>,
}
