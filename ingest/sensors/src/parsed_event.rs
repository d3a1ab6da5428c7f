//! The item that a [`Reader`](crate::Reader) yields: a sensor event, and where it came from.

use std::sync::Arc;

use crate::{Format, SensorEvent};

pub struct ParsedEvent {
    pub format: Format,
    /// The host that the log names for this event, if it names one.
    pub host: Option<Arc<str>>,
    pub event: Box<SensorEvent>,
    /// Whether this counts as an event of the log. The others describe an event's parent
    /// processes, or carry a sensor's notice that it lost records.
    pub is_primary: bool,
}
