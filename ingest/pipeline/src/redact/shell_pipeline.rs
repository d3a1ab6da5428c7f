//! Groups a script's words into commands, and follows literal text into the standard input of
//! programs that read secrets: through pipes, here-strings and here-documents.

use super::programs::{SecretInput, input_of_cut_name};
use super::rules::RULES;
use super::scan::Scan;
use super::text::{Text, Word, basename};
use super::wrappers::program_positions;

/// The kind of a redirection operator.
#[derive(Clone, Copy)]
pub(super) enum Redirect {
    File,
    HereString,
    HereDocument,
}

/// The state of scanning one script's commands, which `shell.rs` drives operator by operator.
#[derive(Default)]
pub(super) struct ShellPipeline {
    /// The words of the current command.
    words: Vec<Word>,
    /// The redirection whose target is the next word.
    redirect: Option<Redirect>,
    /// The literal text that commands have printed so far.
    printed: Vec<Word>,
    /// The index in `printed` at which the current pipeline's output begins.
    printed_start: usize,
    /// The `printed_start` of each pipeline that encloses the current group.
    enclosing_starts: Vec<usize>,
    /// The delimiter of a here-document that begins on the next line.
    delimiter: Option<Vec<u8>>,
    /// How a command reads that here-document as a secret, if one does.
    document_reader: Option<SecretInput>,
    /// How a command reads a secret from the standard input of the whole script, if one does.
    script_reader: Option<SecretInput>,
}

impl ShellPipeline {
    /// Notes a redirection, and returns the `length` of its operator.
    pub fn redirect(&mut self, redirect: Redirect, length: usize) -> usize {
        self.redirect = Some(redirect);
        length
    }

    /// Adds a word to the current command, or takes it as the target of a redirection.
    pub fn push(&mut self, scan: &mut Scan, word: Word) {
        let text = word.text();
        match self.redirect.take() {
            Some(Redirect::HereDocument) => self.delimiter = Some(text.bytes.to_vec()),
            Some(Redirect::HereString) => {
                scan.scan_command(&[text]);
                self.printed.push(word);
            }
            Some(Redirect::File) => {
                scan.scan_command(&[text]);
            }
            None if self.words.is_empty() && text.bytes == b"{" => self.open_group(scan),
            None if self.words.is_empty() && text.bytes == b"}" => self.close_group(scan),
            None => self.words.push(word),
        }
    }

    /// Ends and scans the current command. If it reads a secret, the text that was piped to it is
    /// concealed. What it prints itself may go on through a pipe.
    pub fn end_command(&mut self, scan: &mut Scan) {
        self.redirect = None;
        let mut words = std::mem::take(&mut self.words);
        let texts: Vec<_> = words.iter().map(Word::text).collect();
        let mut input = scan.scan_command(&texts);
        if !scan.redactor.uses_built_in {
            return;
        }
        let has_input = self.printed.len() > self.printed_start;
        // If the command line ends with the program's name, that name may have been truncated.
        if let Some(&last) = texts.last()
            && has_input
            && scan.ends_line(last)
            && program_positions(&texts).last() == Some(&(texts.len() - 1))
        {
            input = input.or_else(|| input_of_cut_name(last.bytes));
        }
        match input {
            Some(input) if has_input => {
                for word in self.printed.drain(self.printed_start..) {
                    scan.conceal_lines(word.text(), input);
                }
            }
            Some(_) if self.delimiter.is_some() => self.document_reader = input,
            _ => self.script_reader = self.script_reader.or(input),
        }
        if let Some(first) = first_printed(&texts) {
            self.printed.extend(words.drain(first..));
        }
    }

    /// Ends the current pipeline.
    pub fn end(&mut self, scan: &mut Scan) {
        self.end_command(scan);
        self.printed_start = self.printed.len();
    }

    /// Ends a line. Returns how many bytes of the `following` text are a here-document of secrets,
    /// which has then been concealed.
    pub fn end_line(&mut self, scan: &mut Scan, following: Text) -> usize {
        // After a `|` there are no words yet, and the pipeline continues on the next line.
        if !self.words.is_empty() {
            self.end(scan);
        }
        let delimiter = self.delimiter.take().unwrap_or_default();
        let Some(input) = self.document_reader.take() else { return 0 };
        let lines = following.bytes.split_inclusive(|&byte| byte == b'\n');
        let length = lines.take_while(|line| line.trim_ascii() != delimiter).map(<[u8]>::len).sum();
        scan.conceal_lines(following.slice(0..length), input);
        length
    }

    /// Begins a group of commands in parentheses or braces.
    pub fn open_group(&mut self, scan: &mut Scan) {
        // In `password = prompt()`, the last word is a function and not a value.
        if matches!(&self.words[..], [.., equals, _] if equals.text().bytes == b"=") {
            self.words.pop();
        }
        self.end_command(scan);
        self.enclosing_starts.push(self.printed_start);
    }

    /// Ends a group. What its commands have printed becomes the output of the group.
    pub fn close_group(&mut self, scan: &mut Scan) {
        self.end_command(scan);
        self.printed_start = self.enclosing_starts.pop().unwrap_or(self.printed_start);
    }

    /// Ends the script. If it reads a secret from its own standard input, returns how.
    pub fn finish(mut self, scan: &mut Scan) -> Option<SecretInput> {
        self.end_command(scan);
        self.script_reader
    }
}

/// If a command prints its arguments, returns the position of the first that is literal text.
fn first_printed(words: &[Text]) -> Option<usize> {
    let program =
        words.iter().position(|word| RULES.commands.printers.contains(basename(word.bytes)))?;
    let is_option = |word: &&Text| matches!(word.bytes, b"-n" | b"-e" | b"-ne" | b"-en" | b"--");
    let first = program + 1 + words[program + 1..].iter().take_while(is_option).count();
    let has_format = basename(words[program].bytes) == b"printf"
        && matches!(&words[first..], [format, _, ..] if format.bytes.contains(&b'%'));
    Some(first + usize::from(has_format))
}
