//! Finds the passwords in SQL statements.

use super::names::Secrecy;
use super::scan::Scan;
use super::text::{Text, closing_quote, is_listed, is_name_byte};

impl Scan<'_> {
    /// Hides the string after `PASSWORD` or `IDENTIFIED BY`. Other strings are passed over: in shell
    /// text they come back as words, without their quotes.
    pub(super) fn scan_sql(&mut self, text: Text) {
        if !text.bytes.iter().any(|byte| b"'\"".contains(byte)) {
            return;
        }
        // Outside a statement, `grep password 'file'` names a file.
        let (mut in_statement, mut identified, mut expected) = (false, false, false);
        let (mut previous, mut sets_password, mut at) = (Vec::new(), false, 0);
        while let Some(&byte) = text.bytes.get(at) {
            match byte {
                b'\'' | b'"' => {
                    let end = string_end(text.bytes, at);
                    if std::mem::take(&mut expected) {
                        self.conceal(text.slice(at + 1..end), Secrecy::Secret);
                    }
                    at = end;
                }
                b'\\' => at += 1,
                b';' | b'|' | b'&' => {
                    (in_statement, identified, expected, sets_password) = Default::default()
                }
                // `SET PASSWORD FOR 'user' = 'secret'`.
                b'=' => expected |= std::mem::take(&mut sets_password),
                _ if is_name_byte(byte) => {
                    let end = text.run_end(at, is_name_byte);
                    let token = text.bytes[at..end].to_ascii_lowercase();
                    // `mysql -e` may have the statement attached.
                    let verb = token.strip_prefix(b"-e").unwrap_or(&token);
                    sets_password |= previous == b"set" && token == b"password";
                    in_statement |= sets_password || is_listed("create alter grant", verb);
                    identified |= token == b"identified";
                    expected = match &token[..] {
                        b"password" => in_statement,
                        b"by" => std::mem::take(&mut identified),
                        // The prefixes of escaped and national strings.
                        b"e" | b"n" => expected,
                        _ => false,
                    };
                    (previous, at) = (token, end - 1);
                }
                _ => {}
            }
            at += 1;
        }
    }
}

/// Where the string that opens at `start` closes. A doubled quote is part of it.
fn string_end(text: &[u8], start: usize) -> usize {
    let mut end = start + closing_quote(&text[start..]);
    while text.get(end + 1) == Some(&text[start]) {
        end += 1 + closing_quote(&text[end + 1..]);
    }
    end
}
