//! What `backtrail` and `backtrail-agent` share: their protocol, their trust in a server, and their settings.

pub mod logging;
pub mod manual;
pub mod messages;
pub mod settings;
pub mod tls;
