//! Finds the secrets that only their program identifies, such as the value of `-p` after `mysql`. It
//! applies the table of programs in `rules.toml` to the words of one command.
//!
//! `rules.toml` documents each field of an entry, such as `when`, `after` and `last`.

use std::collections::BTreeMap;
use std::ops::Range;

use super::rules::{Form, Program, RULES, WordList};
use super::text::{Text, basename, can_be_value, is_listed, short_flags};
use super::wrappers::{is_script, program_positions};

/// The most known programs that are looked up in one command. Each one rereads the words after it,
/// so this limit keeps the time linear.
const MAX_PROGRAMS: usize = 16;
/// The shortest prefix of a program's name that is recognised at the end of a truncated command line.
const MIN_CUT_NAME_BYTES: usize = 4;

/// What the table says about one word.
pub(super) enum Argument {
    /// These bytes of the word are a secret.
    Secret(Range<usize>),
    /// The word is a secret, unless it looks like a file or a host.
    FileOrSecret,
    /// The word is not a secret, although its name suggests one.
    Harmless,
}

/// How a command reads a secret from its standard input.
#[derive(Clone, Copy, Default)]
pub(super) struct SecretInput {
    /// The byte between the user's name and the secret on each line, if the lines have both.
    pub separator: Option<u8>,
    /// Whether the secret is a single word. Input with spaces is then meant for the command that the
    /// program runs, and is kept.
    pub is_one_word: bool,
}

impl SecretInput {
    fn from_entry(entry: &Program) -> Self {
        Self { separator: entry.after.map(|after| after as u8), is_one_word: entry.one_word }
    }
}

/// What the table says about a command.
#[derive(Default)]
pub(super) struct Usage {
    /// The words that the table classifies, by their indexes.
    pub arguments: BTreeMap<usize, Argument>,
    pub input: Option<SecretInput>,
    /// The index of the first program that hands its arguments to a shell.
    pub evaluator: Option<usize>,
}

impl Usage {
    /// Looks up the programs in a command. Any word may name a program, because wrappers such as
    /// `sudo` and `docker exec` are too many to list them all.
    pub fn from_words(words: &[Text]) -> Self {
        let mut usage = Self::default();
        let mut program_count = 0;
        let mut is_in_arguments = false;
        let positions = program_positions(words);
        for index in 0..words.len() {
            let is_run = positions.binary_search(&index).is_ok();
            let Some(name) = program_name(words, index, is_run) else { continue };
            // Among a known program's arguments, a host or a database may be named like a program.
            let is_value = is_in_arguments && words[index - 1].bytes.starts_with(b"-");
            if is_value || usage.arguments.contains_key(&index) {
                continue;
            }
            // A wrapper's own argument may be a host or a container that is called `mail`.
            let is_past_wrappers = positions.last().is_some_and(|&program| program <= index);
            let is_inert = RULES.commands.inert.contains(name)
                || is_run && RULES.commands.filters.contains(name);
            if is_inert && is_past_wrappers || program_count == MAX_PROGRAMS {
                break;
            }
            if RULES.commands.evaluators.contains(name) {
                usage.evaluator.get_or_insert(index);
            }
            let Some(entries) = RULES.programs.get(name) else { continue };
            program_count += 1;
            for entry in entries {
                let applies = usage.apply(entry, words, index + 1);
                is_in_arguments |= applies && !entry.wrapper && !entry.flags.is_empty();
            }
        }
        usage
    }

    /// Applies one entry of the table to the words from `start` on. Returns whether it matched.
    fn apply(&mut self, entry: &Program, words: &[Text], start: usize) -> bool {
        let Some(start) = skip_subcommand(entry, words, start) else { return false };
        let operands = operands(entry, words, start);
        let end = operands.first().filter(|_| entry.wrapper).map_or(words.len(), |&first| first);
        let has_any = |flags: &WordList| {
            let is_present = |flag| words[start..end].iter().any(|word| has_flag(word.bytes, flag));
            flags.iter().any(is_present)
        };
        if !entry.when.is_empty() && !has_any(&entry.when) || has_any(&entry.unless) {
            return false;
        }
        if entry.stdin {
            self.input = Some(SecretInput::from_entry(entry));
        }
        for index in start..end {
            let word = words[index];
            let (name, value) = word.split_name(b'=').unwrap_or((word, word));
            if entry.harmless.contains(name.bytes)
                || entry.sources.iter().any(|source| value.bytes.starts_with(source))
            {
                self.arguments.entry(index).or_insert(Argument::Harmless);
            }
            if entry.files.contains(word.bytes)
                && takes_next(entry, words, index)
                && !words[index + 1].bytes.contains(&b'=')
            {
                self.arguments.insert(index + 1, Argument::FileOrSecret);
            }
            match value_offset(entry, word.bytes) {
                Some(offset) if offset < word.bytes.len() => {
                    self.mark_secret(entry, words, index, offset)
                }
                Some(_) if takes_next(entry, words, index) => {
                    self.mark_secret(entry, words, index + 1, 0)
                }
                _ => {}
            }
        }
        for &index in entry.operands.iter().filter_map(|position| operands.get(position - 1)) {
            self.mark_secret(entry, words, index, 0);
        }
        if let Some(&index) = operands.last()
            && entry.last.is_some_and(|min_count| operands.len() >= min_count)
        {
            self.mark_secret(entry, words, index, 0);
        }
        true
    }

