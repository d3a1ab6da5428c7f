//! Finds the secrets that their own shape identifies: tokens with known prefixes, webhook URLs and
//! private keys. The regular expressions are in `rules.toml`.

use std::ops::Range;

use super::indicators::{is_host, is_path};
use super::names::Secrecy;
use super::rules::RULES;
use super::scan::Scan;
use super::text::{Text, is_name_byte};

/// How far to look on each side of a token for the path or host name that it may be part of.
const MAX_CONTEXT_BYTES: usize = 256;

impl Scan<'_> {
    /// Hides the secrets in `line`, which is the whole command line, because a private key may span
    /// several arguments.
    pub(super) fn scan_shapes(&mut self, line: Text) {
        let regex = &RULES.shapes;
        if !regex.is_match(line.bytes) {
            return;
        }
        for captures in regex.captures_iter(line.bytes) {
            // In a pattern with a group, only the group is the secret. A token has none.
            if let Some(secret) = captures.get_group(1) {
                self.conceal(line.slice(secret.range()), Secrecy::Secret);
            } else if let Some(token) = captures.get_match()
                && is_token(line.bytes, token.range())
            {
                self.hide(line.slice(token.range()));
            }
        }
    }
}

/// Whether a match is really a token, and not an identifier, a file or a host that looks like one.
fn is_token(line: &[u8], token: Range<usize>) -> bool {
    if !line[token.clone()].iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()) {
        return false;
    }
    let in_path = |byte: &&u8| is_name_byte(**byte) || b"/~".contains(byte);
    let before =
        line[..token.start].iter().rev().take(MAX_CONTEXT_BYTES).take_while(in_path).count();
    let after = line[token.end..].iter().take(MAX_CONTEXT_BYTES).take_while(in_path).count();
    let context = &line[token.start - before..token.end + after];
    match context.strip_prefix(b"//") {
        Some(url) => {
            let host = url.split(|&byte| byte == b'/').next().unwrap_or_default();
            // `before` also counts the two slashes.
            let is_in_host = before < host.len() + 2;
            !(is_in_host && is_host(host, Secrecy::Secret))
        }
        None => !is_path(context, Secrecy::Secret) && !is_host(context, Secrecy::Secret),
    }
}
