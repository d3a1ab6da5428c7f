//! What Backtrail keeps beside the graph, in PostgreSQL or SQLite. Both get the same statements.

mod agents;
mod alerts;
mod database;
mod files;
mod hosts;
mod incidents;
mod investigations;
mod leases;
mod moving;
mod outbox;
mod requests;
mod tokens;
mod turns;

pub use agents::Agent;
pub use alerts::{AlertFilter, Attempt};
pub use database::{Catalog, Error, Page, Result, now};
pub use hosts::HostNotes;
pub use incidents::Incident;
pub use investigations::{Draft, Investigation, Note, Remark};
pub use leases::LEASE_LASTS;
pub use outbox::Delivery;
pub use requests::Request;
pub use tokens::{Issued, NewToken, Role, Token};
pub use turns::{Job, Turn};
