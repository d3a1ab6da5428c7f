//! Decides what each word is, and marks the values to hide.

use super::Redaction;
use super::command::{Command, Form, is_header_flag, is_script_flag};
use super::names::is_signature;
use super::text::{Text, closing_quote, field_end, is_name, listed};

/// Each level of quotes and substitutions reads the text again: this keeps time linear.
pub(super) const MAX_DEPTH: usize = 12;

pub(super) struct Scan<'a> {
    pub(super) rules: &'a Redaction,
    pub(super) hidden: Vec<bool>,
}

impl Scan<'_> {
    pub(super) fn argument(&mut self, command: &mut Command, word: Text, depth: usize) {
        let is_flag = word.bytes.starts_with(b"-");
        // A secret may begin with a dash, but `--password --verbose` and `--password -v` have none.
        let is_value = !is_flag || word.bytes.len() > 2 && word.run(0, |b| b == b'-') != 2;
        let names_source = command.names_source(word);
        if let Some(form) = command.expected.take().filter(|_| is_value) {
            if !names_source && word.bytes != b"=" {
                self.value(form, word);
            }
            command.previous = Some(Vec::new());
            return;
        }
        if self.rules.usual && !is_flag && word.named(b'=').is_none() {
            command.note_program(word.bytes);
        }
        if self.rules.usual {
            self.sql(word);
        }
        let previous = command.previous.as_deref().unwrap_or_default();
        let is_script = command.evaluates
            && !is_flag
            && !is_header_flag(previous)
            && word.bytes.iter().any(|byte| b" \t\n;&|`(".contains(byte));
        match command.secret_flag(word.bytes) {
            _ if names_source => {}
            Some((form, at)) if at < word.bytes.len() => self.value(form, word.skip(at)),
            Some((form, _)) => command.expected = Some(form).filter(|&form| form != Form::Attached),
            None if is_flag && word.bytes.iter().all(|&byte| is_name(byte)) => {
                command.expected = self.rules.is_secret(word.bytes).then_some(Form::Whole);
            }
            None if is_script && depth < MAX_DEPTH => {
                self.script(word, 0, None, depth + 1);
            }
            None => self.word(previous, word, depth),
        }
        let precedes_secret =
            command.htpasswd.as_mut().is_some_and(|htpasswd| htpasswd.note(previous, word.bytes));
        if precedes_secret || command.follows_set && !is_flag && self.is_secret_setting(word) {
            command.expected = Some(Form::Whole);
        }
        // In capitals it is SQL, unless it is Redis's `CONFIG SET`.
        command.follows_set = word.bytes == b"set"
            || word.bytes == b"SET" && previous.eq_ignore_ascii_case(b"config")
            || command.follows_set && is_flag;
        // Assignments come before the program, and `sh -c -- SCRIPT` is still a script.
        if word.bytes != b"--" && (command.previous.is_some() || word.named(b'=').is_none()) {
            command.previous = Some(word.bytes.to_vec());
        }
    }

    /// Looks inside a word that followed `flag`.
    fn word(&mut self, flag: &[u8], word: Text, depth: usize) {
        let may_descend = depth < MAX_DEPTH;
        let has_spaces = word.bytes.iter().any(u8::is_ascii_whitespace);
        // Git's `-c` takes a setting, and `http.extraHeader` has spaces in its value.
        let is_script = is_script_flag(flag) && !word.bytes.starts_with(b"http.");
        if may_descend && is_script || depth == 0 && has_commands(flag, word.bytes) {
            self.script(word, 0, None, depth + 1);
            return;
        }
        if let Some((name, value)) = word.named(b'=') {
            // A name in lower case may be the first of a list: `token=x&user=me`.
            let stands_alone =
                name.bytes[0] == b'-' || !name.bytes.iter().any(u8::is_ascii_lowercase);
            if self.assigns_secret(name, value) {
                let end = if stands_alone { value.bytes.len() } else { field_end(value) };
                self.value(Form::Whole, value.part(0..end));
                if may_descend {
                    self.word(b"", value.skip(end), depth + 1);
                }
                return;
            } else if may_descend {
                return self.word(name.bytes, value, depth + 1);
            }
        }
        if self.rules.usual && word.bytes.starts_with(b"pass:") && !has_spaces {
            return self.value(Form::Whole, word);
        }
        if let Some((_, value)) =
            word.named(b':').filter(|(name, _)| self.is_secret_header(flag, name.bytes))
        {
            let value = value.skip(value.run(0, |byte| byte == b' '));
            let scheme = value.run(0, |byte| byte != b' ');
            let has_scheme = listed(
                "basic bearer token digest negotiate",
                &value.bytes[..scheme].to_ascii_lowercase(),
            );
            let start = if has_scheme { value.run(scheme, |byte| byte == b' ') } else { 0 };
            return self.hide(value.skip(start));
        }
        let is_prose = has_spaces && may_descend;
        self.fields(word, !is_prose);
        if is_prose {
            self.script(word, 0, None, depth + 1);
        } else if self.rules.usual {
            self.urls(word);
            self.data_sources(word);
        }
    }

    /// Finds `"name": "value"` anywhere in a word and, if asked, `name=value`.
    fn fields(&mut self, word: Text, assignments: bool) {
        let mut at = 0;
        while at < word.bytes.len() {
            let in_query = at > 0 && b"?&".contains(&word.bytes[at - 1]);
            let name = word.part(at..word.run(at, is_name));
            at += name.bytes.len();
            let start = match word.bytes[at..] {
                [b'=', ..] if assignments => at + 1,
                [b'"' | b'\'', b':', ..] => word.run(at + 2, |byte| byte == b' '),
                _ => at,
            };
            let rest = word.skip(start);
            let signs = self.rules.usual && in_query && is_signature(name.bytes);
            if start > at && (signs || self.assigns_secret(name, rest)) {
                let value = match rest.bytes.first() {
                    Some(b'"' | b'\'') => 1..closing_quote(rest.bytes),
                    _ if word.bytes[at] == b'=' => 0..field_end(rest),
                    _ => 0..0,
                };
                at = start + value.end;
                self.hide(rest.part(value));
            }
            at += 1;
        }
    }

    fn assigns_secret(&self, name: Text, value: Text) -> bool {
        // `PWD` is the working directory to a shell and the password to ODBC.
        let is_directory = name.bytes.eq_ignore_ascii_case(b"pwd") && value.bytes.starts_with(b"/");
        !is_directory && self.rules.is_secret(name.bytes)
    }

    /// npm puts a registry before the name: `//host/:_authToken`.
    fn is_secret_setting(&self, word: Text) -> bool {
        let name = word.bytes.rsplit(|&byte| byte == b':').next().unwrap_or_default();
        name.iter().all(|&byte| is_name(byte)) && self.rules.is_secret(name)
    }

    /// Without a header flag, most names before a colon are images, hosts or volumes.
    fn is_secret_header(&self, flag: &[u8], name: &[u8]) -> bool {
        let is_header = is_header_flag(flag)
            || name.starts_with(b"-H")
            || name.to_ascii_lowercase().starts_with(b"x-")
            || listed("authorization proxy-authorization cookie", &name.to_ascii_lowercase());
        is_header && self.rules.is_secret(name)
    }

    pub(super) fn value(&mut self, form: Form, value: Text) {
        match (form, value.named(b':')) {
            (Form::After(separator), _) => {
                self.hide(
                    value.skip(value.bytes.len().min(value.run(0, |byte| byte != separator) + 1)),
                );
            }
            // OpenSSL's password arguments name a source, and only `pass:` holds the secret itself.
            (_, Some((source, secret))) if source.bytes == b"pass" => self.hide(secret),
            _ => self.hide(value),
        }
    }

    pub(super) fn hide(&mut self, value: Text) {
        let is_variable = match value.bytes {
            [b'$', b'{', name @ .., b'}'] | [b'$', name @ ..] => {
                value.origins[0].expands
                    && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
            }
            _ => false,
        };
        if !is_variable {
            value.origins.iter().for_each(|origin| self.hidden[origin.span.clone()].fill(true));
        }
    }
}

/// Tells `TOKEN=x app; id` from a variable whose value has spaces, where no flag says which it is.
fn has_commands(flag: &[u8], word: &[u8]) -> bool {
    !listed("env -e --env", flag)
        && word.split(|&byte| byte == b'=').next().is_some_and(|name| {
            name.len() < word.len()
                && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
        })
        && word.windows(2).any(|pair| matches!(pair, b"; " | b"&&" | b"| "))
        && word.contains(&b' ')
}
