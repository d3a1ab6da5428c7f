//! All that reaches the terminal passes here, so that recorded text cannot control it.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use backtrail_graph::text::escape_for_terminal;
use serde::Serialize;

use crate::args::Format;

/// Standard output.
pub struct Output(BufWriter<StdoutLock<'static>>);

impl Output {
    pub fn new() -> Self {
        Self(BufWriter::new(io::stdout().lock()))
    }

    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        writeln!(self.0, "{}", escape_for_terminal(&text.to_string()))
    }

    /// One line. JSON lets DEL, C1 controls and direction marks stand, and a terminal obeys them.
    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        let text = serde_json::to_string(value)?;
        if escape_for_terminal(&text).len() == text.len() {
            return writeln!(self.0, "{text}");
        }
        for character in text.chars() {
            if character < '\x7f' {
                self.0.write_all(&[character as u8])?;
            } else {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    write!(self.0, "\\u{unit:04x}")?;
                }
            }
        }
        writeln!(self.0)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Prints a result as JSON, or as the lines that `text` makes of it.
pub fn print<T: Serialize>(
    format: Format,
    value: &T,
    text: impl FnOnce(&T) -> Vec<String>,
) -> io::Result<()> {
    let mut output = Output::new();
    match format {
        Format::Text => text(value).iter().try_for_each(|line| output.line(line))?,
        _ => output.json(value)?,
    }
    output.finish()
}

/// One line on standard error.
pub fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "backtrail: {}", escape_for_terminal(&text.to_string()));
}
