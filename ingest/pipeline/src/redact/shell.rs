//! Splits a script into words and operators as a shell would, so that each command in it can be
//! scanned on its own. The text may have been truncated anywhere, even inside quotes.

use super::programs::SecretInput;
use super::scan::Scan;
use super::shell_pipeline::{Redirect, ShellPipeline};
use super::text::{Origin, Text, Word};

impl Scan<'_> {
    /// Scans a shell script. If the script reads a secret from its standard input, returns how.
    pub(super) fn scan_script(&mut self, text: Text) -> Option<SecretInput> {
        // A command line that was joined by spaces has lost the quotes around its JSON.
        self.scan_json_fields(text);
        let (_end, input) = self.scan_commands(text, 0, None);
        input
    }

    /// Scans commands from `offset` to the end of the text, or to the `closer` of a command
    /// substitution. Returns the offset at which it stopped, and the result for `scan_script`.
    fn scan_commands(
        &mut self,
        text: Text,
        mut offset: usize,
        closer: Option<u8>,
    ) -> (usize, Option<SecretInput>) {
        let mut pipeline = ShellPipeline::default();
        let mut parentheses = 0_usize;
        let mut in_comment = false;
        while let Some(&byte) = text.bytes.get(offset) {
            if Some(byte) == closer && parentheses == 0 {
                offset += 1;
                break;
            }
            let length = match text.bytes[offset..] {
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
                    1 + pipeline.end_line(self, text.skip(offset + 1))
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
                    let (word, end) = self.read_shell_word(text, offset, closer, in_comment);
                    // In `2>file`, the digits belong to the redirection and are not an argument.
                    let is_descriptor = text.bytes[offset..end].iter().all(u8::is_ascii_digit)
                        && matches!(text.bytes.get(end), Some(b'<' | b'>'));
                    if !is_descriptor {
                        pipeline.push(self, word);
                    }
                    end - offset
                }
            };
            offset += length;
        }
        (offset, pipeline.finish(self))
    }

    /// Reads the word that begins at `start`. Returns it without its quotes, and the offset of its
    /// end. Command substitutions in the word are scanned along the way.
    fn read_shell_word(
        &mut self,
        text: Text,
        start: usize,
        closer: Option<u8>,
        in_comment: bool,
    ) -> (Word, usize) {
        let mut word = Word::default();
        let mut quote = None;
        let mut offset = start;
        while let Some(&byte) = text.bytes.get(offset) {
            let is_delimiter = b" \t\r\n;&|()<>".contains(&byte) || Some(byte) == closer;
            // An apostrophe in a comment must not swallow the lines after it.
            if offset > start && (is_delimiter && quote.is_none() || in_comment && byte == b'\n') {
                break;
            }
            let is_literal = quote == Some(b'\'');
            let origin = text.origin(offset);
            offset += 1;
            match (byte, text.bytes.get(offset).copied()) {
                (b'\\', Some(b'\n')) if !is_literal => offset += 1,
                (b'\\', Some(next))
                    if quote.is_none() || !is_literal && b"\"\\$`".contains(&next) =>
                {
                    let Origin { span, expands } = text.origin(offset);
                    let start = if span.is_empty() { span.start } else { origin.span.start };
                    word.push(next, Origin { span: start..span.end, expands });
                    offset += 1;
                }
                // Bash's `$'...'` is a quote too.
                (b'$', Some(b'\'')) if quote.is_none() => {}
                (b'\'' | b'"', _) if quote.is_none_or(|quote| quote == byte) => {
                    quote = quote.xor(Some(byte));
                }
                (b'$', Some(b'(')) | (b'`', _) if !is_literal => {
                    // A `%` stands in for the substitution. It covers no bytes of the command line,
                    // so the command inside stays visible if the word is hidden.
                    let span = origin.span.start..origin.span.start;
                    word.push(b'%', Origin { span, expands: false });
                    let inside = if byte == b'`' { offset } else { offset + 1 };
                    let closer = if byte == b'`' { b'`' } else { b')' };
                    if let Some((end, _)) =
                        self.nest(|scan| scan.scan_commands(text, inside, Some(closer)))
                    {
                        offset = end;
                    }
                }
                _ => word.push(byte, Origin { expands: origin.expands || !is_literal, ..origin }),
            }
        }
        (word, offset)
    }
}
