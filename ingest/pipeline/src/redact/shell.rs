//! Splits text into words and operators as a shell would. Text may end anywhere, inside quotes too.

use super::programs::SecretInput;
use super::scan::Scan;
use super::shell_pipeline::{Redirect, ShellPipeline};
use super::text::{Origin, Text, Word};

impl Scan<'_> {
    /// Scans shell text. Returns whether it reads a secret from its standard input.
    pub(super) fn scan_script(&mut self, text: Text) -> Option<SecretInput> {
        // A command line that was joined by spaces has lost the quotes around its JSON.
        self.scan_json_fields(text);
        self.scan_commands(text, 0, None).1
    }

    /// Scans commands from `at` up to the `closer` of a substitution. Also returns where it stopped.
    fn scan_commands(
        &mut self,
        text: Text,
        mut at: usize,
        closer: Option<u8>,
    ) -> (usize, Option<SecretInput>) {
        let mut pipeline = ShellPipeline::default();
        let mut parentheses = 0_usize;
        let mut in_comment = false;
        while let Some(&byte) = text.bytes.get(at) {
            if Some(byte) == closer && parentheses == 0 {
                at += 1;
                break;
            }
            let length = match text.bytes[at..] {
                [b' ' | b'\t' | b'\r', ..] | [b'&', b'>', ..] => 1,
                [b'\\', b'\n', ..] => 2,
                [b'<', b'<', b'<', ..] => pipeline.redirect(Redirect::HereString, 3),
                [b'<', b'<', b'-', ..] => pipeline.redirect(Redirect::HereDocument, 3),
                [b'<', b'<', ..] => pipeline.redirect(Redirect::HereDocument, 2),
                [b'<' | b'>', b'&', ..] => pipeline.redirect(Redirect::File, 2),
                [b'<' | b'>', ..] => pipeline.redirect(Redirect::File, 1),
                [b'|', b'|', ..] => {
                    pipeline.end(self);
                    2
                }
                [b'|', ..] => {
                    pipeline.end_command(self);
                    1
                }
                [b';' | b'&', ..] => {
                    pipeline.end(self);
                    1
                }
                [b'\n', ..] => {
                    in_comment = false;
                    1 + pipeline.end_line(self, text.skip(at + 1))
                }
                [b'(', ..] => {
                    parentheses += 1;
                    pipeline.open_group(self);
                    1
                }
                [b')', ..] => {
                    parentheses = parentheses.saturating_sub(1);
                    pipeline.close_group(self);
                    1
                }
                _ => {
                    in_comment |= byte == b'#';
                    let (word, end) = self.read_shell_word(text, at, closer, in_comment);
                    let is_descriptor = text.bytes[at..end].iter().all(u8::is_ascii_digit)
                        && matches!(text.bytes.get(end), Some(b'<' | b'>'));
                    if !is_descriptor {
                        pipeline.push(self, word);
                    }
                    end - at
                }
            };
            at += length;
        }
        (at, pipeline.finish(self))
    }

    /// Reads the word that begins at `start`, and returns it with its end.
    fn read_shell_word(
        &mut self,
        text: Text,
        start: usize,
        closer: Option<u8>,
        in_comment: bool,
    ) -> (Word, usize) {
        let mut word = Word::default();
        let mut quote = None;
        let mut at = start;
        while let Some(&byte) = text.bytes.get(at) {
            let is_delimiter = b" \t\r\n;&|()<>".contains(&byte) || Some(byte) == closer;
            // An apostrophe in a comment must not swallow the lines after it.
            if at > start && (is_delimiter && quote.is_none() || in_comment && byte == b'\n') {
                break;
            }
            let is_literal = quote == Some(b'\'');
            let origin = text.origin(at);
            at += 1;
            match (byte, text.bytes.get(at).copied()) {
                (b'\\', Some(b'\n')) if !is_literal => at += 1,
                (b'\\', Some(next))
                    if quote.is_none() || !is_literal && b"\"\\$`".contains(&next) =>
                {
                    let Origin { span, expands } = text.origin(at);
                    let start = if span.is_empty() { span.start } else { origin.span.start };
                    word.push(next, Origin { span: start..span.end, expands });
                    at += 1;
                }
                // Bash's `$'...'` is a quote too.
                (b'$', Some(b'\'')) if quote.is_none() => {}
                (b'\'' | b'"', _) if quote.is_none_or(|quote| quote == byte) => {
                    quote = quote.xor(Some(byte));
                }
                (b'$', Some(b'(')) | (b'`', _) if !is_literal => {
                    // The placeholder covers no bytes, so hiding the word leaves the command in it.
                    let span = origin.span.start..origin.span.start;
                    word.push(b'%', Origin { span, expands: false });
                    let (inside, closer) = if byte == b'`' { (at, b'`') } else { (at + 1, b')') };
                    at = self
                        .nest(|scan| scan.scan_commands(text, inside, Some(closer)).0)
                        .unwrap_or(at);
                }
                _ => word.push(byte, Origin { expands: origin.expands || !is_literal, ..origin }),
            }
        }
        (word, at)
    }
}
