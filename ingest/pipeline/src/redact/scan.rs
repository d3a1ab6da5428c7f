//! The core of redaction: walks through a command word by word, and marks the bytes to hide. The
//! sibling files add methods to [`Scan`] for each kind of text that a word can contain.
//!
//! `hide` marks a whole value, while `conceal` spares any paths, hosts, URLs or commands in it.

use std::ops::Range;

use super::names::{Secrecy, to_kebab_case};
use super::programs::{Argument, SecretInput, Usage, is_header_flag};
use super::redactor::Redactor;
use super::text::{Text, can_be_value, is_blank, is_listed, is_name_byte};

/// The deepest nesting of quotes and substitutions that is scanned. This keeps the stack small.
const MAX_DEPTH: usize = 12;
/// Each level of nesting reads its text again. In total, at most this many times the length of the
/// command line is reread, which keeps the time linear.
const MAX_REREADS: usize = 64;

/// One pass over one command line.
pub(super) struct Scan<'a> {
    pub redactor: &'a Redactor,
    /// The parts of the command line to replace. They may overlap.
    pub hidden: Vec<Range<usize>>,
    line_len: usize,
    depth: usize,
    /// The number of bytes that may still be reread.
    reread_budget: usize,
}

/// What the earlier words of a command imply about the next word.
#[derive(Clone, Copy)]
enum Expected {
    /// The next word is the value of a secret's name.
    Value(Secrecy),
    /// The next words are the value of a header that has lost its quotes, and may begin with a
    /// scheme: `-H Authorization: Bearer x`.
    Credentials(Secrecy),
}

impl<'a> Scan<'a> {
    pub fn new(redactor: &'a Redactor, line_len: usize) -> Self {
        Self {
            redactor,
            hidden: Vec::new(),
            line_len,
            depth: 0,
            reread_budget: line_len * MAX_REREADS,
        }
    }

    /// Scans the words of one command. If it reads a secret from its standard input, returns how.
    pub fn scan_command(&mut self, words: &[Text]) -> Option<SecretInput> {
        let usage =
            if self.redactor.uses_built_in { Usage::from_words(words) } else { Usage::default() };
        let mut secret_input = usage.input;
        let mut expected = None;
        let mut previous: &[u8] = b"";
        // Whether the word follows `set` or `config`, and so may name a setting.
        let mut follows_set = false;
        for (index, &word) in words.iter().enumerate() {
            let is_flag = word.bytes.starts_with(b"-");
            let later_words = &words[index + 1..];
            match (usage.arguments.get(&index), expected.take()) {
                (Some(Argument::Secret(range)), _) => {
                    self.conceal(word.slice(range.clone()), Secrecy::Secret);
                }
                (Some(Argument::FileOrSecret), _) => self.conceal(word, Secrecy::Key),
                (Some(Argument::Harmless), _) => {}
                (None, Some(pending)) if word.bytes == b"=" => expected = Some(pending),
                (None, Some(Expected::Credentials(secrecy))) if is_scheme(word.bytes) => {
                    expected = Some(Expected::Value(secrecy));
                }
                (None, Some(Expected::Value(secrecy) | Expected::Credentials(secrecy)))
                    if can_be_value(word.bytes) =>
                {
                    self.conceal(word, secrecy);
                }
                _ => {
                    let is_evaluated = usage.evaluator.is_some_and(|evaluator| evaluator < index)
                        && !is_flag
                        && !is_header_flag(previous)
                        && word.bytes.iter().any(|byte| b" \t\n;&|`(".contains(byte));
                    if self.redactor.uses_built_in {
                        self.scan_sql(word);
                    }
                    let nested = if is_evaluated {
                        self.descend(word, Self::scan_script)
                    } else {
                        self.scan_word(previous, word)
                    };
                    secret_input = secret_input.or(nested);
                    if is_flag && self.asks_for_input(word, later_words.first()) {
                        secret_input.get_or_insert_default();
                    }
                    let is_setting = follows_set || is_setting(word, later_words, index == 0);
                    expected = self.expected_after(previous, word, is_setting);
                }
            }
            // `SET` in capitals is SQL, unless it is Redis's `CONFIG SET`.
            follows_set = matches!(word.bytes, b"set" | b"config")
                || word.bytes == b"SET" && previous.eq_ignore_ascii_case(b"config")
                || follows_set && is_flag;
            // `sh -c -- SCRIPT` is still a script.
            if word.bytes != b"--" {
                previous = word.bytes;
            }
        }
        secret_input
    }

