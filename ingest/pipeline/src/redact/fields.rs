//! Finds the secrets that a name within the same word identifies: in assignments, HTTP headers, URL
//! queries and JSON.
//!
//! To *conceal* a value is to hide it, except for any paths, hosts, URLs or commands in it.

use super::names::{Secrecy, is_signature};
use super::programs::{SecretInput, is_header_flag, is_script_flag};
use super::scan::{Scan, is_scheme};
use super::text::{Text, closing_quote, field_end, is_listed, is_name_byte};

impl Scan<'_> {
    /// Scans a word that follows `flag`. If the word is a script that reads a secret from its standard
    /// input, returns how.
    pub(super) fn scan_word(&mut self, flag: &[u8], word: Text) -> Option<SecretInput> {
        // Git's `-c` takes a setting, and `http.extraHeader` has spaces in its value.
        let is_script = is_script_flag(flag) && !word.bytes.starts_with(b"http.");
        let has_spaces = word.bytes.iter().any(u8::is_ascii_whitespace);
        if is_script || has_spaces && !self.is_nested() && has_commands(flag, word.bytes) {
            return self.descend(word, Self::scan_script);
        }
        if !has_spaces && !word.bytes.iter().any(|byte| b"=:".contains(byte)) {
            return None;
        }
        if let Some((name, value)) = word.split_name(b'=') {
            return self.scan_assignment(name, value);
        }
        if self.redactor.uses_built_in && word.bytes.starts_with(b"pass:") && !has_spaces {
            self.conceal(word, Secrecy::Secret);
        } else if let Some((name, value)) = word.split_name(b':')
            && let Some(secrecy) = self.header_secrecy(flag, name.bytes)
        {
            let value = value.trim();
            let scheme_end = value.run_end(0, |byte| byte != b' ');
            let start = if is_scheme(&value.bytes[..scheme_end]) { scheme_end } else { 0 };
            self.conceal(value.skip(start).trim(), secrecy);
        } else if has_spaces {
            // This may be prose, so a program's name in it says nothing about the standard input.
            self.descend(word, Self::scan_script);
        } else {
            self.scan_embedded_assignments(word);
            self.scan_json_fields(word);
            if self.redactor.uses_built_in {
                self.scan_urls(word);
                self.scan_data_source_names(word);
            }
        }
        None
    }

    /// Scans a word of the form `name=value`.
    fn scan_assignment(&mut self, name: Text, value: Text) -> Option<SecretInput> {
        let Some(secrecy) = self.assigned_secrecy(name, value) else {
            return self.descend(value, |scan, value| scan.scan_word(name.bytes, value));
        };
        // A name in lower case may be the first of a list: `token=x&user=me`.
        let stands_alone = name.bytes[0] == b'-' || !name.bytes.iter().any(u8::is_ascii_lowercase);
        let end = if stands_alone { value.bytes.len() } else { field_end(value) };
        self.conceal(value.slice(0..end), secrecy);
        self.descend(value.skip(end), |scan, remainder| scan.scan_word(b"", remainder))
    }

    /// Conceals the secret values of `name=value` pairs anywhere in a word.
    fn scan_embedded_assignments(&mut self, word: Text) {
        let mut offset = 0;
        while offset < word.bytes.len() {
            let in_query = offset > 0 && b"?&".contains(&word.bytes[offset - 1]);
            let name = word.slice(offset..word.run_end(offset, is_name_byte));
            offset += name.bytes.len() + 1;
            if word.bytes.get(offset - 1) != Some(&b'=') {
                continue;
            }
            let remainder = word.skip(offset);
            let secrecy = if self.redactor.uses_built_in && in_query && is_signature(name.bytes) {
                Some(Secrecy::Secret)
            } else {
                self.assigned_secrecy(name, remainder)
            };
            if let Some(secrecy) = secrecy {
                let value = match remainder.bytes.first() {
                    Some(b'"' | b'\'') => 1..closing_quote(remainder.bytes),
                    _ => 0..field_end(remainder),
                };
                offset += value.end;
                self.conceal(remainder.slice(value), secrecy);
            }
        }
    }

    /// Conceals the secret values of `"name": "value"` anywhere in a text, and of `name: "value"`
    /// inside an object's braces.
    pub(super) fn scan_json_fields(&mut self, text: Text) {
        let mut offset = 0;
        while offset < text.bytes.len() {
            let name = text.slice(offset..text.run_end(offset, is_name_byte));
            let end = offset + name.bytes.len();
            let is_in_object =
                || matches!(text.bytes[..offset].trim_ascii_end().last(), Some(b'{' | b','));
            let after_colon = match text.bytes[end..] {
                _ if name.bytes.is_empty() => None,
                [b'"' | b'\'', b':', ..] => Some(end + 2),
                [b':', ..] if is_in_object() => Some(end + 1),
                _ => None,
            };
            offset = end + 1;
            let Some(after_colon) = after_colon else { continue };
            let start = text.run_end(after_colon, |byte| byte == b' ');
            let remainder = text.skip(start);
            if let [b'"' | b'\'', ..] = remainder.bytes
                && let Some(secrecy) = self.redactor.secrecy(name.bytes)
            {
                let value = remainder.slice(1..closing_quote(remainder.bytes));
                offset = start + value.bytes.len() + 2;
                // A script leaves its quotes to splice a variable in: `'{"token": "'$T'"}'`.
                if !matches!(value.bytes, [b'\''] | [b'\'', b'$', ..]) {
                    self.conceal(value, secrecy);
                }
            }
        }
    }

    /// Returns how surely `value` is a secret when it is assigned to `name`.
    fn assigned_secrecy(&self, name: Text, value: Text) -> Option<Secrecy> {
        // `PWD` is the working directory to a shell and the password to ODBC.
        let is_dir = name.bytes.eq_ignore_ascii_case(b"pwd") && value.bytes.starts_with(b"/");
        if is_dir { None } else { self.redactor.secrecy(name.bytes) }
    }

    /// Returns how surely the value after `name:` is a secret. `name` must look like an HTTP header
    /// or follow a header flag, because most other names before a colon are images, hosts or volumes.
    pub(super) fn header_secrecy(&self, flag: &[u8], name: &[u8]) -> Option<Secrecy> {
        let lower_case = name.to_ascii_lowercase();
        let is_header = is_header_flag(flag)
            || name.starts_with(b"-H")
            || lower_case.starts_with(b"x-")
            || is_listed("authorization proxy-authorization cookie", &lower_case);
        if is_header { self.redactor.secrecy(name) } else { None }
    }
}

/// Whether a word that begins with an assignment is a script, such as `TOKEN=x app; id`, and not a
/// variable whose value has spaces. After a flag that takes a variable, it never is.
fn has_commands(flag: &[u8], word: &[u8]) -> bool {
    !is_listed("env -e --env", flag)
        && word.split(|&byte| byte == b'=').next().is_some_and(|name| {
            name.len() < word.len()
                && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
        })
        && word.windows(2).any(|pair| matches!(pair, b"; " | b"&&" | b"| "))
        && word.contains(&b' ')
}
