//! The error for input that cannot be read as an alert.

/// Says why an alert, or a whole batch, is refused.
#[derive(Debug, thiserror::Error)]
#[error("{}{reason}", field.as_ref().map(|field| format!("the field `{field}` ")).unwrap_or_default())]
pub struct MalformedAlert {
    /// The path of the field that is at fault, such as `[2].output_fields.proc.pid`.
    pub field: Option<String>,
    /// A whole sentence, or with a `field`, the rest of a sentence about that field.
    pub reason: String,
}

impl MalformedAlert {
    pub(crate) fn without_field(reason: impl Into<String>) -> Self {
        Self { field: None, reason: reason.into() }
    }
}
