//! Streams a response from a blocking thread, in chunks as it is serialised, so that a large answer
//! is never in memory a second time as text.

use std::io::{self, BufWriter, Write};
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, IntoResponseParts, Response};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

const CHUNK_BYTES: usize = 128 << 10;
/// The capacity of the channel. All of a small answer fits, so its query waits for no client.
const MAX_QUEUED_CHUNKS: usize = 48;
/// How long a client may take to read a response, which holds its query's memory meanwhile.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

enum Chunk {
    Data(Bytes),
    /// The body is complete. A channel that closes without this means that writing has failed.
    End,
}

/// The blocking end of a streamed body.
pub(crate) struct BodyWriter {
    sender: mpsc::Sender<Chunk>,
    deadline: Instant,
}

impl BodyWriter {
    fn send(&self, chunk: Chunk) -> io::Result<()> {
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        let sent = Handle::current().block_on(self.sender.send_timeout(chunk, time_left));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Chunk::Data(Bytes::copy_from_slice(bytes)))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns the body that a [`BodyWriter`] feeds. Without [`Chunk::End`] it ends in an error, which
/// breaks the connection off, so that no part of an answer passes for the whole.
fn streamed_body(mut receiver: mpsc::Receiver<Chunk>) -> Body {
    let mut has_ended = false;
    Body::from_stream(futures_util::stream::poll_fn(move |context| {
        if has_ended {
            return Poll::Ready(None);
        }
        let chunk = ready!(receiver.poll_recv(context));
        has_ended = !matches!(chunk, Some(Chunk::Data(_)));
        Poll::Ready(match chunk {
            Some(Chunk::Data(bytes)) => Some(Ok(bytes)),
            Some(Chunk::End) => None,
            None => Some(Err(io::Error::from(io::ErrorKind::TimedOut))),
        })
    }))
}

/// Answers one request from a thread that may block.
pub(crate) struct Responder {
    response_sender: oneshot::Sender<Response>,
}

impl Responder {
    /// Returns a responder, and the receiver on which the handler awaits the response.
    pub fn new() -> (Self, oneshot::Receiver<Response>) {
        let (response_sender, response_receiver) = oneshot::channel();
        (Self { response_sender }, response_receiver)
    }

    /// Hands the response to the handler, and then blocks while `write_body` writes its body.
    pub fn send(
        self,
        headers: impl IntoResponseParts,
        write_body: impl FnOnce(&mut BufWriter<BodyWriter>) -> io::Result<()>,
    ) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_CHUNKS);
        let response = (headers, streamed_body(receiver)).into_response();
        if self.response_sender.send(response).is_ok() {
            let writer = BodyWriter { sender, deadline: Instant::now() + SEND_TIMEOUT };
            let mut output = BufWriter::with_capacity(CHUNK_BYTES, writer);
            let _ = write_body(&mut output).and_then(|()| output.into_inner()?.send(Chunk::End));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_does_not_read_is_cut_off() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _runtime_context = runtime.enter();
        let (sender, _unread) = mpsc::channel(1);
        let mut writer = BodyWriter { sender, deadline: Instant::now() };
        writer.write_all(b"this has room").unwrap();
        assert_eq!(writer.write_all(b"no more").unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }
}
