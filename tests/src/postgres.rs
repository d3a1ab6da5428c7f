//! A PostgreSQL server that lasts as long as one test.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use crate::Scene;

pub struct Postgres {
    process: Child,
    pub url: String,
}

impl Postgres {
    pub fn start() -> Self {
        // Each takes the first port that is free.
        static STARTING: Mutex<()> = Mutex::new(());
        let _turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        // By its socket, which can be reached from other network namespaces.
        let tell = "echo postgres://$PGUSER:$PGPASSWORD@%2Ftmp:$PGPORT/$PGDATABASE; cat";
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
                tell,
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
    /// It stops when its input ends.
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}

impl Scene {
    /// Its commands keep their catalog in PostgreSQL.
    pub fn with_postgres() -> Self {
        let mut scene = Self::default();
        scene.postgres = Some(Postgres::start());
        scene
    }
}

/// Makes two tests of each function that takes a scene.
#[macro_export]
macro_rules! on_both_catalogs {
    ($($test:ident),* $(,)?) => {
        mod sqlite {$(
            #[test]
            fn $test() {
                super::$test(&$crate::Scene::default());
            }
        )*}

        mod postgres {$(
            #[test]
            fn $test() {
                super::$test(&$crate::Scene::with_postgres());
            }
        )*}
    };
}
