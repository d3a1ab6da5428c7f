//! The server's work on alerts: storing them, finding the story of each, and announcing the result
//! to webhooks. Parsing and matching themselves are in the crate `backtrail-alerts`.

mod config;
mod enricher;
pub(crate) mod notices;
mod receipt;
pub(crate) mod webhooks;

pub use self::config::{AlertConfig, Webhook, parse_http_url};
pub use self::enricher::enrich_without_server;
pub(crate) use self::enricher::{Enricher, SenderAccess};
pub use self::receipt::Receipt;
