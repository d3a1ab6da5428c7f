//! The HTTP machinery under the routes: the listener, authentication and access control, the
//! request log, extractors, and streamed responses.

pub(crate) mod access;
mod auth;
pub(crate) mod extract;
mod listener;
mod log_redaction;
pub(crate) mod policy;
mod request_log;
mod responder;

pub use self::auth::OWNER_NAME;
pub(crate) use self::auth::{Authenticator, SECRET_DIGITS, SECRET_PREFIX};
pub(crate) use self::listener::Listener;
pub(crate) use self::request_log::RequestLog;
pub(crate) use self::responder::Responder;