    /// Returns what to expect next if `word` is the name of a secret without its value.
    fn expected_after(&self, previous: &[u8], word: Text, is_setting: bool) -> Option<Expected> {
        if let Some((name, value)) = word.split_name(b':')
            && (value.bytes.is_empty() || is_scheme(value.bytes))
        {
            let secrecy = if is_setting {
                self.redactor.secrecy(name.bytes)
            } else {
                self.header_secrecy(previous, name.bytes)
            };
            return secrecy.map(Expected::Credentials);
        }
        let name = match word.bytes {
            [b'-', ..] => word.bytes,
            // npm puts a registry before the name: `//host/:_authToken`.
            _ if is_setting => word.bytes.rsplit(|byte| b":$".contains(byte)).next()?,
            _ => return None,
        };
        if !name.iter().all(|&byte| is_name_byte(byte)) {
            return None;
        }
        self.redactor.secrecy(name).map(Expected::Value)
    }

    /// Whether `flag` makes its program read a secret from the standard input, as do
    /// `--password-stdin`, `--passphrase-fd 0` and `--key-file=-`.
    fn asks_for_input(&self, flag: Text, next: Option<&Text>) -> bool {
        let (name, value) = match flag.split_name(b'=') {
            Some((name, value)) => (name.bytes, value.bytes),
            None => (flag.bytes, next.map_or(&b""[..], |next| next.bytes)),
        };
        let names_stdin = matches!(value, b"-" | b"0" | b"/dev/stdin" | b"/dev/fd/0");
        if !names_stdin && !name.windows(5).any(|window| window == b"stdin") {
            return false;
        }
        let words = to_kebab_case(name);
        let mut subject: Vec<_> = words.split('-').collect();
        subject.retain(|word| !matches!(*word, "stdin" | "from" | "on" | "file" | "fd"));
        self.redactor.secrecy(subject.join("-").as_bytes()).is_some()
    }

    /// Runs `scan` on text that lies inside other text, unless the depth or the budget is used up.
    pub fn descend<T: Default>(
        &mut self,
        text: Text,
        scan: impl FnOnce(&mut Self, Text) -> T,
    ) -> T {
        let Some(budget) = self.reread_budget.checked_sub(text.bytes.len()) else {
            return T::default();
        };
        self.reread_budget = budget;
        self.nest(|this| scan(this, text)).unwrap_or_default()
    }

    /// Runs `scan` one level deeper, unless that is too deep.
    pub fn nest<T>(&mut self, scan: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let result = scan(self);
        self.depth -= 1;
        Some(result)
    }

    pub fn is_nested(&self) -> bool {
        self.depth > 0
    }

    /// Whether `text` ends where the command line does, so that it may have been truncated.
    pub fn ends_line(&self, text: Text) -> bool {
        text.bytes.last().is_some_and(|&last| {
            !is_blank(last) && text.origin(text.bytes.len() - 1).span.end == self.line_len
        })
    }

    /// Hides a value whatever it looks like. Only a shell variable is kept, because it merely names
    /// a secret.
    pub fn hide(&mut self, value: Text) {
        if value.is_variable() {
            return;
        }
        for offset in 0..value.bytes.len() {
            let span = value.origin(offset).span;
            match self.hidden.last_mut() {
                Some(last) if last.end == span.start => last.end = span.end,
                _ => self.hidden.push(span),
            }
        }
    }
}

/// Whether a word names a setting in a line of a file: `password = x`, or YAML's `password: x`.
fn is_setting(word: Text, later_words: &[Text], is_first: bool) -> bool {
    match later_words {
        [next, _, ..] => next.bytes == b"=",
        [_] => is_first && word.bytes.ends_with(b":"),
        [] => false,
    }
}

/// Whether a word is an HTTP authentication scheme.
pub(super) fn is_scheme(word: &[u8]) -> bool {
    let schemes = "basic bearer token digest negotiate ntlm apikey splunk bot";
    word.len() < 10 && is_listed(schemes, &word.to_ascii_lowercase())
}
