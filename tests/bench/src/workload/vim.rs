//! The `vim` workload: vim opens, edits and writes source files, one after another.

use std::fs;
use std::io;
use std::path::Path;

use super::c_project;

const FILES: usize = 60;
const FUNCTIONS: usize = 20;

/// The editing script. It clears `backupskip`, because by default vim makes no backup of a file in
/// the temporary directory, which is where these files are.
const SCRIPT: &str = r"
set backupskip=
for name in glob('*.c', 0, 1)
    execute 'edit' name
    %substitute/\<sum\>/total/g
    write
    call append(0, '/* Edited. */')
    write
    bdelete
endfor
quit
";

pub fn prepare(dir: &Path) -> io::Result<()> {
    for file in 0..FILES {
        fs::write(dir.join(format!("part{file}.c")), c_project::source(file, FUNCTIONS))?;
    }
    fs::write(dir.join("edit.vim"), SCRIPT)
}
