//! Man pages and shell completions, for packages.

use std::path::Path;
use std::{fs, io};

use clap::Command;
use clap_complete::Shell;

/// Into `man1` and `completions` below `folder`.
pub fn write(mut command: Command, folder: &Path) -> io::Result<()> {
    let (pages, completions) = (folder.join("man1"), folder.join("completions"));
    [&pages, &completions].into_iter().try_for_each(fs::create_dir_all)?;
    clap_mangen::generate_to(command.clone(), pages)?;
    let name = command.get_name().to_owned();
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut command, &name, &completions)?;
    }
    Ok(())
}
