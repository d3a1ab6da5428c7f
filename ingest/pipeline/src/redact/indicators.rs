//! Recognises *indicators*, the values that an incident responder needs to see whatever name stands
//! before them: paths, hosts, addresses, URLs, labelled hashes and commands. They are not redacted.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use super::names::Secrecy;
use super::rules::RULES;
use super::text::{basename, is_blank, is_name_byte};

/// Under an ambiguous name, a shorter value than this is not taken for a secret.
const MIN_SECRET_BYTES: usize = 6;
/// Under an ambiguous name, a shorter value of only letters is taken for a mode or a field's name.
const MIN_SECRET_WORD_BYTES: usize = 10;

/// Whether a value is harmless as a whole, although its name suggests a secret.
pub(super) fn is_harmless(value: &[u8], secrecy: Secrecy) -> bool {
    let is_public_key = || {
        let prefixes = ["ssh-rsa ", "ssh-ed25519 ", "ecdsa-sha2-", "-----BEGIN PUBLIC KEY"];
        prefixes.iter().any(|prefix| value.starts_with(prefix.as_bytes()))
    };
    let is_word = || {
        let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || b"-_".contains(byte);
        value.len() < MIN_SECRET_BYTES
            || value.len() < MIN_SECRET_WORD_BYTES && value.iter().all(is_letter)
    };
    match secrecy {
        Secrecy::Configured | Secrecy::Secret => false,
        Secrecy::Key => is_public_key() || matches!(value, b"true" | b"false" | b"0" | b"1"),
        Secrecy::Ambiguous => is_public_key() || is_word(),
    }
}

/// Returns the part of `word` that is an indicator, if any. `word` must contain no whitespace.
pub(super) fn find_indicator(word: &[u8], secrecy: Secrecy) -> Option<Range<usize>> {
    let is_location = if secrecy == Secrecy::Secret {
        // A password may well end in `.io` or `.sh`, so here a dot proves nothing.
        is_anchored_path(word) || is_unmistakable_endpoint(word)
    } else {
        is_path(word, secrecy) || is_endpoint(word, secrecy)
    };
    if is_location || is_digest(word) {
        return Some(0..word.len());
    }
    let separator = word.windows(3).position(|window| window == b"://")?;
    let before = word[..separator].iter().rev();
    let scheme_len = before.take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let tail_len = word[separator..].iter().take_while(|byte| !b"\"';".contains(byte)).count();
    let start = separator - scheme_len;
    let is_url = RULES.indicators.url_schemes.contains(&word[start..separator])
        || secrecy != Secrecy::Secret && scheme_len >= 2;
    is_url.then_some(start..separator + tail_len)
}

fn is_path_byte(byte: u8) -> bool {
    is_name_byte(byte) || !byte.is_ascii() || b"/~+*${}".contains(&byte)
}

/// Whether a word is a path that begins at a known place, such as `./`, `~/` or `/etc`. A Base64
/// secret can begin with a slash, so a slash alone is not enough.
fn is_anchored_path(word: &[u8]) -> bool {
    let word = word.strip_prefix(b"@").unwrap_or(word);
    let components: Vec<_> = word.splitn(3, |&byte| byte == b'/').collect();
    let is_anchored = match components[..] {
        [b"." | b".." | b"~" | b"$HOME" | b"${HOME}" | b"$PWD", _, ..] => true,
        [b"", root, ..] if RULES.indicators.root_directories.contains(root) => true,
        [b"", _, _] => !word.iter().any(u8::is_ascii_uppercase),
        _ => false,
    };
    is_anchored && word.iter().all(|&byte| is_path_byte(byte))
}

/// Whether a word is an anchored path, or has a name that is typical of a file.
pub(super) fn is_path(word: &[u8], secrecy: Secrecy) -> bool {
    let word = word.strip_prefix(b"@").unwrap_or(word);
    if !word.iter().all(|&byte| is_path_byte(byte)) {
        return false;
    }
    let extensions = &RULES.indicators.file_extensions;
    let has_capitals = word.iter().any(u8::is_ascii_uppercase);
    let name = basename(word);
    let has_extension = extension(name).is_some_and(|extension| extensions.contains(extension));
    let is_key_file = || {
        let is_absolute = word.starts_with(b"/") && !is_base64(word);
        is_absolute || word.contains(&b'/') && !has_capitals || name.starts_with(b"id_")
    };
    is_anchored_path(word) || has_extension || secrecy != Secrecy::Secret && is_key_file()
}

/// Whether a word looks more like Base64 than like a path. About two in five characters of Base64
/// are capitals, and few paths have half as many.
fn is_base64(word: &[u8]) -> bool {
    let capitals = word.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    capitals * 5 >= word.len() && !word.contains(&b'.')
}

fn extension(name: &[u8]) -> Option<&[u8]> {
    name.iter().rposition(|&byte| byte == b'.').map(|dot| &name[dot + 1..])
}

