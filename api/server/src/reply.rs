//! Sends an answer in pieces, as it is written out.

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, IntoResponseParts, Response};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

const PIECE_BYTES: usize = 128 << 10;
/// Room for all of a small answer, whose query then waits for no client.
const PIECES_AHEAD: usize = 48;
/// An answer holds its query's memory, so a client that does not read it is cut off.
const MAX_SENDING: Duration = Duration::from_secs(60);

pub struct Pieces {
    sender: mpsc::Sender<Option<Bytes>>,
    deadline: Instant,
}

impl Pieces {
    /// `None` is the proper end.
    fn send(&self, piece: Option<Bytes>) -> io::Result<()> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let sent = Handle::current().block_on(self.sender.send_timeout(piece, left));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Some(Bytes::copy_from_slice(bytes))).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Answers a request from a thread that may block.
pub struct Responder(oneshot::Sender<Response>);

impl Responder {
    pub fn new() -> (Self, oneshot::Receiver<Response>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }

    /// If writing stops early the connection is broken off, so that no part passes for the whole.
    pub fn send(
        self,
        head: impl IntoResponseParts,
        write: impl FnOnce(&mut BufWriter<Pieces>) -> io::Result<()>,
    ) {
        let ((sender, mut receiver), mut has_ended) = (mpsc::channel(PIECES_AHEAD), false);
        let pieces = futures_util::stream::poll_fn(move |context| match has_ended {
            true => std::task::Poll::Ready(None),
            false => receiver.poll_recv(context).map(|piece| {
                has_ended = !matches!(piece, Some(Some(_)));
                piece.ok_or(io::Error::from(io::ErrorKind::TimedOut)).transpose()
            }),
        });
        if self.0.send((head, Body::from_stream(pieces)).into_response()).is_ok() {
            let pieces = Pieces { sender, deadline: Instant::now() + MAX_SENDING };
            let mut output = BufWriter::with_capacity(PIECE_BYTES, pieces);
            let _ = write(&mut output).and_then(|()| output.into_inner()?.send(None));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_does_not_read_is_cut_off() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (_inside, (sender, _unread)) = (runtime.enter(), mpsc::channel(1));
        let mut pieces = Pieces { sender, deadline: Instant::now() };
        pieces.write_all(b"this has room").unwrap();
        assert_eq!(pieces.write_all(b"no more").unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }
}
