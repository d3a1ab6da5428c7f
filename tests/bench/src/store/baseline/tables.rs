//! Writes the generator's graph to temporary files, in the text format of PostgreSQL's `COPY`.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use crate::generate::graph::{Edge, Node, NodeId, Sink};

/// The rows of the three tables that `schema.sql` creates.
pub struct Tables {
    births: BufWriter<File>,
    ends: BufWriter<File>,
    edges: BufWriter<File>,
}

/// Displays `None` as the null of `COPY`.
struct Nullable<T>(Option<T>);

impl<T: Display> Display for Nullable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("\\N"),
        }
    }
}

impl Tables {
    pub fn create(dir: &Path) -> io::Result<Self> {
        let file =
            || tempfile::tempfile_in(dir).map(|file| BufWriter::with_capacity(1 << 16, file));
        Ok(Self { births: file()?, ends: file()?, edges: file()? })
    }

    /// Returns each table's name, and its file of rows, rewound.
    pub fn into_files(self) -> io::Result<[(&'static str, File); 3]> {
        let rewound = |rows: BufWriter<File>| {
            let mut file = rows.into_inner()?;
            file.rewind().map(|()| file)
        };
        let Self { births, ends, edges } = self;
        Ok([("births", rewound(births)?), ("ends", rewound(ends)?), ("edges", rewound(edges)?)])
    }
}

/// Generated text has no quote, backslash or control character, so nothing is escaped.
impl Sink for Tables {
    fn node(&mut self, id: NodeId, node: &Node<'_>) -> io::Result<()> {
        let Node { kind, label, path, pid, exe, argv, start } = *node;
        let argv = Nullable(argv.map(|argv| format!("{{\"{}\"}}", argv.join("\",\""))));
        let path = Nullable(path);
        let pid = Nullable(pid);
        let exe = Nullable(exe);
        let start = Nullable(start);
        writeln!(self.births, "{start}\t{id}\t{pid}\t{kind}\t{label}\t{path}\t{exe}\t{argv}")
    }

    fn node_ended(&mut self, id: NodeId, time: u64) -> io::Result<()> {
        writeln!(self.ends, "{time}\t{id}")
    }

    fn edge(&mut self, Edge { cause, effect, op, start, end }: Edge) -> io::Result<()> {
        writeln!(self.edges, "{start}\t{end}\t{cause}\t{effect}\t{op}")
    }
}
