//! Finds the password in a login of the form `user:password@host`, in URLs and in data source names.

use super::indicators::is_host;
use super::names::Secrecy;
use super::scan::Scan;
use super::text::{Text, is_listed, is_name_byte};

/// A user name of at least this length that contains a digit is taken for a token.
const MIN_TOKEN_BYTES: usize = 24;

impl Scan<'_> {
    /// Hides the password or the token in the login of each URL in `word`.
    pub(super) fn scan_urls(&mut self, word: Text) {
        for start in (3..=word.bytes.len()).filter(|&offset| word.bytes[..offset].ends_with(b"://"))
        {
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

    /// Hides the password of a URL that was truncated before its `@`, which shows in that the text
    /// after the colon is not a port. `scheme` ends with `://`, and `url` is what follows.
    fn scan_cut_login(&mut self, scheme: &[u8], url: Text) {
        let colon = url.run_end(0, |byte| is_name_byte(byte) || byte == b'%');
        // These schemes have a tag after the colon: `docker://alpine:latest`.
        let has_tag = scheme.ends_with(b"docker://") || scheme.ends_with(b"oci://");
        if url.bytes.get(colon) != Some(&b':') || has_tag || !self.ends_line(url) {
            return;
        }
        let after_colon = url.skip(colon + 1);
        let port = after_colon.slice(0..after_colon.run_end(0, |byte| !b"/?#".contains(&byte)));
        let fits_port = port.bytes.len() <= 5 || !port.bytes.iter().all(u8::is_ascii_digit);
        let is_placeholder = matches!(port.bytes, [] | b"%" | b"%s" | b"%d" | [b'{', .., b'}'])
            || port.bytes.eq_ignore_ascii_case(b"port");
        let is_address = fits_port && is_port(port)
            || is_placeholder
            || is_host(&url.bytes[..colon], Secrecy::Secret);
        if !is_address {
            self.hide(after_colon);
        }
    }

    /// Hides the password in the form that Go's MySQL driver takes, which has no scheme:
    /// `user:password@tcp(host)/db`.
    pub(super) fn scan_data_source_names(&mut self, word: Text) {
        let mut password = None;
        for offset in 1..word.bytes.len() {
            match word.bytes[offset..] {
                // The colons so far belong to a scheme or to another JSON field.
                [b':', b'/', b'/', ..] | [b'"', b':', ..] => password = None,
                [b':', ..] if word.bytes[offset - 1] != b'"' => {
                    password = password.or(Some(offset + 1))
                }
                [b'@', ..] => {
                    let end = word.run_end(offset + 1, is_name_byte);
                    // Splitting prose as shell text ends the word before the parenthesis.
                    let is_network = is_listed("tcp tcp4 tcp6 unix", &word.bytes[offset + 1..end])
                        && matches!(word.bytes.get(end), None | Some(b'('));
                    if let Some(start) = password.take_if(|_| is_network) {
                        self.hide(word.slice(start..offset));
                    }
                }
                _ => {}
            }
        }
    }
}

/// Returns the offset of the `@` that ends the login in `url`, which is the text after `://`.
fn login_end(url: Text) -> Option<usize> {
    let authority_end = |start| url.run_end(start, |byte| !b"/?#".contains(&byte));
    let last_at_sign = |end| url.bytes[..end].iter().rposition(|&byte| byte == b'@');
    let end = authority_end(0);
    last_at_sign(end).or_else(|| {
        // What follows the colon is a port, or else a password with a slash in it.
        let colon = url.run_end(0, |byte| is_name_byte(byte) || byte == b'%');
        if url.bytes.get(colon) != Some(&b':') || is_port(url.slice(colon + 1..end)) {
            return None;
        }
        let stop = (end..url.bytes.len()).find(|&offset| {
            matches!(url.bytes[offset..], [b'@' | b'"', ..] | [b':', b'/', b'/', ..])
        })?;
        (url.bytes[stop] == b'@').then(|| last_at_sign(authority_end(stop)))?
    })
}

/// Whether `text` is a port: a number, perhaps in a list or a string, or a variable.
fn is_port(text: Text) -> bool {
    let digits = text.run_end(0, |byte| byte.is_ascii_digit());
    text.bytes.starts_with(b"$")
        || digits > 0 && text.bytes.get(digits).is_none_or(|byte| b",.;\"')".contains(byte))
}
