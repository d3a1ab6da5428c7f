//! Decides whether the server can verify a log that an agent begins, and if not, whether that is suspicious.
//!
//! An agent can always claim that the server has lost a log's start, so the server goes by its own state.
//! The inbox has a *marker* for each sender whose log the server has had under its present key. A backup does
//! not copy the inbox, and a new enrolment is a new sender. So the marker is absent exactly when the
//! server has a reason of its own to be missing something, and the first log that it can open ends that.

use std::sync::Arc;

use backtrail_event::Header;
use backtrail_event::seal::SecretKey;
use backtrail_graph::{Graph, Mail, Result};

use super::Upload;
use super::stream::Stream;
use crate::recording::Unverifiable;

/// A row of the inbox that holds the server's public key.
pub(super) struct Marker {
    name: String,
    public_key: Vec<u8>,
}

impl Marker {
    pub fn new(sender: &str, key: &SecretKey) -> Self {
        Self { name: format!("sender/{sender}"), public_key: key.public().to_string().into_bytes() }
    }

    pub fn mail(&self) -> Mail<'_> {
        Mail::Bookmark(&self.name, Some(self.public_key.clone()))
    }
}

pub(super) struct Admission {
    pub unverifiable: Option<Unverifiable>,
    /// Whether the sender's marker is to be written together with the log's first piece.
    pub marks_sender: bool,
}

/// `upload` is the first piece of a recording, and `streams` are its host's other streams.
pub(super) fn admit(
    graph: &Graph,
    key: &SecretKey,
    upload: &Upload,
    header: &Header,
    streams: &[Arc<Stream>],
) -> Result<Admission> {
    let Some(seal) = &header.seal else {
        return Ok(Admission { unverifiable: None, marks_sender: false });
    };
    let opens = seal.opens_with(key);
    if opens && !upload.is_continuation {
        return Ok(Admission { unverifiable: None, marks_sender: true });
    }
    let marker = Marker::new(&upload.sender, key);
    let knows_sender = match graph.bookmark(&marker.name)? {
        Some(public_key) => public_key == marker.public_key,
        // A stream that came with an upgrade or a migration has no marker until it is closed.
        None => {
            streams.iter().any(|it| it.label.sender == upload.sender && it.label.is_verifiable())
        }
    };
    let cause = if knows_sender { Unverifiable::Unexplained } else { Unverifiable::Expected };
    Ok(Admission { unverifiable: Some(cause), marks_sender: opens })
}
