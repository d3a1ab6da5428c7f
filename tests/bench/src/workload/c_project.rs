//! The `build` workload: a small generated C project for make and gcc to build.

use std::fs;
use std::io;
use std::path::Path;

const PARTS: usize = 10;
const FUNCTIONS: usize = 4;

const MAKEFILE: &str = "\
export TMPDIR = $(CURDIR)/tmp
CC = gcc
CFLAGS = -O2 -g -Wall -MMD
OBJECTS = $(patsubst %.c,%.o,$(wildcard *.c))

program: $(OBJECTS)
\t$(CC) -o $@ $^

-include $(OBJECTS:.o=.d)
";

pub fn prepare(dir: &Path) -> io::Result<()> {
    let mut header = String::new();
    let mut calls = String::new();
    for part in 0..PARTS {
        fs::write(dir.join(format!("part{part}.c")), source(part, FUNCTIONS))?;
        for function in 0..FUNCTIONS {
            header += &format!("long hash_{part}_{function}(const char *text);\n");
            calls += &format!("    sum ^= hash_{part}_{function}(argv[argc - 1]);\n");
        }
    }
    let main = format!(
        "#include \"parts.h\"

int main(int argc, char **argv)
{{
    long sum = 0;
{calls}    return sum == 0;
}}
"
    );
    fs::create_dir(dir.join("tmp"))?;
    fs::write(dir.join("parts.h"), header)?;
    fs::write(dir.join("main.c"), main)?;
    fs::write(dir.join("Makefile"), MAKEFILE)
}

/// Returns the text of the source file with the number `part`.
pub fn source(part: usize, functions: usize) -> String {
    let mut text = String::from(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n\n#include \"parts.h\"\n",
    );
    for function in 0..functions {
        text += &format!(
            r#"
long hash_{part}_{function}(const char *text)
{{
    long sum = strtol(text, NULL, 10) % 1000 + {part};
    for (size_t i = 0; i < strlen(text); i++)
        sum = (sum * (31 + {function}) + text[i]) % 1000003;
    printf("%s: %ld\n", __func__, sum);
    return sum;
}}
"#
        );
    }
    text
}