    /// Marks the secret in the value that begins at `offset` in the word at `index`.
    fn mark_secret(&mut self, entry: &Program, words: &[Text], index: usize, offset: usize) {
        let word = words[index].bytes;
        let equals = |wanted: char| move |&byte: &u8| char::from(byte) == wanted;
        let until = entry.until.and_then(|until| word[offset..].iter().rposition(equals(until)));
        let end = until.map_or(word.len(), |length| offset + length);
        let start = match entry.after {
            Some(after) => {
                word[offset..end].iter().position(equals(after)).map(|length| offset + length + 1)
            }
            None => Some(offset),
        };
        if let Some(start) = start {
            let is_key = entry.user_is_key && start == end;
            let secret = if is_key { offset..start - 1 } else { start..end };
            self.arguments.insert(index, Argument::Secret(secret));
        }
    }
}

/// Returns the basename of the word at `index`, if that word can be a program. Unless the word is
/// known to be run, its directory must be typical of programs.
fn program_name<'a>(words: &[Text<'a>], index: usize, is_run: bool) -> Option<&'a [u8]> {
    let word = words[index].bytes;
    let name = basename(word);
    if word.contains(&b'=') {
        return None;
    }
    if is_run {
        return Some(name);
    }
    let dir = &word[..word.len() - name.len()];
    let can_run = dir.is_empty() || dir == b"./" || dir.ends_with(b"bin/");
    let is_name_of_other =
        matches!(words[index - 1].bytes, b"-u" | b"--user" | b"-name" | b"--name");
    (can_run && !is_name_of_other && !is_script(word)).then_some(name)
}

/// Returns how a program would read a secret, if `prefix` is the truncated name of one that does.
pub(super) fn input_of_cut_name(prefix: &[u8]) -> Option<SecretInput> {
    let prefix = basename(prefix);
    if prefix.len() < MIN_CUT_NAME_BYTES {
        return None;
    }
    let candidates = RULES.programs.iter().filter(|(name, _)| name.starts_with(prefix));
    let readers = candidates.flat_map(|(_, entries)| entries).filter(|entry| {
        entry.stdin && !entry.wrapper && entry.subcommand.is_empty() && entry.when.is_empty()
    });
    readers.min_by_key(|entry| (entry.after, entry.one_word)).map(SecretInput::from_entry)
}

/// Returns the position after the entry's subcommand, if the command has it.
fn skip_subcommand(entry: &Program, words: &[Text], start: usize) -> Option<usize> {
    entry.subcommand.iter().try_fold(start, |start, choices| {
        let matches = |word: &Text| {
            let mut choices = choices.split(|&byte| byte == b'|');
            choices.any(|choice| choice.eq_ignore_ascii_case(word.bytes))
        };
        words[start..].iter().position(matches).map(|found| start + found + 1)
    })
}

/// Returns the indexes of the words that are neither flags nor the values of flags.
fn operands(entry: &Program, words: &[Text], start: usize) -> Vec<usize> {
    if entry.operands.is_empty() && entry.last.is_none() && !entry.wrapper {
        return Vec::new();
    }
    let is_operand = |&index: &usize| {
        let word = words[index].bytes;
        let previous = words[index - 1].bytes;
        // If a flag has announced a password as the last word, that word counts even with a dash.
        let is_announced = entry.last.is_some() && !entry.when.is_empty();
        let is_last_value = is_announced && index + 1 == words.len() && can_be_value(word);
        (!word.starts_with(b"-") || is_last_value)
            && !entry.options.contains(previous)
            && !entry.flags.contains(previous)
    };
    (start..words.len()).filter(is_operand).collect()
}

/// Whether `word` is `flag`: alone, with a value after `=`, or in a cluster of short flags.
fn has_flag(word: &[u8], flag: &[u8]) -> bool {
    matches!(word.strip_prefix(flag), Some([] | [b'=', ..]))
        || matches!(flag, [b'-', letter] if short_flags(word).contains(letter))
}

/// If `word` is one of the entry's secret flags, returns the offset at which its value begins. That
/// is the end of the word if no value is attached.
fn value_offset(entry: &Program, word: &[u8]) -> Option<usize> {
    entry.flags.iter().find_map(|flag| {
        let is_short = matches!(flag, [b'-', _]);
        match (word.strip_prefix(flag), entry.form) {
            (Some([]), _) | (Some(_), Some(Form::Attached)) => Some(flag.len()),
            (_, Some(_)) => None,
            (Some([b'=', ..]), None) => Some(flag.len() + 1),
            (Some(_), None) => is_short.then_some(flag.len()),
            (None, None) => {
                // A long run of letters is more often one flag with its value, as in `-uapp`.
                let letters = short_flags(word);
                let is_cluster = letters.len() <= 3 || entry.after.is_some();
                (is_short && is_cluster && letters.last() == flag.last()).then_some(word.len())
            }
        }
    })
}

/// Whether the flag at `index` takes the next word as its value.
fn takes_next(entry: &Program, words: &[Text], index: usize) -> bool {
    entry.form != Some(Form::Attached)
        && !words[index].bytes.ends_with(b"=")
        && words.get(index + 1).is_some_and(|next| can_be_value(next.bytes))
}

/// Whether the word after `flag` is a script, as after `sh -c`.
pub(super) fn is_script_flag(flag: &[u8]) -> bool {
    short_flags(flag).ends_with(b"c")
        || flag.starts_with(b"-")
            && is_listed("-ce -cx -cex -ceu -cue --command --cmd --split-string", flag)
}

/// Whether the word after `flag` is an HTTP header, as after `curl -H`.
pub(super) fn is_header_flag(flag: &[u8]) -> bool {
    short_flags(flag).ends_with(b"H") || flag.ends_with(b"header") || flag.ends_with(b"Header")
}
