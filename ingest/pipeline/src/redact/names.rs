//! Decides what the name of a flag, variable, header or field says about its value.

use super::rules::RULES;

/// How surely a value is a secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Secrecy {
    /// The user has named it, so the value goes whatever it looks like.
    Configured,
    /// A password or a token. Only an unmistakable indicator stays.
    Secret,
    /// A name that ends in `key`, which often takes a file or a public key.
    Key,
    /// A name that takes modes and field names as often as secrets, so a plain word stays too.
    Ambiguous,
}

/// Classifies a name by the built-in rules. `words` is the name as `kebab` spells it.
pub(super) fn secrecy(name: &[u8], words: &str) -> Option<Secrecy> {
    let names = &RULES.names;
    // A number at the end is ignored: `--password2`.
    let words = words.trim_end_matches(|last: char| last.is_ascii_digit() || last == '-');
    if words.split_once('-').is_some_and(|(first, _)| names.switches.contains(first.as_bytes())) {
        return None;
    }
    let last = last_word(words);
    if names.harmless_words.contains(last) {
        return None;
    }
    let ends_with = |ending: &[u8]| {
        let mut letters = words.bytes().rev().filter(|&byte| byte != b'-');
        ending.iter().rev().all(|&byte| letters.next() == Some(byte))
    };
    if names.secret_words.contains(last) || names.secret_endings.iter().any(ends_with) {
        return Some(Secrecy::Secret);
    }
    match words.strip_suffix("key") {
        // AWS spells a tag as `Key=team,Value=web`.
        Some("") => (name != b"Key").then_some(Secrecy::Ambiguous),
        Some(kind) => {
            let kind = last_word(kind.trim_end_matches('-'));
            if names.ambiguous_keys.contains(kind) {
                return Some(Secrecy::Ambiguous);
            }
            (!names.harmless_keys.contains(kind)).then_some(Secrecy::Key)
        }
        None => names.ambiguous_words.contains(last).then_some(Secrecy::Ambiguous),
    }
}

fn last_word(words: &str) -> &[u8] {
    words.rsplit('-').next().unwrap_or_default().as_bytes()
}

/// These hold a secret in a URL's query. Elsewhere they mostly name a signal or a file.
pub(super) fn is_signature(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"sig") || name.eq_ignore_ascii_case(b"signature")
}

pub(super) fn ends_with_words(name: &str, words: &str) -> bool {
    name.strip_suffix(words).is_some_and(|s| s.is_empty() || s.ends_with('-'))
}

/// Spells `--dbPassword`, `DB_PASSWORD` and `db.password` alike.
pub(super) fn to_kebab_case(name: &[u8]) -> String {
    let mut words = String::with_capacity(name.len());
    for (at, &byte) in name.iter().enumerate() {
        if byte.is_ascii_uppercase() && at > 0 && name[at - 1].is_ascii_lowercase() {
            words.push('-');
        }
        words.push(if byte.is_ascii_alphanumeric() {
            byte.to_ascii_lowercase().into()
        } else {
            '-'
        });
    }
    words.trim_matches('-').to_owned()
}
