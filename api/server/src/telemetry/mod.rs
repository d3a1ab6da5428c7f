//! The server's OpenTelemetry signals: metrics, request spans and lifecycle events.
//!
//! These leave the machine, so none of them may contain recorded text or what anyone has asked.
//! That is why they are kept apart from `tracing`, whose messages go only to standard error.
//! `docs/telemetry.md` lists them.

mod gauges;
mod instruments;
mod lasting_error;
mod providers;
mod requests;
mod signals;

pub(crate) use self::instruments::UploadLabel;
pub(crate) use self::lasting_error::LastingError;
pub(crate) use self::requests::observe_request;
pub(crate) use self::signals::{LifecycleEvent, Telemetry};
