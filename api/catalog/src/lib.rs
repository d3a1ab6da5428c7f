//! What Backtrail keeps beside the graph, in PostgreSQL or SQLite. Both get the same statements.

mod agents;
mod alerts;
mod database;
mod hosts;
mod incidents;
mod investigations;
mod leases;
mod locks;
mod outbox;
mod request_log;
mod sqlite_files;
mod to_postgres;
mod tokens;

pub use agents::Agent;
pub use alerts::{AlertFilter, MatchAttempt};
pub use database::{Catalog, Error, Page, Result, unique_now};
pub use hosts::HostNotes;
pub use incidents::Incident;
pub use investigations::{Investigation, InvestigationDraft, NewNote, Note};
pub use leases::LEASE_DURATION;
pub use locks::{LockGuard, LockName};
pub use outbox::Delivery;
pub use request_log::LoggedRequest;
pub use tokens::{IssuedToken, NewToken, Role, Token};
