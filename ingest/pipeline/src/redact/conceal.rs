//! Hides a value that a rule has classified as secret, except for the indicators in it.
//!
//! Every rule that goes by a name or a program ends here. So a process gains little by putting
//! `--token` before a path, a host or a command that it wants to keep out of the store.
//!
//! *Indicators* are the values that a responder needs to see, such as paths, hosts and URLs.

use super::indicators::{find_command, find_indicator, is_harmless};
use super::names::Secrecy;
use super::programs::SecretInput;
use super::scan::Scan;
use super::text::{Text, is_blank};

impl Scan<'_> {
    /// Hides `value`, except for the indicators and commands in it, which are scanned in turn. A
    /// value under a name that the user has configured is hidden whole.
    pub(super) fn conceal(&mut self, value: Text, secrecy: Secrecy) {
        if secrecy == Secrecy::Configured {
            self.hide(value);
            return;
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
        let mut offset = value.run_end(0, is_blank);
        while offset < value.bytes.len() {
            let end = value.run_end(offset, |byte| !is_blank(byte));
            if let Some(found) = find_indicator(&value.bytes[offset..end], secrecy) {
                self.hide(value.slice(secret_start..offset + found.start).trim());
                secret_start = offset + found.end;
                // A URL can have secrets of its own.
                let indicator = value.slice(offset + found.start..secret_start);
                self.descend(indicator, |scan, text| scan.scan_word(b"", text));
            }
            offset = value.run_end(end, is_blank);
        }
        self.hide(value.skip(secret_start).trim());
    }

    /// Conceals each line of the text that a program reads from its standard input. A literal `\n`
    /// counts as a line break, as `printf` and `echo -e` make it one.
    pub(super) fn conceal_lines(&mut self, mut text: Text, input: SecretInput) {
        while !text.bytes.is_empty() {
            let line_break = (0..text.bytes.len()).find_map(|offset| match text.bytes[offset..] {
                [b'\n', ..] => Some(offset..offset + 1),
                [b'\\', b'n', ..] => Some(offset..offset + 2),
                _ => None,
            });
            let line_break = line_break.unwrap_or(text.bytes.len()..text.bytes.len());
            let line = text.slice(0..line_break.start);
            let secret =
                input.separator.and_then(|separator| line.after(separator)).unwrap_or(line);
            if !input.is_one_word || !secret.bytes.contains(&b' ') {
                self.conceal(secret, Secrecy::Secret);
            }
            text = text.skip(line_break.end);
        }
    }
}
