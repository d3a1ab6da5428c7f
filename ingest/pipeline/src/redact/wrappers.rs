//! Finds the words of a command that are run, behind wrappers such as `sudo` and `nohup`.

use super::rules::{RULES, Wrapper};
use super::text::{Text, basename};

/// The positions of the known wrappers that begin a command, and of the program that they run.
pub(super) fn program_positions(words: &[Text]) -> Vec<usize> {
    let mut positions = Vec::new();
    let mut next = Some(0);
    while let Some(at) = next.filter(|&at| at < words.len()) {
        if words[at].split_name(b'=').is_some() {
            next = Some(at + 1);
            continue;
        }
        if at > 0 && is_script(words[at].bytes) {
            break;
        }
        positions.push(at);
        let name = basename(words[at].bytes);
        let wrapper = RULES.wrappers.iter().find(|wrapper| wrapper.names.contains(name));
        next = wrapper.and_then(|wrapper| skip_arguments(wrapper, words, at + 1));
    }
    positions
}

/// Tells `cat >> /etc/passwd` in one word from the path of a program, which may have spaces too.
pub(super) fn is_script(word: &[u8]) -> bool {
    word.iter().any(|byte| b"<>|;&".contains(byte))
        || !word.starts_with(b"/") && word.iter().any(u8::is_ascii_whitespace)
}

/// Returns the position after the wrapper's own arguments, if it runs what stands there.
fn skip_arguments(wrapper: &Wrapper, words: &[Text], mut at: usize) -> Option<usize> {
    let mut needs_subcommand = !wrapper.subcommand.is_empty();
    let mut operands = wrapper.operands;
    loop {
        let word = words.get(at)?.bytes;
        if word.starts_with(b"-") {
            at += usize::from(wrapper.options.contains(word));
        } else if needs_subcommand {
            if !wrapper.subcommand.contains(word) {
                return None;
            }
            needs_subcommand = false;
        } else if operands > 0 {
            operands -= 1;
        } else {
            return Some(at);
        }
        at += 1;
    }
}
