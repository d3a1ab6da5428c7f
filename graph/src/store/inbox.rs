//! What agents have sent and the slices on disk do not hold yet. Its bytes mean nothing to the store.
//!
//! A *stream* is pieces that follow one another. Its *bookmark* says how far it has been read, and
//! commits together with the slice that was made of that, and with the deletion of those pieces.

use std::ops::ControlFlow::Continue;

use super::backend::{Row, Table};
use super::{Graph, Original, keys};
use crate::Result;

/// A row to write, or with `None` to delete. Each names its stream.
pub enum Mail<'a> {
    Piece(&'a str, u64, Option<Vec<u8>>),
    /// What the stream is.
    Label(&'a str, Option<Vec<u8>>),
    Bookmark(&'a str, Option<Vec<u8>>),
    /// What stays of some pieces.
    Original(Original<'a>),
}

impl Mail<'_> {
    pub(super) fn rows(self) -> Vec<Row> {
        let (key, value) = match self {
            Mail::Original(original) => return original.rows().into(),
            Mail::Piece(stream, offset, value) => (keys::piece(stream, offset), value),
            Mail::Label(stream, value) => (keys::manifest(keys::LABEL, stream.as_bytes()), value),
            Mail::Bookmark(stream, value) => {
                (keys::manifest(keys::BOOKMARK, stream.as_bytes()), value)
            }
        };
        vec![Row { table: Table::Inbox, key, value }]
    }
}

impl Graph {
    /// All or nothing, and durable.
    pub fn receive(&self, mail: Vec<Mail<'_>>) -> Result<()> {
        self.0.backend.write(&Vec::from_iter(mail.into_iter().flat_map(Mail::rows)))?;
        self.sync()
    }

    /// The one that starts at `offset`.
    pub fn piece(&self, stream: &str, offset: u64) -> Result<Option<Vec<u8>>> {
        self.mail(Mail::Piece(stream, offset, None))
    }

    pub fn bookmark(&self, stream: &str) -> Result<Option<Vec<u8>>> {
        self.mail(Mail::Bookmark(stream, None))
    }

    /// Of all streams.
    pub fn labels(&self) -> Result<Vec<Vec<u8>>> {
        let (mut labels, range) = (Vec::new(), keys::starting_with(vec![keys::LABEL]));
        self.0.backend.scan(Table::Inbox, &[range], &mut |_, _, label| {
            labels.push(label.to_vec());
            Ok(Continue(()))
        })?;
        Ok(labels)
    }

    fn mail(&self, which: Mail<'_>) -> Result<Option<Vec<u8>>> {
        Ok(self.0.backend.get(Table::Inbox, &[which.rows().remove(0).key])?.pop().flatten())
    }
}
