//! The `sqlite3` workload: the SQLite shell runs small transactions, with the default rollback
//! journal.

use std::fs;
use std::io;
use std::path::Path;

const WRITES: usize = 3000;

const SCHEMA: &str = "\
PRAGMA synchronous = OFF;
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, state TEXT, note TEXT);
CREATE INDEX by_customer ON orders (customer);
";

pub fn prepare(dir: &Path) -> io::Result<()> {
    let transactions: String = (1..=WRITES).map(write_then_read).collect();
    fs::write(dir.join("work.sql"), format!("{SCHEMA}{transactions}"))
}

fn write_then_read(id: usize) -> String {
    let customer = id * 37 % 200;
    let earlier = id.div_ceil(2);
    format!(
        "BEGIN;
INSERT INTO orders VALUES ({id}, {customer}, 'new', '{id:0>100}');
UPDATE orders SET state = 'seen by {id}' WHERE id = {earlier};
COMMIT;
SELECT count(*), max(state) FROM orders WHERE customer = {customer};
"
    )
}
