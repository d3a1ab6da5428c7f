//! Variants of some workloads that give the same programs different work. The `profiles` benchmark
//! counts the false alarms that this unseen work raises.

use std::fs;
use std::io;
use std::path::Path;

use super::{BUILD, NGINX, SQLITE, Workload, c_project, nginx};

pub const ALL: [Workload; 3] = [
    Workload { prepare: prepare_other_pages, ..NGINX },
    Workload { prepare: |dir| fs::write(dir.join("work.sql"), REPORTING_SQL), ..SQLITE },
    Workload { prepare: prepare_other_sources, ..BUILD },
];

/// Bulk loads, a join, a change of schema and a vacuum, where the usual work is small transactions.
const REPORTING_SQL: &str = "\
PRAGMA synchronous = OFF;
CREATE TABLE visits (page INTEGER, day INTEGER, agent TEXT);
INSERT INTO visits SELECT value % 500, value % 31, printf('%080d', value) FROM generate_series(1, 60000);
CREATE TABLE pages AS SELECT DISTINCT page, 'page ' || page AS title FROM visits;
CREATE INDEX by_agent ON visits (agent);
SELECT title, count(*) FROM visits JOIN pages USING (page) GROUP BY title ORDER BY 2 LIMIT 10;
ALTER TABLE visits ADD COLUMN seen INTEGER DEFAULT 0;
DELETE FROM visits WHERE day % 2;
VACUUM;
";

/// Has nginx serve a large page to more clients, each of which connects anew for every request.
fn prepare_other_pages(dir: &Path) -> io::Result<()> {
    nginx::prepare(dir)?;
    fs::write(dir.join("html/index.html"), vec![b'y'; 300_000])?;
    let clients = "--connections 40 --header 'Connection: close'";
    replace_in_file(&dir.join("run.sh"), "--connections 10", clients)
}

/// Gives the build more and longer files, and other compiler flags.
fn prepare_other_sources(dir: &Path) -> io::Result<()> {
    c_project::prepare(dir)?;
    for part in 20..24 {
        let text = c_project::source(part, 25);
        fs::write(dir.join(format!("extra{part}.c")), format!("#include <math.h>\n{text}"))?;
    }
    replace_in_file(&dir.join("Makefile"), "-O2 -g", "-O1 -fPIC")
}

fn replace_in_file(file: &Path, old: &str, new: &str) -> io::Result<()> {
    let text = fs::read_to_string(file)?;
    if !text.contains(old) {
        return Err(io::Error::other(format!("{} has no {old:?}", file.display())));
    }
    fs::write(file, text.replace(old, new))
}
