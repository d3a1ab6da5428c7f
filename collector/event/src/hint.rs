//! Events that come only of other sensors' logs, which know less than the collector does. No `.btl`
//! log holds one.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{BootNs, Key, PathArg};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hint {
    /// No record shows this flow, but the log shows that it was possible.
    Inferred {
        cause: Key,
        effect: Key,
        inference: Inference,
        until: BootNs,
    },
    /// The producer's name led to this file.
    Resolved {
        key: Key,
        inode: Option<u64>,
        name: PathArg,
        follows_symlink: bool,
    },
    /// A folder of which the log has nothing but the name.
    Directory {
        inode: Option<u64>,
        name: PathArg,
    },
    Labelled {
        key: Key,
        label: Vec<u8>,
    },
    /// The producer has ended by now, though no record says when.
    Exited,
    /// The producer is one of the first processes of this login's session.
    Login {
        id: u64,
        service: Vec<u8>,
        address: Option<IpAddr>,
        user: Vec<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inference {
    Fork,
    Exec,
    /// A read or a write.
    Transfer,
    /// Two connections or files may be one, from the event's time on. `until` says nothing.
    Same,
}
