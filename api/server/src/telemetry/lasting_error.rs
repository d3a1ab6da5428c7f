//! Lets a periodic job log an error once, however many rounds it lasts.

use std::fmt::Display;

/// The message of the error that a job's last round ended with, if any.
#[derive(Default)]
pub(crate) struct LastingError {
    message: Option<String>,
}

impl LastingError {
    /// Records how a round ended. Returns the message of its error, with all causes, unless the
    /// round before ended with the same one.
    pub fn update(&mut self, error: Option<impl Display>) -> Option<&str> {
        let message = error.map(|error| format!("{error:#}"));
        if message == self.message {
            return None;
        }
        self.message = message;
        self.message.as_deref()
    }
}
