//! Runs a throwaway PostgreSQL server, so that the catalog's tests cover it as well as SQLite.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

/// A PostgreSQL server that is stopped and deleted when this is dropped.
pub struct Postgres {
    process: Child,
    pub url: String,
}

impl Postgres {
    pub fn start() -> Self {
        // Each server takes the first free port, so two must not start at once.
        static STARTING: Mutex<()> = Mutex::new(());
        let _guard = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        // The URL names the Unix socket, which other network namespaces can reach too. The server
        // lives as long as `cat` does.
        let script = "echo postgres://$PGUSER:$PGPASSWORD@%2Ftmp:$PGPORT/$PGDATABASE; cat";
        let mut command = Command::new("pg_virtualenv");
        command
            .args([
                "-t",
                "-o",
                "unix_socket_directories=/tmp",
                "-i",
                "--auth-local=md5",
                "sh",
                "-c",
                script,
            ])
            .env("LC_ALL", "C.UTF-8")
            .current_dir("/");
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("run `make test`");
        let mut lines =
            BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let url = lines.find(|line| line.starts_with("postgres://")).expect("PostgreSQL starts");
        Self { process, url }
    }
}

impl Drop for Postgres {
    /// Closes the standard input of `cat`, as `wait` does first, and so stops the server.
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}