/// Whether a word is an IP address or a domain name. A password can have dots too, so under a
/// password's name the top-level domain must be a common one.
pub(super) fn is_host(word: &[u8], secrecy: Secrecy) -> bool {
    let is_domain = |top_level: &[u8]| {
        RULES.indicators.top_level_domains.contains(top_level)
            || secrecy != Secrecy::Secret
                && top_level.len() >= 2
                && top_level.iter().all(u8::is_ascii_lowercase)
                && !word.iter().any(u8::is_ascii_uppercase)
    };
    str::from_utf8(word).is_ok_and(|text| text.parse::<IpAddr>().is_ok())
        || word.iter().all(|&byte| is_name_byte(byte)) && extension(word).is_some_and(is_domain)
}

/// Whether a word is a host, with an optional port and path.
fn is_endpoint(word: &[u8], secrecy: Secrecy) -> bool {
    let authority = word.split(|&byte| byte == b'/').next().unwrap_or_default();
    let Ok(authority) = str::from_utf8(authority) else { return false };
    is_host(authority.as_bytes(), secrecy)
        || authority.parse::<SocketAddr>().is_ok()
        || authority.split_once(':').is_some_and(|(host, port)| {
            port.parse::<u16>().is_ok() && is_host(host.as_bytes(), secrecy)
        })
}

/// Whether a word is an IP address, or a lower-case domain name with a port or a path after it.
fn is_unmistakable_endpoint(word: &[u8]) -> bool {
    let (host, suffix) = word.split_at(word.iter().take_while(|&&byte| is_name_byte(byte)).count());
    let is_address = || str::from_utf8(host).is_ok_and(|text| text.parse::<IpAddr>().is_ok());
    is_endpoint(word, Secrecy::Secret)
        && !host.iter().any(u8::is_ascii_uppercase)
        && suffix.iter().all(|&byte| is_name_byte(byte) || b"/:[]?=&%~".contains(&byte))
        && (!suffix.is_empty() || is_address())
}

/// Whether a word is a hash with a label such as `sha256:`. The label is required, because many
/// tokens are hexadecimal too.
fn is_digest(word: &[u8]) -> bool {
    ["md5:", "sha1:", "sha256:", "sha512:"].iter().any(|label| {
        let digits = word.strip_prefix(label.as_bytes()).unwrap_or_default();
        digits.len() >= 32 && digits.iter().all(u8::is_ascii_hexdigit)
    })
}

/// Returns the offset at which shell commands begin in a value, including the operator before them.
///
/// A passphrase can begin with `cat` or `echo`, so the program must be followed by something that
/// only a command has: a flag, an indicator or another command.
pub(super) fn find_command(value: &[u8]) -> Option<usize> {
    let last_syntax = last_command_syntax(value)?;
    let mut operator = 0;
    while operator < last_syntax {
        let run_end = |start: usize, test: &dyn Fn(u8) -> bool| {
            start + value[start..].iter().take_while(|&&byte| test(byte)).count()
        };
        let start = run_end(operator, &|byte| is_operator(byte) || is_blank(byte) || byte == b'$');
        let end = run_end(start, &|byte| is_name_byte(byte) || byte == b'/');
        let program = &value[start..end];
        let has_arguments = [" ", "\t", "$IFS", "${IFS"]
            .iter()
            .any(|separator| value[end..].starts_with(separator.as_bytes()));
        let is_program = RULES.commands.common.contains(program)
            || program.contains(&b'/') && is_path(program, Secrecy::Secret);
        if has_arguments && end <= last_syntax && is_program {
            let is_substitution = value[..operator].ends_with(b"$");
            return Some(operator - usize::from(is_substitution));
        }
        operator = run_end(end, &|byte| !is_operator(byte));
    }
    None
}

/// Whether a byte is a shell operator after which a command can begin.
fn is_operator(byte: u8) -> bool {
    b";|&\n(`".contains(&byte)
}

/// Returns the offset of the last word that is a flag, an indicator, or a program after an operator.
fn last_command_syntax(value: &[u8]) -> Option<usize> {
    let is_separator =
        |&byte: &u8| is_blank(byte) || is_operator(byte) || b"<>)'\"}".contains(&byte);
    let mut end = value.len();
    for word in value.rsplit(is_separator) {
        let start = end - word.len();
        end = start.saturating_sub(1);
        if word.is_empty() || start == 0 {
            continue;
        }
        let before = &value[..start];
        let is_flag = matches!(word, [b'-' | b'+', _, ..]) && before.ends_with(b" ");
        let is_command = RULES.commands.common.contains(word)
            && before.trim_ascii_end().last().is_some_and(|&byte| is_operator(byte));
        if is_flag || is_command || find_indicator(word, Secrecy::Secret).is_some() {
            return Some(start);
        }
    }
    None
}
