//! Finds the password in `user:password@host`.

use super::indicators::is_host;
use super::names::Secrecy;
use super::scan::Scan;
use super::text::{Text, is_listed, is_name_byte};

/// A user's name of this length, with a digit in it, is taken for a token.
const MIN_TOKEN_BYTES: usize = 24;

impl Scan<'_> {
    pub(super) fn scan_urls(&mut self, word: Text) {
        for start in (3..=word.bytes.len()).filter(|&at| word.bytes[..at].ends_with(b"://")) {
            let url = word.skip(start);
            let Some(end) = login_end(url) else {
                self.scan_cut_login(&word.bytes[..start], url);
                continue;
            };
            let login = url.slice(0..end);
            if let Some(password) = login.after(b':') {
                self.hide(password);
            }
            // Git hosts take a token in place of the user.
            let user = login.slice(0..login.run_end(0, |byte| byte != b':'));
            let is_token = user.bytes.iter().all(|&byte| is_name_byte(byte) && byte != b'.');
            if is_token
                && user.bytes.len() >= MIN_TOKEN_BYTES
                && user.bytes.iter().any(u8::is_ascii_digit)
            {
                self.hide(user);
            }
        }
    }

    /// Hides the password of a URL that was cut before its `@`. What follows the colon is then no
    /// port. `scheme` ends with `://`.
    fn scan_cut_login(&mut self, scheme: &[u8], url: Text) {
        let colon = url.run_end(0, |byte| is_name_byte(byte) || byte == b'%');
        // These schemes have a tag after the colon: `docker://alpine:latest`.
        let has_tag = scheme.ends_with(b"docker://") || scheme.ends_with(b"oci://");
        if url.bytes.get(colon) != Some(&b':') || has_tag || !self.ends_line(url) {
            return;
        }
        let rest = url.skip(colon + 1);
        let port = rest.slice(0..rest.run_end(0, |byte| !b"/?#".contains(&byte)));
        let fits_port = port.bytes.len() <= 5 || !port.bytes.iter().all(u8::is_ascii_digit);
        let is_placeholder = matches!(port.bytes, [] | b"%" | b"%s" | b"%d" | [b'{', .., b'}'])
            || port.bytes.eq_ignore_ascii_case(b"port");
        let is_address = fits_port && is_port(port)
            || is_placeholder
            || is_host(&url.bytes[..colon], Secrecy::Secret);
        if !is_address {
            self.hide(rest);
        }
    }

    /// Go's MySQL driver needs no scheme: `user:password@tcp(host)/db`.
    pub(super) fn scan_data_source_names(&mut self, word: Text) {
        let mut password = None;
        for at in 1..word.bytes.len() {
            match word.bytes[at..] {
                // The colons so far belong to a scheme or to another JSON field.
                [b':', b'/', b'/', ..] | [b'"', b':', ..] => password = None,
                [b':', ..] if word.bytes[at - 1] != b'"' => password = password.or(Some(at + 1)),
                [b'@', ..] => {
                    let end = word.run_end(at + 1, is_name_byte);
                    // Splitting prose as shell text ends the word before the parenthesis.
                    let is_network = is_listed("tcp tcp4 tcp6 unix", &word.bytes[at + 1..end])
                        && matches!(word.bytes.get(end), None | Some(b'('));
                    if let Some(start) = password.take_if(|_| is_network) {
                        self.hide(word.slice(start..at));
                    }
                }
                _ => {}
            }
        }
    }
}

/// Where the `@` after the login stands in what follows `://`.
fn login_end(url: Text) -> Option<usize> {
    let authority_end = |start| url.run_end(start, |byte| !b"/?#".contains(&byte));
    let last_at = |end| url.bytes[..end].iter().rposition(|&byte| byte == b'@');
    let end = authority_end(0);
    last_at(end).or_else(|| {
        // What follows the colon is a port, or else a password with a slash in it.
        let colon = url.run_end(0, |byte| is_name_byte(byte) || byte == b'%');
        if url.bytes.get(colon) != Some(&b':') || is_port(url.slice(colon + 1..end)) {
            return None;
        }
        let stop = (end..url.bytes.len())
            .find(|&at| matches!(url.bytes[at..], [b'@' | b'"', ..] | [b':', b'/', b'/', ..]))?;
        (url.bytes[stop] == b'@').then(|| last_at(authority_end(stop)))?
    })
}

/// A number, perhaps in a list or a string, or a variable that stands for one.
fn is_port(text: Text) -> bool {
    let digits = text.run_end(0, |byte| byte.is_ascii_digit());
    text.bytes.starts_with(b"$")
        || digits > 0 && text.bytes.get(digits).is_none_or(|byte| b",.;\"')".contains(byte))
}
