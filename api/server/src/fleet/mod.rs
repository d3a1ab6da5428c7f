//! The fleet of enrolled agents: who they are, and whether their hosts' records are arriving.
//!
//! When records are not arriving, the fleet makes answers show a gap, and later raises an alert.
//! The routes that agents call are in `routes::agent_protocol`.

mod enrolment;
mod monitor;
mod registry;
mod status;
mod tracker;

pub(crate) use self::registry::{AgentSession, Fleet};
pub(crate) use self::status::AgentHealth;
pub use self::status::{AgentState, AgentStatus};
pub(crate) use self::tracker::{HelloVerdict, Owner};
