//! Decides from the name of a flag, variable, header or field whether its value is a secret.

use super::rules::RULES;

/// How surely a value is a secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Secrecy {
    /// The user has configured the name, so the value is hidden whatever it looks like.
    Configured,
    /// The name is that of a password or a token. Only an unmistakable indicator is kept.
    Secret,
    /// The name ends in `key`, and so often takes a file or a public key, which is kept.
    Key,
    /// The name takes modes and field names as often as secrets, so a plain word is kept too.
    Ambiguous,
}

/// Classifies a name by the built-in rules. `words` is the name in kebab case.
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

/// Whether `name` is that of a signature, which is a secret in a URL's query. Elsewhere these names
/// mostly stand for a signal or a file.
pub(super) fn is_signature(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"sig") || name.eq_ignore_ascii_case(b"signature")
}

/// Whether the kebab-case `name` ends with the whole `words`.
pub(super) fn ends_with_words(name: &str, words: &str) -> bool {
    name.strip_suffix(words).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('-'))
}

/// Converts a name to kebab case, so that `--dbPassword`, `DB_PASSWORD` and `db.password` are equal.
pub(super) fn to_kebab_case(name: &[u8]) -> String {
    let mut words = String::with_capacity(name.len());
    for (offset, &byte) in name.iter().enumerate() {
        if byte.is_ascii_uppercase() && offset > 0 && name[offset - 1].is_ascii_lowercase() {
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
