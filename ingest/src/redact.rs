//! Replaces the secrets in command lines.
//!
//! A secret is known by the name or flag before it. Arguments that hold commands are split as a
//! shell would split them, so that only the value goes. Each byte remembers where it came from
//! through every level of quoting, and the arguments are rewritten once, at the end.

use std::ops::Range;

const REDACTED: &[u8] = b"[redacted]";
/// Each level of quotes and substitutions reads the text again: this keeps time linear.
const MAX_DEPTH: usize = 12;

/// How the names of secrets end, without their separators.
const ENDINGS: &str = "password passwd passphrase secret token apikey accesskey secretkey privatekey accountkey \
    authkey masterkey encryptionkey secretkeybase authorization cookie bearer storepass keypass sshpass \
    requirepass masterauth rediscliauth";
/// These count only as whole words: `--db-pass`, but not `--bypass`.
const LAST_WORDS: &str = "pass passin passout pwd pw";
/// These make a switch of a name: `--no-password`, `--ask-pass`.
const SWITCHES: &str = "no ask skip use with without show prompt";
/// Programs that join their arguments and hand them to a shell.
const EVALUATORS: &str = "ssh eval watch";
/// Programs whose `login` command takes a password after `-p`.
const LOGINS: &str = "docker podman nerdctl buildah skopeo helm oras crane az oc cf";

/// Programs, their flags that take a secret, and where it stands.
const FLAGS: &[(&str, &str, Form)] = &[
    (
        "mysql mysqldump mysqladmin mysqlimport mysqlshow mysqlcheck mysqlbinlog mysqlsh",
        "-p",
        Form::Attached,
    ),
    (
        "mariadb mariadb-dump mariadb-admin mariadb-import mariadb-check 7z 7za 7zr rar unrar",
        "-p",
        Form::Attached,
    ),
    (
        "sshpass mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh",
        "-p",
        Form::Whole,
    ),
    ("useradd usermod groupadd groupmod", "-p", Form::Whole),
    ("redis-cli valkey-cli redis-benchmark", "-a", Form::Whole),
    ("ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd", "-w", Form::Whole),
    ("zip unzip sqlcmd ipmitool mosquitto_pub mosquitto_sub", "-P", Form::Whole),
    ("ssh-keygen", "-N -P", Form::Whole),
    ("openssl", "-k -K", Form::Whole),
    ("curl", "-u -U --user --proxy-user", Form::After(b':')),
    ("curl", "-b", Form::After(b'=')),
    ("smbclient rpcclient", "-U --user", Form::After(b'%')),
];
const LOGIN_FLAGS: &[(&str, &str, Form)] =
    &[("", "-p", Form::Whole), ("", "--creds", Form::After(b':'))];

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Whole,
    /// Only in the same word as the flag, which alone asks for a prompt.
    Attached,
    /// After a name and this separator.
    After(u8),
}

/// Which values count as secrets. The default knows the usual password and token flags.
#[derive(Clone, Debug)]
pub struct Redaction {
    usual: bool,
    names: Vec<String>,
}

impl Default for Redaction {
    fn default() -> Self {
        Self { usual: true, names: Vec::new() }
    }
}

impl Redaction {
    /// Leaves every argument as it is.
    pub fn none() -> Self {
        Self { usual: false, names: Vec::new() }
    }

    /// Adds names of flags or variables. `pin` covers `--pin`, `--sim-pin` and `SIM_PIN`.
    pub fn with(mut self, names: impl IntoIterator<Item = String>) -> Self {
        self.names.extend(
            names.into_iter().map(|name| kebab(name.as_bytes())).filter(|name| !name.is_empty()),
        );
        self
    }

