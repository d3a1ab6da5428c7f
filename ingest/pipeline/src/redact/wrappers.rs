//! Finds which words of a command are programs that run, looking through *wrappers* such as `sudo`
//! and `nohup`, which run the command that follows their own arguments.

use super::rules::{RULES, Wrapper};
use super::text::{Text, basename};

/// Returns the indexes of the known wrappers that begin a command, and of the program that they run.
pub(super) fn program_positions(words: &[Text]) -> Vec<usize> {
    let mut positions = Vec::new();
    let mut next = Some(0);
    while let Some(index) = next.filter(|&index| index < words.len()) {
        if words[index].split_name(b'=').is_some() {
            next = Some(index + 1);
            continue;
        }
        if index > 0 && is_script(words[index].bytes) {
            break;
        }
        positions.push(index);
        let name = basename(words[index].bytes);
        let wrapper = RULES.wrappers.iter().find(|wrapper| wrapper.names.contains(name));
        next = wrapper.and_then(|wrapper| skip_arguments(wrapper, words, index + 1));
    }
    positions
}

/// Whether a word is a script such as `cat >> /etc/passwd`, and not the path of a program, which may
/// contain spaces too.
pub(super) fn is_script(word: &[u8]) -> bool {
    word.iter().any(|byte| b"<>|;&".contains(byte))
        || !word.starts_with(b"/") && word.iter().any(u8::is_ascii_whitespace)
}

/// Returns the index of the word that a wrapper runs, skipping its own arguments from `index` on.
fn skip_arguments(wrapper: &Wrapper, words: &[Text], mut index: usize) -> Option<usize> {
    let mut needs_subcommand = !wrapper.subcommand.is_empty();
    let mut operands = wrapper.operands;
    loop {
        let word = words.get(index)?.bytes;
        if word.starts_with(b"-") {
            index += usize::from(wrapper.options.contains(word));
        } else if needs_subcommand {
            if !wrapper.subcommand.contains(word) {
                return None;
            }
            needs_subcommand = false;
        } else if operands > 0 {
            operands -= 1;
        } else {
            return Some(index);
        }
        index += 1;
    }
}
