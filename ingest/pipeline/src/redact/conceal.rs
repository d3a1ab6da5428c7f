//! Hides a value that a rule has called secret, but not the indicators in it.
//!
//! Every rule ends here. So a process gains little by putting `--token` before what it wants to
//! keep out of the store.

use super::indicators::{find_command, find_indicator, is_harmless};
use super::names::Secrecy;
use super::programs::SecretInput;
use super::scan::Scan;
use super::text::{Text, is_blank};

impl Scan<'_> {
    pub(super) fn conceal(&mut self, value: Text, secrecy: Secrecy) {
        if secrecy == Secrecy::Configured {
            return self.hide(value);
        }
        if is_harmless(value.bytes, secrecy) {
            return;
        }
        // OpenSSL writes a literal password as `pass:SECRET`.
        let mut value = if value.bytes.starts_with(b"pass:") { value.skip(5) } else { value };
        if let Some(start) = find_command(value.bytes) {
            self.descend(value.skip(start), Self::scan_script);
            value = value.slice(0..start);
        }
        let mut secret_start = 0;
        let mut at = value.run_end(0, is_blank);
        while at < value.bytes.len() {
            let end = value.run_end(at, |byte| !is_blank(byte));
            if let Some(found) = find_indicator(&value.bytes[at..end], secrecy) {
                self.hide(value.slice(secret_start..at + found.start).trim());
                secret_start = at + found.end;
                // A URL can have secrets of its own.
                let indicator = value.slice(at + found.start..secret_start);
                self.descend(indicator, |scan, text| scan.scan_word(b"", text));
            }
            at = value.run_end(end, is_blank);
        }
        self.hide(value.skip(secret_start).trim());
    }

    /// Hides what a program reads from its standard input, line by line.
    pub(super) fn conceal_lines(&mut self, mut text: Text, input: SecretInput) {
        while !text.bytes.is_empty() {
            let line_break = (0..text.bytes.len()).find_map(|at| match text.bytes[at..] {
                [b'\n', ..] => Some(at..at + 1),
                [b'\\', b'n', ..] => Some(at..at + 2),
                _ => None,
            });
            let line_break = line_break.unwrap_or(text.bytes.len()..text.bytes.len());
            let line = text.slice(0..line_break.start);
            let secret = input.separator.and_then(|it| line.after(it)).unwrap_or(line);
            if !input.is_one_word || !secret.bytes.contains(&b' ') {
                self.conceal(secret, Secrecy::Secret);
            }
            text = text.skip(line_break.end);
        }
    }
}
