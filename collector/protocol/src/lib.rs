//! The code that `backtrail` and `backtrail-agent` share: the messages between them, TLS, settings,
//! logging, and the generation of man pages.

pub mod logging;
pub mod manual;
pub mod messages;
pub mod settings;
pub mod tls;
