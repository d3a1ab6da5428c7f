//! Finds secrets by their shape: token prefixes, webhook URLs and private keys.

use std::ops::Range;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;

use super::indicators::{is_host, is_path};
use super::names::Secrecy;
use super::rules::RULES;
use super::scan::Scan;
use super::text::{Text, is_name_byte};

/// How far to look on each side of a token for the path or host name that it may be part of.
const MAX_CONTEXT_BYTES: usize = 256;

/// One automaton for all shapes, so that a command line without any is read once.
pub(super) struct Shapes(Regex);

impl Shapes {
    pub fn new(tokens: &[String], patterns: &[String]) -> Self {
        let mut all = vec![format!(r"\b(?:{})", tokens.join("|"))];
        all.extend_from_slice(patterns);
        let regex = Regex::builder()
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .configure(Regex::config().utf8_empty(false))
            .build_many(&all)
            .expect("the built-in patterns are valid");
        Self(regex)
    }
}

impl Scan<'_> {
    /// Takes the whole command line, because a private key may span arguments.
    pub(super) fn scan_shapes(&mut self, line: Text) {
        let Shapes(regex) = &RULES.shapes;
        if !regex.is_match(line.bytes) {
            return;
        }
        for captures in regex.captures_iter(line.bytes) {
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

/// Tells a token from an identifier, a file or a host whose name merely looks like one.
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
            let is_in_host = before < host.len() + 2;
            !(is_in_host && is_host(host, Secrecy::Secret))
        }
        None => !is_path(context, Secrecy::Secret) && !is_host(context, Secrecy::Secret),
    }
}
