//! Checks the help texts: nothing visible lacks one, and every example is a valid command.

use backtrail_event::seal::SecretKey;
use clap::FromArgMatches;
use clap::error::ErrorKind;

use super::global::Args;

/// The commands whose `--help` must have examples. The empty name is the top level.
const MAIN_COMMANDS: [&str; 13] = [
    "", "record", "import", "back", "forward", "path", "search", "show", "enrich", "serve",
    "token", "prune", "verify",
];

/// Returns a command and all visible commands below it.
fn visible_commands(command: &clap::Command) -> Vec<&clap::Command> {
    let subcommands = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    [command].into_iter().chain(subcommands.flat_map(visible_commands)).collect()
}

fn examples(command: &clap::Command) -> Vec<String> {
    let section = command.get_after_long_help().map(ToString::to_string).unwrap_or_default();
    section.lines().filter_map(|line| line.strip_prefix("    ")).map(str::to_owned).collect()
}

/// Splits an example into the words that a shell would pass to `backtrail`. This knows single
/// quotes, a leading `sudo`, and a pipe or a redirection at the end.
fn shell_words(example: &str) -> Vec<String> {
    let mut words = Vec::new();
    for (index, part) in example.trim_start_matches("sudo ").split('\'').enumerate() {
        let is_quoted = index % 2 == 1;
        if is_quoted {
            words.push(part);
        } else {
            words.extend(part.split_whitespace());
        }
    }
    words.into_iter().take_while(|word| !matches!(*word, "|" | ">")).map(str::to_owned).collect()
}

#[test]
fn every_example_is_a_valid_command() {
    // The parser of --seal-to reads its file, so the examples' key must exist.
    let dir = tempfile::tempdir().unwrap();
    let public_key = dir.path().join("case.key.pub");
    SecretKey::generate().public().save(&public_key).unwrap();

    let definition = Args::definition();
    for example in visible_commands(&definition).into_iter().flat_map(examples) {
        let mut words = shell_words(&example);
        assert_eq!(words[0], "backtrail", "{example}");
        for word in words.iter_mut().filter(|word| *word == "case.key.pub") {
            *word = public_key.display().to_string();
        }
        match Args::definition().try_get_matches_from(words) {
            Ok(matches) => {
                let args = Args::from_arg_matches(&matches).unwrap();
                assert!(args.command.check_format(args.format).is_ok(), "{example}");
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::DisplayHelp, "{example}: {error}"),
        }
    }
}

#[test]
fn the_main_commands_have_examples() {
    let definition = Args::definition();
    for name in MAIN_COMMANDS {
        let command = match name {
            "" => &definition,
            _ => definition.find_subcommand(name).unwrap(),
        };
        assert!(!examples(command).is_empty(), "`backtrail {name} --help` has no examples");
    }
}

#[test]
fn every_visible_command_and_argument_has_help() {
    let definition = Args::definition();
    for command in visible_commands(&definition) {
        let name = command.get_name();
        assert!(command.get_about().is_some(), "`{name}` has no help");
        for arg in command.get_arguments().filter(|arg| !arg.is_hide_set()) {
            assert!(arg.get_help().is_some(), "`{}` of `{name}` has no help", arg.get_id());
        }
    }
}