    /// Replaces each secret value with `[redacted]`.
    pub fn apply(&self, argv: &mut [Vec<u8>]) {
        if !self.usual && self.names.is_empty() {
            return;
        }
        let mut scan = Scan { rules: self, hidden: vec![false; argv.iter().map(Vec::len).sum()] };
        let (mut command, mut origins, mut start) = (Command::default(), Vec::new(), 0);
        for arg in &*argv {
            origins.clear();
            origins.extend(
                (start..start + arg.len()).map(|at| Origin { span: at..at + 1, expands: false }),
            );
            scan.argument(&mut command, Text { bytes: arg, origins: &origins }, 0);
            start += arg.len();
        }
        let mut rest = &scan.hidden[..];
        for arg in argv {
            let hidden;
            (hidden, rest) = rest.split_at(arg.len());
            if hidden.contains(&true) {
                let pieces = (0..arg.len()).filter(|&at| at == 0 || !hidden[at] || !hidden[at - 1]);
                *arg = pieces
                    .flat_map(|at| if hidden[at] { REDACTED } else { &arg[at..=at] })
                    .copied()
                    .collect();
            }
        }
    }

    fn is_secret(&self, name: &[u8]) -> bool {
        let name = kebab(name);
        let ends_with = |words: &str| {
            name.strip_suffix(words).is_some_and(|s| s.is_empty() || s.ends_with('-'))
        };
        let is_usual = || {
            let joined = name.replace('-', "");
            !name.split_once('-').is_some_and(|(first, _)| listed(SWITCHES, first.as_bytes()))
                && (ENDINGS.split(' ').any(|end| joined.ends_with(end))
                    || LAST_WORDS.split(' ').any(ends_with))
        };
        self.names.iter().any(|added| ends_with(added)) || self.usual && is_usual()
    }
}

/// Where a byte stands in the arguments, with the backslashes that escaped it.
#[derive(Clone)]
struct Origin {
    span: Range<usize>,
    /// A shell would expand a `$` here.
    expands: bool,
}

#[derive(Clone, Copy)]
struct Text<'a> {
    bytes: &'a [u8],
    origins: &'a [Origin],
}

impl Text<'_> {
    fn part(self, range: Range<usize>) -> Self {
        Self { bytes: &self.bytes[range.clone()], origins: &self.origins[range] }
    }

    fn skip(self, count: usize) -> Self {
        self.part(count..self.bytes.len())
    }

    /// The end of the run of bytes from `start` that pass the test.
    fn run(self, start: usize, test: impl Fn(u8) -> bool) -> usize {
        start + self.bytes[start..].iter().take_while(|&&byte| test(byte)).count()
    }

    /// The name at the start and what follows it, if `separator` stands between them.
    fn named(self, separator: u8) -> Option<(Self, Self)> {
        let end = self.run(0, is_name);
        (end > 0 && self.bytes.get(end) == Some(&separator))
            .then(|| (self.part(0..end), self.skip(end + 1)))
    }
}

/// What the earlier words of a command say about the next.
#[derive(Default)]
struct Command {
    flags: Vec<(&'static str, Form)>,
    is_sshpass: bool,
    has_login: bool,
    evaluates: bool,
    previous: Option<Vec<u8>>,
    expected: Option<Form>,
}

impl Command {
    /// Any word may name the program, because wrappers such as `sudo` and `docker exec` are too
    /// many to list. The first with flags of its own stays, so a host or database may share a name
    /// with one.
    fn note_program(&mut self, word: &[u8]) {
        let previous = self.previous.as_deref();
        if self.is_sshpass && !previous.is_some_and(|flag| listed("-f -d -P", flag)) {
            self.is_sshpass = false;
            self.flags.clear();
        }
        let (directory, name) =
            word.split_at(word.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1));
        let may_run = previous.is_none_or(|previous| {
            !listed("-u --user -name --name", previous)
                && (directory.is_empty() || directory.ends_with(b"bin/"))
        });
        if may_run && self.flags.is_empty() {
            let login = self.has_login && name == b"login";
            let rules = if login { LOGIN_FLAGS } else { FLAGS }
                .iter()
                .filter(|rule| login || listed(rule.0, name));
            self.flags.extend(
                rules.flat_map(|&(_, flags, form)| flags.split(' ').map(move |flag| (flag, form))),
            );
            self.is_sshpass = name == b"sshpass";
            self.has_login |= listed(LOGINS, name);
            self.evaluates |= listed(EVALUATORS, name);
        }
    }

