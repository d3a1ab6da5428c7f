//! Loads the built-in redaction rules from `rules.toml`, which is compiled into the binary. That file
//! documents each field of the types here.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde::Deserialize;

pub(super) static RULES: LazyLock<Rules> = LazyLock::new(Rules::load);

pub(super) struct Rules {
    /// All `tokens` and `patterns` in one automaton, so that a command line without any of them is
    /// read only once.
    pub shapes: Regex,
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

/// One entry in the table of programs that take secrets.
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

/// A program that runs the command after its own arguments.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Wrapper {
    pub names: WordList,
    pub subcommand: WordList,
    pub options: WordList,
    pub operands: usize,
}

/// Whether a flag's value is always, or never, in the flag's own word.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Form {
    Attached,
    Separate,
}

/// Programs, by how they treat their arguments.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Commands {
    pub evaluators: WordList,
    pub printers: WordList,
    pub inert: WordList,
    pub filters: WordList,
    pub common: WordList,
}

/// The words by which a name is classified.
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

/// The words that tell an indicator from a secret.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Indicators {
    pub root_directories: WordList,
    pub file_extensions: WordList,
    pub url_schemes: WordList,
    pub top_level_domains: WordList,
}

/// A list of words, which the file gives as one string with whitespace between them.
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

fn compile_shapes(tokens: &[String], patterns: &[String]) -> Regex {
    let mut expressions = vec![format!(r"\b(?:{})", tokens.join("|"))];
    expressions.extend_from_slice(patterns);
    Regex::builder()
        .syntax(syntax::Config::new().unicode(false).utf8(false))
        .configure(Regex::config().utf8_empty(false))
        .build_many(&expressions)
        .expect("the built-in patterns are valid")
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
            shapes: compile_shapes(&file.tokens, &file.patterns),
            programs,
            wrappers: file.wrappers,
            commands: file.commands,
            names: file.names,
            indicators: file.indicators,
        }
    }
}
