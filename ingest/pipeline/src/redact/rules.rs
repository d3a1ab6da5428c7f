//! Loads the built-in rules. `rules.toml` explains each field.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::shapes::Shapes;

pub(super) static RULES: LazyLock<Rules> = LazyLock::new(Rules::load);

pub(super) struct Rules {
    pub shapes: Shapes,
    /// The entries of each program, by its basename.
    pub programs: HashMap<Vec<u8>, Vec<Program>>,
    pub wrappers: Vec<Wrapper>,
    pub commands: Commands,
    pub names: Names,
    pub indicators: Indicators,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RulesFile {
    tokens: Vec<String>,
    patterns: Vec<String>,
    programs: Vec<Program>,
    wrappers: Vec<Wrapper>,
    commands: Commands,
    names: Names,
    indicators: Indicators,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Program {
    names: WordList,
    pub subcommand: WordList,
    pub when: WordList,
    pub unless: WordList,
    pub flags: WordList,
    pub form: Option<Form>,
    pub operands: Vec<usize>,
    pub last: Option<usize>,
    pub options: WordList,
    pub stdin: bool,
    pub one_word: bool,
    pub after: Option<char>,
    pub until: Option<char>,
    pub user_is_key: bool,
    pub wrapper: bool,
    pub files: WordList,
    pub harmless: WordList,
    pub sources: WordList,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Wrapper {
    pub names: WordList,
    pub subcommand: WordList,
    pub options: WordList,
    pub operands: usize,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Form {
    Attached,
    Separate,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Commands {
    pub evaluators: WordList,
    pub printers: WordList,
    pub inert: WordList,
    pub filters: WordList,
    pub common: WordList,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Names {
    pub secret_endings: WordList,
    pub secret_words: WordList,
    pub ambiguous_words: WordList,
    pub harmless_words: WordList,
    pub switches: WordList,
    pub ambiguous_keys: WordList,
    pub harmless_keys: WordList,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Indicators {
    pub root_directories: WordList,
    pub file_extensions: WordList,
    pub url_schemes: WordList,
    pub top_level_domains: WordList,
}

#[derive(Clone, Default, Deserialize)]
#[serde(from = "String")]
pub(super) struct WordList {
    ordered: Vec<Vec<u8>>,
    set: HashSet<Vec<u8>>,
}

impl From<String> for WordList {
    fn from(text: String) -> Self {
        let ordered: Vec<_> = text.split_whitespace().map(Vec::from).collect();
        Self { set: ordered.iter().cloned().collect(), ordered }
    }
}

impl WordList {
    pub fn contains(&self, word: &[u8]) -> bool {
        self.set.contains(word)
    }

    pub fn is_empty(&self) -> bool {
        self.ordered.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.ordered.iter().map(Vec::as_slice)
    }
}

impl Rules {
    fn load() -> Self {
        let file: RulesFile =
            toml::from_str(include_str!("rules.toml")).expect("the built-in rules are valid");
        let mut programs = HashMap::<_, Vec<_>>::default();
        for program in &file.programs {
            for name in program.names.iter() {
                let entry = Program { names: WordList::default(), ..program.clone() };
                programs.entry(name.to_vec()).or_default().push(entry);
            }
        }
        Self {
            shapes: Shapes::new(&file.tokens, &file.patterns),
            programs,
            wrappers: file.wrappers,
            commands: file.commands,
            names: file.names,
            indicators: file.indicators,
        }
    }
}
