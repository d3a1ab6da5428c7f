//! Makes each flag a setting, which a variable or a TOML file can give too. A flag beats a variable, and
//! that beats the file.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::builder::{BoolishValueParser, ValueParser};
use clap::{Arg, ArgAction, Command};
use toml::{Spanned, Value};

const MAX_FILE_BYTES: u64 = 1 << 20;
const LIKE_ENOUGH: f64 = 0.85;

pub struct ConfigFile {
    path: PathBuf,
    pub text: String,
    values: BTreeMap<Spanned<String>, Value>,
}

/// `None` for a flag that is no setting.
pub fn config_key(flag: &Arg) -> Option<String> {
    let name = flag
        .get_long()
        .filter(|name| !flag.is_hide_set() && !matches!(*name, "config" | "help" | "version"));
    name.map(|name| name.replace('-', "_"))
}

/// Gives `--spool-size` the variable `BACKTRAIL_SPOOL_SIZE`, and so on.
pub fn with_env_vars(command: Command) -> Command {
    command.mut_args(|flag| match config_key(&flag).filter(|_| flag.get_env().is_none()) {
        None => flag,
        Some(key) => {
            let flag = flag.env(format!("BACKTRAIL_{}", key.to_uppercase())).hide_env_values(true);
            if is_switch(&flag) { flag.value_parser(BoolishValueParser::new()) } else { flag }
        }
    })
}

fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue)
}

/// The most similar of `known`, as the end of a message.
fn suggestion<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let best =
        known.map(|key| (strsim::jaro_winkler(word, key), key)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness >= LIKE_ENOUGH)
        .map(|(_, key)| format!("; did you mean `{key}`?"))
}

impl ConfigFile {
    /// The one that is `named`, or else the `usual` one if this user can read it.
    pub fn find(named: Option<&Path>, usual: &str) -> Result<Option<Self>, String> {
        let Some(path) =
            named.or(Some(Path::new(usual)).filter(|usual| fs::File::open(usual).is_ok()))
        else {
            return Ok(None);
        };
        let mut text = String::new();
        let read = fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
        read.map_err(|error| format!("cannot read {path:?}: {error}"))?;
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(format!("{path:?} has over 1 MiB, and so is no settings file"));
        }
        let mut file = Self { path: path.to_owned(), text, values: BTreeMap::new() };
        file.values = toml::from_str(&file.text).map_err(|error| file.describe_error(&error))?;
        Ok(Some(file))
    }

    /// It gives the line, and not its text, which may be a secret.
    pub fn describe_error(&self, error: &toml::de::Error) -> String {
        let message = error.message();
        let names = Vec::from_iter(message.split('`').skip(1).step_by(2));
        let hint = names.split_first().filter(|_| message.starts_with("unknown"));
        let hint = hint.and_then(|(word, known)| suggestion(word, known.iter().copied()));
        self.error(
            error.span().map_or(0, |span| span.start),
            &(message.to_owned() + &hint.unwrap_or_default()),
        )
    }

    fn error(&self, offset: usize, message: &str) -> String {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{:?}, line {line}: {message}", self.path)
    }

    /// Each key must be that of one of `flags`, with a value that it takes, or else one of `tables`.
    pub fn validate<'a>(
        &self,
        flags: impl Iterator<Item = &'a Arg>,
        tables: &[&str],
    ) -> Result<(), String> {
        let flags = BTreeMap::from_iter(flags.filter_map(|flag| Some((config_key(flag)?, flag))));
        for (name, value) in
            self.values.iter().filter(|(name, _)| !tables.contains(&name.get_ref().as_str()))
        {
            let (offset, name) = (name.span().start, name.get_ref());
            let Some(flag) = flags.get(name) else {
                let hint = suggestion(
                    name,
                    flags.keys().map(String::as_str).chain(tables.iter().copied()),
                );
                let hint = hint.unwrap_or_else(|| "; each key is a flag, with _ for -".to_owned());
                return Err(
                    self.error(offset, &format!("unknown key `{}`{hint}", name.escape_debug()))
                );
            };
            check_value(flag, value)
                .map_err(|why| self.error(offset, &format!("`{name}`: {why}")))?;
        }
        Ok(())
    }

    /// Makes its values the defaults of the command's own flags.
    pub fn apply(&self, command: Command) -> Command {
        command.mut_args(|flag| {
            let value = config_key(&flag)
                .and_then(|key| self.values.iter().find(|(name, _)| *name.get_ref() == key));
            match value.and_then(|(_, value)| words(value)) {
                Some(words) => flag.default_values(words),
                None => flag,
            }
        })
    }
}

fn words(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::String(text) => Some(vec![text.clone()]),
        Value::Integer(number) => Some(vec![number.to_string()]),
        Value::Boolean(is_set) => Some(vec![is_set.to_string()]),
        Value::Array(items) => {
            items.iter().map(words).collect::<Option<Vec<_>>>().map(|all| all.concat())
        }
        _ => None,
    }
}

fn check_value(flag: &Arg, value: &Value) -> Result<(), String> {
    let takes_list = matches!(flag.get_action(), ArgAction::Append);
    let parser = match (is_switch(flag), value) {
        (true, Value::Boolean(_)) => ValueParser::bool(),
        (true, _) => return Err("give true or false".to_owned()),
        (false, _) => flag.get_value_parser().clone(),
    };
    let words = words(value).filter(|_| takes_list || !value.is_array());
    let words = words.ok_or(if takes_list {
        "give a list of texts"
    } else {
        "give a text or a whole number"
    })?;
    let mut alone =
        Command::new("").no_binary_name(true).arg(Arg::new("it").long("it").value_parser(parser));
    for word in words {
        alone.try_get_matches_from_mut([format!("--it={word}")]).map_err(|error| {
            let choices = Vec::from_iter(
                flag.get_possible_values().iter().map(|it| it.get_name().to_owned()),
            );
            match error.source() {
                Some(cause) => cause.to_string(),
                None if !choices.is_empty() => format!("give one of {}", choices.join(", ")),
                None if word.is_empty() => "it is empty; leave the line out".to_owned(),
                None => error.kind().to_string(),
            }
        })?;
    }
    Ok(())
}
