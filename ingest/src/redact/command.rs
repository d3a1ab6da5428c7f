//! Knows programs and their flags, and follows a command word by word.

use super::htpasswd::Htpasswd;
use super::text::{Text, listed};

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
pub(super) enum Form {
    Whole,
    /// Only in the same word as the flag, which alone asks for a prompt.
    Attached,
    /// After a name and this separator.
    After(u8),
}

/// What the earlier words of a command say about the next.
#[derive(Default)]
pub(super) struct Command {
    flags: Vec<(&'static str, Form)>,
    is_sshpass: bool,
    is_openssl: bool,
    has_login: bool,
    /// The last word, flags aside, was `set`.
    pub(super) follows_set: bool,
    pub(super) htpasswd: Option<Htpasswd>,
    pub(super) evaluates: bool,
    pub(super) previous: Option<Vec<u8>>,
    pub(super) expected: Option<Form>,
}

impl Command {
    /// Any word may name the program, because wrappers such as `sudo` and `docker exec` are too
    /// many to list. The first with flags of its own stays, so a host or database may share a name
    /// with one.
    pub(super) fn note_program(&mut self, word: &[u8]) {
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
            self.is_openssl = name == b"openssl";
            if name == b"htpasswd" {
                self.htpasswd.get_or_insert_default();
            }
            self.has_login |= listed(LOGINS, name);
            self.evaluates |= listed(EVALUATORS, name);
        }
    }

    /// Whether the word tells OpenSSL where to read a password. `-k` takes the password itself.
    pub(super) fn names_source(&self, word: Text) -> bool {
        let (flag, value) = match word.named(b'=') {
            Some((flag, value)) => (flag.bytes, value),
            None => (self.previous.as_deref().unwrap_or_default(), word),
        };
        self.is_openssl
            && flag.starts_with(b"-")
            && self.secret_flag(flag).is_none()
            && value.named(b':').is_some_and(|(source, _)| listed("file env fd", source.bytes))
    }

    /// If the word is one of the program's secret flags: its form, and where an attached value
    /// starts.
    pub(super) fn secret_flag(&self, word: &[u8]) -> Option<(Form, usize)> {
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

/// Whether `word` is a few short flags in one, such as `-lc`, of which `letter` is the last.
pub(super) fn ends_cluster(word: &[u8], letter: u8) -> bool {
    matches!(word, [b'-', others @ .., last]
        if *last == letter && others.len() < 6 && others.iter().all(u8::is_ascii_alphabetic))
}

pub(super) fn is_script_flag(flag: &[u8]) -> bool {
    ends_cluster(flag, b'c')
        || listed("-ce -cx -cex -ceu -cue --command --cmd --split-string", flag)
}

pub(super) fn is_header_flag(flag: &[u8]) -> bool {
    ends_cluster(flag, b'H') || flag.ends_with(b"header") || flag.ends_with(b"Header")
}
