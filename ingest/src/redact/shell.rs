//! Splits text as a shell would.

use super::command::Command;
use super::scan::{MAX_DEPTH, Scan};
use super::text::{Origin, Text};

impl Scan<'_> {
    /// Splits shell text into commands and words, up to the `closer` of a substitution. Returns
    /// where it stopped.
    pub(super) fn script(
        &mut self,
        text: Text,
        mut at: usize,
        closer: Option<u8>,
        depth: usize,
    ) -> usize {
        let (mut command, mut bytes, mut origins) = (Command::default(), Vec::new(), Vec::new());
        let (mut quote, mut in_word, mut in_comment, mut parentheses) =
            (None, false, false, 0usize);
        loop {
            let (byte, next) = (text.bytes.get(at).copied(), text.bytes.get(at + 1).copied());
            // An apostrophe in a comment must not swallow the lines after it.
            if in_comment && byte == Some(b'\n') {
                (quote, in_comment) = (None, false);
            }
            let is_end = byte.is_none() || byte == closer && quote.is_none() && parentheses == 0;
            let (byte, literal) = (byte.unwrap_or(b'\n'), quote == Some(b'\''));
            at += 1;
            match (byte, next) {
                _ if is_end || quote.is_none() && b" \t\r\n;&|()<>".contains(&byte) => {
                    if std::mem::take(&mut in_word) {
                        self.argument(
                            &mut command,
                            Text { bytes: &bytes, origins: &origins },
                            depth,
                        );
                        bytes.clear();
                        origins.clear();
                    }
                    match byte {
                        _ if is_end => return at.min(text.bytes.len()),
                        b' ' | b'\t' | b'\r' => {}
                        b'<' | b'>' => {
                            (command.expected, at) = (None, at + usize::from(next == Some(b'&')))
                        }
                        _ => command = Command::default(),
                    }
                    parentheses = (parentheses + usize::from(byte == b'('))
                        .saturating_sub(usize::from(byte == b')'));
                    continue;
                }
                (b'\\', Some(b'\n')) if !literal => {
                    at += 1;
                    continue;
                }
                (b'\\', Some(next)) if quote.is_none() || !literal && b"\"\\$`".contains(&next) => {
                    let Origin { span, expands } = text.origins[at].clone();
                    let start =
                        if span.is_empty() { span.start } else { text.origins[at - 1].span.start };
                    bytes.push(next);
                    origins.push(Origin { span: start..span.end, expands });
                    at += 1;
                }
                (b'\'' | b'"', _) if quote.is_none_or(|quote| quote == byte) => {
                    quote = quote.xor(Some(byte))
                }
                (b'$', Some(b'(')) | (b'`', _) if !literal && depth < MAX_DEPTH => {
                    // A stand-in that covers nothing, so hiding the word leaves the command in it.
                    let start = text.origins[at - 1].span.start;
                    bytes.push(b'%');
                    origins.push(Origin { span: start..start, expands: false });
                    let (inside, closer) = if byte == b'`' { (at, b'`') } else { (at + 1, b')') };
                    at = self.script(text, inside, Some(closer), depth + 1);
                }
                _ => {
                    in_comment |= byte == b'#' && !in_word;
                    let Origin { span, expands } = text.origins[at - 1].clone();
                    bytes.push(byte);
                    origins.push(Origin { span, expands: expands || !literal });
                }
            }
            in_word = true;
        }
    }
}
