//! Tells the names of secrets from other names.

use super::text::listed;

/// How the names of secrets end, without their separators.
const ENDINGS: &str = "password passwd passphrase secret token apikey accesskey secretkey privatekey accountkey \
    authkey masterkey encryptionkey secretkeybase authorization cookie bearer storepass keypass sshpass \
    requirepass masterauth rediscliauth secretstring secretbinary amzsignature googsignature";
/// These count only as whole words: `--db-pass`, but not `--bypass`.
const LAST_WORDS: &str = "pass passin passout pwd pw";
/// These make a switch of a name: `--no-password`, `--ask-pass`.
const SWITCHES: &str = "no ask skip use with without show prompt";

/// Takes a name as `kebab` spells it. A number at the end is ignored: `--password2`.
pub(super) fn is_usual_secret(name: &str) -> bool {
    let name = name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '-');
    let joined = name.replace('-', "");
    !name.split_once('-').is_some_and(|(first, _)| listed(SWITCHES, first.as_bytes()))
        && (ENDINGS.split(' ').any(|end| joined.ends_with(end))
            || LAST_WORDS.split(' ').any(|word| ends_with_words(name, word)))
}

/// These hold a secret in a URL's query. Elsewhere they mostly name a signal or a file.
pub(super) fn is_signature(name: &[u8]) -> bool {
    listed("sig signature", &name.to_ascii_lowercase())
}

pub(super) fn ends_with_words(name: &str, words: &str) -> bool {
    name.strip_suffix(words).is_some_and(|s| s.is_empty() || s.ends_with('-'))
}

/// Spells `--dbPassword`, `DB_PASSWORD` and `db.password` alike.
pub(super) fn kebab(name: &[u8]) -> String {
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
