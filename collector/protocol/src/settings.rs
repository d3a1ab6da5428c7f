//! Turns each command-line flag into a setting, which an environment variable or a TOML file can
//! give too. A flag overrides a variable, and a variable overrides the file.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::builder::{BoolishValueParser, ValueParser};
use clap::{Arg, ArgAction, Command};
use toml::{Spanned, Value};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The Jaro-Winkler similarity from which a known key is suggested for an unknown one.
const MIN_SIMILARITY: f64 = 0.85;

/// A parsed TOML file of settings.
pub struct ConfigFile {
    path: PathBuf,
    /// The file's contents, from which a caller can parse tables that are not flags.
    pub text: String,
    values: BTreeMap<Spanned<String>, Value>,
}

/// Returns a flag's key in the settings file, or `None` if the flag is not a setting.
pub fn config_key(flag: &Arg) -> Option<String> {
    let name = flag.get_long()?;
    if flag.is_hide_set() || matches!(name, "config" | "help" | "version") {
        return None;
    }
    Some(name.replace('-', "_"))
}

/// Gives each setting an environment variable unless it has one: `--spool-size` gets
/// `BACKTRAIL_SPOOL_SIZE`, and so on.
pub fn with_env_vars(command: Command) -> Command {
    command.mut_args(|flag| match config_key(&flag) {
        Some(key) if flag.get_env().is_none() => {
            let flag = flag.env(format!("BACKTRAIL_{}", key.to_uppercase())).hide_env_values(true);
            if is_switch(&flag) { flag.value_parser(BoolishValueParser::new()) } else { flag }
        }
        _ => flag,
    })
}

/// Returns whether the flag takes no value on the command line.
fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue)
}

/// Returns the end of an error message that suggests the known key most similar to `unknown`.
fn suggest_key<'a>(unknown: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let (similarity, key) = known
        .map(|key| (strsim::jaro_winkler(unknown, key), key))
        .max_by(|(a, _), (b, _)| a.total_cmp(b))?;
    (similarity >= MIN_SIMILARITY).then(|| format!("; did you mean `{key}`?"))
}

impl ConfigFile {
    /// Reads the file that the user has named, or else the one at `default_path` if this user can
    /// open it.
    pub fn find(named: Option<&Path>, default_path: &str) -> Result<Option<Self>, String> {
        let path = match named {
            Some(path) => path,
            None if fs::File::open(default_path).is_ok() => Path::new(default_path),
            None => return Ok(None),
        };
        let mut text = String::new();
        fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
            .map_err(|error| format!("cannot read {path:?}: {error}"))?;
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(format!("{path:?} has over 1 MiB, and so is no settings file"));
        }
        let mut file = Self { path: path.to_owned(), text, values: BTreeMap::new() };
        file.values = toml::from_str(&file.text).map_err(|error| file.describe_error(&error))?;
        Ok(Some(file))
    }

    /// Describes an error in this file by its line number. The line itself is not quoted, because
    /// it may hold a secret.
    pub fn describe_error(&self, error: &toml::de::Error) -> String {
        let mut message = error.message().to_owned();
        // Serde gives the names only as text: "unknown field `a`, expected `b` or `c`".
        let mut quoted_names = error.message().split('`').skip(1).step_by(2);
        if message.starts_with("unknown")
            && let Some(unknown) = quoted_names.next()
            && let Some(suggestion) = suggest_key(unknown, quoted_names)
        {
            message += &suggestion;
        }
        self.error_at(error.span().map_or(0, |span| span.start), &message)
    }

    fn error_at(&self, offset: usize, message: &str) -> String {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{:?}, line {line}: {message}", self.path)
    }

    /// Checks that each key is either one of `tables`, or the key of one of `flags` with a value
    /// that the flag accepts.
    pub fn validate<'a>(
        &self,
        flags: impl Iterator<Item = &'a Arg>,
        tables: &[&str],
    ) -> Result<(), String> {
        let flags: BTreeMap<_, _> =
            flags.filter_map(|flag| Some((config_key(flag)?, flag))).collect();
        for (key, value) in &self.values {
            let offset = key.span().start;
            let key = key.get_ref().as_str();
            if tables.contains(&key) {
                continue;
            }
            let Some(flag) = flags.get(key) else {
                let known = flags.keys().map(String::as_str).chain(tables.iter().copied());
                let advice = suggest_key(key, known)
                    .unwrap_or_else(|| "; each key is a flag, with _ for -".to_owned());
                let message = format!("unknown key `{}`{advice}", key.escape_debug());
                return Err(self.error_at(offset, &message));
            };
            validate_value(flag, value)
                .map_err(|reason| self.error_at(offset, &format!("`{key}`: {reason}")))?;
        }
        Ok(())
    }

    /// Makes the file's values the defaults of the command's flags. Subcommands are not affected.
    pub fn apply(&self, command: Command) -> Command {
        command.mut_args(|flag| match self.value_for(&flag).and_then(to_arguments) {
            Some(arguments) => flag.default_values(arguments),
            None => flag,
        })
    }

    fn value_for(&self, flag: &Arg) -> Option<&Value> {
        let wanted = config_key(flag)?;
        self.values.iter().find(|(key, _)| *key.get_ref() == wanted).map(|(_, value)| value)
    }
}

/// Converts a value to command-line arguments. Returns `None` for a type that no flag takes.
fn to_arguments(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::String(text) => Some(vec![text.clone()]),
        Value::Integer(number) => Some(vec![number.to_string()]),
        Value::Boolean(is_set) => Some(vec![is_set.to_string()]),
        Value::Array(items) => {
            let arguments = items.iter().map(to_arguments).collect::<Option<Vec<_>>>()?;
            Some(arguments.concat())
        }
        _ => None,
    }
}

/// Runs the flag's parser on a value from the file. The error says what to give instead.
fn validate_value(flag: &Arg, value: &Value) -> Result<(), String> {
    let parser = match (is_switch(flag), value) {
        (true, Value::Boolean(_)) => ValueParser::bool(),
        (true, _) => return Err("give true or false".to_owned()),
        (false, _) => flag.get_value_parser().clone(),
    };
    let takes_list = matches!(flag.get_action(), ArgAction::Append);
    let arguments = match to_arguments(value) {
        Some(arguments) if takes_list || !value.is_array() => arguments,
        _ if takes_list => return Err("give a list of texts".to_owned()),
        _ => return Err("give a text or a whole number".to_owned()),
    };
    // Clap runs a parser only as part of a command, so this command has that one flag alone.
    let mut command = Command::new("")
        .no_binary_name(true)
        .arg(Arg::new("value").long("value").value_parser(parser));
    for argument in arguments {
        if let Err(error) = command.try_get_matches_from_mut([format!("--value={argument}")]) {
            let choices = flag.get_possible_values();
            let choices: Vec<_> = choices.iter().map(|choice| choice.get_name()).collect();
            return Err(match error.source() {
                Some(cause) => cause.to_string(),
                None if !choices.is_empty() => format!("give one of {}", choices.join(", ")),
                None if argument.is_empty() => "it is empty; leave the line out".to_owned(),
                None => error.kind().to_string(),
            });
        }
    }
    Ok(())
}
