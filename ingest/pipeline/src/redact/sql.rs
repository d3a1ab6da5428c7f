//! Finds the passwords in SQL statements on a command line, as in `psql -c "ALTER USER ..."`.

use super::names::Secrecy;
use super::scan::Scan;
use super::text::{Text, closing_quote, is_listed, is_name_byte};

impl Scan<'_> {
    /// Hides the string after `PASSWORD` or `IDENTIFIED BY`. Other strings are skipped, because in a
    /// script they are scanned later as words, without their quotes.
    pub(super) fn scan_sql(&mut self, text: Text) {
        if !text.bytes.iter().any(|byte| b"'\"".contains(byte)) {
            return;
        }
        // `password` counts only inside a statement. In `grep password 'file'`, a file follows it.
        let mut in_statement = false;
        let mut follows_identified = false;
        let mut sets_password = false;
        // Whether the next string is a password.
        let mut expects_password = false;
        let mut previous_token = Vec::new();
        let mut offset = 0;
        while let Some(&byte) = text.bytes.get(offset) {
            match byte {
                b'\'' | b'"' => {
                    let end = string_end(text.bytes, offset);
                    if std::mem::take(&mut expects_password) {
                        self.conceal(text.slice(offset + 1..end), Secrecy::Secret);
                    }
                    offset = end;
                }
                b'\\' => offset += 1,
                b';' | b'|' | b'&' => {
                    in_statement = false;
                    follows_identified = false;
                    sets_password = false;
                    expects_password = false;
                }
                // This handles `SET PASSWORD FOR 'user' = 'secret'`.
                b'=' => expects_password |= std::mem::take(&mut sets_password),
                _ if is_name_byte(byte) => {
                    let end = text.run_end(offset, is_name_byte);
                    let token = text.bytes[offset..end].to_ascii_lowercase();
                    // `mysql -e` may have the statement attached.
                    let verb = token.strip_prefix(b"-e").unwrap_or(&token);
                    sets_password |= previous_token == b"set" && token == b"password";
                    in_statement |= sets_password || is_listed("create alter grant", verb);
                    follows_identified |= token == b"identified";
                    expects_password = match &token[..] {
                        b"password" => in_statement,
                        b"by" => std::mem::take(&mut follows_identified),
                        // These are the prefixes of escaped and national strings, as in `E'...'`.
                        b"e" | b"n" => expects_password,
                        _ => false,
                    };
                    previous_token = token;
                    offset = end - 1;
                }
                _ => {}
            }
            offset += 1;
        }
    }
}

/// Returns the offset of the quote that closes the string at `start`. A doubled quote does not.
fn string_end(text: &[u8], start: usize) -> usize {
    let mut end = start + closing_quote(&text[start..]);
    while text.get(end + 1) == Some(&text[start]) {
        end += 1 + closing_quote(&text[end + 1..]);
    }
    end
}