    /// If the word is one of the program's secret flags: its form, and where an attached value
    /// starts.
    fn secret_flag(&self, word: &[u8]) -> Option<(Form, usize)> {
        self.flags.iter().find_map(|&(flag, form)| {
            match (word.strip_prefix(flag.as_bytes()), flag.as_bytes()) {
                (Some([]), _) | (Some(_), [_, _]) => Some((form, flag.len())),
                (Some([b'=', ..]), _) => Some((form, flag.len() + 1)),
                (None, [_, letter])
                    if matches!(form, Form::After(_)) && ends_cluster(word, *letter) =>
                {
                    Some((form, word.len()))
                }
                _ => None,
            }
        })
    }
}

struct Scan<'a> {
    rules: &'a Redaction,
    hidden: Vec<bool>,
}

impl Scan<'_> {
    fn argument(&mut self, command: &mut Command, word: Text, depth: usize) {
        let is_flag = word.bytes.starts_with(b"-");
        // A secret may begin with a dash, but `--password --verbose` and `--password -v` have none.
        let is_value = !is_flag || word.bytes.len() > 2 && word.run(0, |b| b == b'-') != 2;
        if let Some(form) = command.expected.take().filter(|_| is_value) {
            self.value(form, word);
            command.previous = Some(Vec::new());
            return;
        }
        if self.rules.usual && !is_flag && word.named(b'=').is_none() {
            command.note_program(word.bytes);
        }
        let previous = command.previous.as_deref().unwrap_or_default();
        let is_script = command.evaluates
            && !is_flag
            && !is_header_flag(previous)
            && word.bytes.iter().any(|byte| b" \t\n;&|`(".contains(byte));
        match command.secret_flag(word.bytes) {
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
        }
    }

    /// Splits shell text into commands and words, up to the `closer` of a substitution. Returns
    /// where it stopped.
    fn script(&mut self, text: Text, mut at: usize, closer: Option<u8>, depth: usize) -> usize {
        let (mut command, mut bytes, mut origins) = (Command::default(), Vec::new(), Vec::new());
        let (mut quote, mut in_word, mut in_comment, mut parentheses) =
            (None, false, false, 0usize);
        loop {
            let (byte, next) = (text.bytes.get(at).copied(), text.bytes.get(at + 1).copied());
            // An apostrophe in a comment must not swallow the lines after it.
            if in_comment && byte == Some(b'\n') {
                (quote, in_comment) = (None, false);
            }
            let is_end = byte.is_none() || byte == closer && quote.is_none() && parentheses == 0;
            let (byte, literal) = (byte.unwrap_or(b'\n'), quote == Some(b'\''));
            at += 1;
            match (byte, next) {
                _ if is_end || quote.is_none() && b" \t\r\n;&|()<>".contains(&byte) => {
                    if std::mem::take(&mut in_word) {
                        self.argument(
                            &mut command,
                            Text { bytes: &bytes, origins: &origins },
                            depth,
                        );
                        bytes.clear();
                        origins.clear();
                    }
                    match byte {
                        _ if is_end => return at.min(text.bytes.len()),
                        b' ' | b'\t' | b'\r' => {}
                        b'<' | b'>' => {
                            (command.expected, at) = (None, at + usize::from(next == Some(b'&')))
                        }
                        _ => command = Command::default(),
                    }
                    parentheses = (parentheses + usize::from(byte == b'('))
                        .saturating_sub(usize::from(byte == b')'));
                    continue;
                }
                (b'\\', Some(b'\n')) if !literal => {
                    at += 1;
                    continue;
                }
                (b'\\', Some(next)) if quote.is_none() || !literal && b"\"\\$`".contains(&next) => {
                    let Origin { span, expands } = text.origins[at].clone();
                    let start =
                        if span.is_empty() { span.start } else { text.origins[at - 1].span.start };
                    bytes.push(next);
                    origins.push(Origin { span: start..span.end, expands });
                    at += 1;
                }
                (b'\'' | b'"', _) if quote.is_none_or(|quote| quote == byte) => {
                    quote = quote.xor(Some(byte))
                }
                (b'$', Some(b'(')) | (b'`', _) if !literal && depth < MAX_DEPTH => {
                    // A stand-in that covers nothing, so hiding the word leaves the command in it.
                    let start = text.origins[at - 1].span.start;
                    bytes.push(b'%');
                    origins.push(Origin { span: start..start, expands: false });
                    let (inside, closer) = if byte == b'`' { (at, b'`') } else { (at + 1, b')') };
                    at = self.script(text, inside, Some(closer), depth + 1);
                }
                _ => {
                    in_comment |= byte == b'#' && !in_word;
                    let Origin { span, expands } = text.origins[at - 1].clone();
                    bytes.push(byte);
                    origins.push(Origin { span, expands: expands || !literal });
                }
            }
            in_word = true;
        }
    }

    /// Finds `"name": "value"` anywhere in a word and, if asked, `name=value`.
    fn fields(&mut self, word: Text, assignments: bool) {
        let mut at = 0;
        while at < word.bytes.len() {
            let name = word.part(at..word.run(at, is_name));
            at += name.bytes.len();
            let start = match word.bytes[at..] {
                [b'=', ..] if assignments => at + 1,
                [b'"' | b'\'', b':', ..] => word.run(at + 2, |byte| byte == b' '),
                _ => at,
            };
            let rest = word.skip(start);
            if start > at && self.assigns_secret(name, rest) {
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

    fn urls(&mut self, word: Text) {
        for start in (3..word.bytes.len()).filter(|&at| word.bytes[..at].ends_with(b"://")) {
            let authority = &word.bytes[start..word.run(start, |byte| !b"/?#".contains(&byte))];
            if let Some(end) = authority.iter().rposition(|&byte| byte == b'@') {
                let login = word.part(start..start + end);
                self.value(Form::After(b':'), login);
                // Git hosts take a token in place of the user.
                let user = login.part(0..login.run(0, |byte| byte != b':'));
                let is_token = user.bytes.iter().all(|&byte| is_name(byte) && byte != b'.');
                if is_token && user.bytes.len() >= 24 && user.bytes.iter().any(u8::is_ascii_digit) {
                    self.hide(user);
                }
            }
        }
    }

    fn assigns_secret(&self, name: Text, value: Text) -> bool {
        // `PWD` is the working directory to a shell and the password to ODBC.
        let is_directory = name.bytes.eq_ignore_ascii_case(b"pwd") && value.bytes.starts_with(b"/");
        !is_directory && self.rules.is_secret(name.bytes)
    }

    /// Without a header flag, most names before a colon are images, hosts or volumes.
    fn is_secret_header(&self, flag: &[u8], name: &[u8]) -> bool {
        let is_header = is_header_flag(flag)
            || name.starts_with(b"-H")
            || name.to_ascii_lowercase().starts_with(b"x-")
            || listed("authorization proxy-authorization cookie", &name.to_ascii_lowercase());
        is_header && self.rules.is_secret(name)
    }

    fn value(&mut self, form: Form, value: Text) {
        match (form, value.named(b':')) {
            (Form::After(separator), _) => {
                self.hide(
                    value.skip(value.bytes.len().min(value.run(0, |byte| byte != separator) + 1)),
                );
            }
            // OpenSSL's password arguments name a source, and only `pass:` holds the secret itself.
            (_, Some((source, secret))) if source.bytes == b"pass" => self.hide(secret),
            (_, Some((source, _))) if listed("file env fd", source.bytes) => {}
            _ => self.hide(value),
        }
    }

    fn hide(&mut self, value: Text) {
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

/// A value in a query, an option list or a connection string ends where the next `name=` begins.
fn field_end(value: Text) -> usize {
    let ends = |&at: &usize| {
        b"&;, ".contains(&value.bytes[at]) && value.skip(at + 1).named(b'=').is_some()
    };
    (0..value.bytes.len()).find(ends).unwrap_or(value.bytes.len())
}

/// Where the string that opens `text` closes, or the end of a text that was cut.
fn closing_quote(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != text[0] {
        at += 1 + usize::from(text[at] == b'\\');
    }
    at.min(text.len())
}

/// Spells `--dbPassword`, `DB_PASSWORD` and `db.password` alike.
fn kebab(name: &[u8]) -> String {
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

/// Whether `word` is a few short flags in one, such as `-lc`, of which `letter` is the last.
fn ends_cluster(word: &[u8], letter: u8) -> bool {
    matches!(word, [b'-', others @ .., last]
        if *last == letter && others.len() < 6 && others.iter().all(u8::is_ascii_alphabetic))
}

fn is_script_flag(flag: &[u8]) -> bool {
    ends_cluster(flag, b'c')
        || listed("-ce -cx -cex -ceu -cue --command --cmd --split-string", flag)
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

fn is_header_flag(flag: &[u8]) -> bool {
    ends_cluster(flag, b'H') || flag.ends_with(b"header") || flag.ends_with(b"Header")
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

fn listed(list: &str, word: &[u8]) -> bool {
    list.split(' ').any(|entry| entry.as_bytes() == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One command a line. Spaces part the arguments, except after `§`, which starts the last one.
    /// What must go stands between `«` and `»`.
    fn check(rules: &Redaction, cases: &str) {
        let split = |line: &str| -> Vec<String> {
            let (words, last) =
                line.split_once('§').map_or((line, None), |(words, last)| (words, Some(last)));
            words.split_whitespace().chain(last).map(|arg| arg.replace('¶', "\n")).collect()
        };
        for case in cases.trim().lines() {
            let mut argv: Vec<_> =
                split(&case.replace(['«', '»'], "")).into_iter().map(String::into_bytes).collect();
            rules.apply(&mut argv);
            let pieces = case.split(['«', '»']).enumerate();
            let expected: String =
                pieces.map(|(at, piece)| if at % 2 == 1 { "[redacted]" } else { piece }).collect();
            assert_eq!(
                argv.iter().map(|arg| String::from_utf8_lossy(arg)).collect::<Vec<_>>(),
                split(&expected)
            );
        }
    }

    #[test]
    fn named_values_go() {
        let cases = r#"
            app --password=«x» --password «x» -password «-x1» --db-pass «x» --api-key «x» --clientSecret «x» file
            app §--token=«a b; c»
            app --token §«a $(b)»
            java -Dfoo.password=«x» -Dfoo.user=me -storepass «x»
            env PGPASSWORD=«a&b=c» AWS_SECRET_ACCESS_KEY=«/x» GITHUB_TOKEN=«$x» MYSQL_PWD=«x» app
            docker run --env=TOKEN=«x» -e §DB_PASSWORD=«a; b»
            kubectl create secret generic db --from-literal=password=«x»
            mount -o user=me,password=«a,b»,uid=1 Server=h;PWD=«x»;Uid=me
            psql §host=h password=«x» user=me
            curl https://me:«p@ss»@h/a?token=«x»&page=2 redis://:«x»@h -d secret=«x»&b=1&api_key=«y»
            git clone https://«ghp_0123456789abcdefghijklmn»@h/r
            curl -H §Authorization: Bearer «x»
            curl -H §Cookie: «a=1; b=2»
            curl X-Api-Key:«x» §--header=PRIVATE-TOKEN: «x»
            git -c §http.extraHeader=Authorization: Basic «x»
            curl -d §{"user": "me", "password": "«a \" b»", "n": 1}
            openssl rsa -passin pass:«x» -passout file:/f -macopt pass:«x»"#;
        check(&Redaction::default(), cases);
    }

    #[test]
    fn short_flags_depend_on_the_program() {
        let cases = "
            ./mysql -u root -p«x» -P 3306 db
            sudo -u mysql env A=1 /usr/bin/mysqldump -p«x»
            docker exec db mysql -p«x»
            sshpass -p «x» ssh -p 22 h mysql -p«x»
            curl -u me:«x» -sSu me:«x» -ume:«x» --user=me:«x» --user-agent a:b -u me
            redis-cli -h mysql -a «x» get k
            docker login -u me -p «x» registry
            smbclient -U me%«x» //h/share";
        check(&Redaction::default(), cases);
    }

    #[test]
    fn only_values_go_from_scripts() {
        let cases = r#"
            sh -c §PGPASSWORD=«x» psql; rm -r /a
            sh -c -- §TOKEN=«x»;id
            bash -lc §mysql -p'«a b»' db 2>&1|gzip && mkdir -pv /a
            sh -c §app --token "«a;b»" --password «a\ b»&& id
            sh -c §app --password; id; app --password < f
            sh -c §app --token "$(cat /t)" --token=`id` --token «a»$(mysql -p«x»; (id))«b» c
            sh -c §app --token "$T" --token=${T} --token '«$T»' --token «${T:-x}»
            sh -c §curl -H "Authorization: Bearer $(cat /t)" -H 'Cookie: «a=1»' 'h://u:«x»@h?token=«x»' | sh
            sh -c §curl -d "{\"token\":\"«x»\"}" h; id
            sh -c §# don't¶TOKEN='«a b»' app \¶ --token «x»¶id
            sh -c §app --token '«cut sho»
            ssh h §TOKEN=«x» sh -c "mysql -p\"«a b»\"; id"
            tmux new §curl -u me:«x» h; id
            tmux new §TOKEN=«x» app && id
            sh -ce §TOKEN=«x» app
            python3 -c §connect(password="«x»"); run()"#;
        check(&Redaction::default(), cases);
    }

    #[test]
    fn evidence_stays() {
        let cases = "
            app --password-file F --password-stdin a --no-password b --token-file F --max-tokens 5 --bypass c
            app --ask-pass a --password --verbose --password -v --password=
            env PWD=/x OLDPWD=/y passwd root /etc/passwd
            sudo -u mysql mkdir -pv /a
            find /var/lib/mysql -name mysql -print
            mysql -p db
            sshpass -f F ssh -p 22 h
            docker run -p 80:80 -v secret:/run my-token:latest
            curl http://h:80/a@b http://h:80#@b ssh://git@h/r";
        check(&Redaction::default(), cases);
    }

    #[test]
    fn names_can_be_added() {
        let names = || ["--pin", "LICENSE_KEY", "--"].map(String::from);
        check(&Redaction::none(), "mysql -px --password x h://u:x@h");
        check(
            &Redaction::none().with(names()),
            "mysql -px --token x --pin «1» SIM_PIN=«1» --spin 1 -- a",
        );
        check(&Redaction::default().with(names()), "app --token «x» --license-key=«x»");
    }

    #[test]
    fn hostile_arguments_end_without_a_panic() {
        let pieces = b"$(|)|`|'|\"|\\| |\n|#|>&|=|:|&|@|://|-c |-H |--token|token|a=|ssh |mysql |-p|\":|$|\xff";
        let pieces: Vec<_> = pieces.split(|&byte| byte == b'|').collect();
        let apply =
            |arg: Vec<u8>| Redaction::default().apply(&mut [arg.clone(), b"-c".to_vec(), arg]);
        for piece in &pieces {
            apply(piece.repeat((16 << 10) / piece.len()));
        }
        let mut state = 1u64;
        let mut pick = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            pieces[(state >> 33) as usize % pieces.len()]
        };
        for length in 0..5000 {
            apply((0..length % 40).flat_map(|_| pick()).copied().collect());
        }
    }
}
