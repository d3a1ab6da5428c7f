//! A running `backtrail serve`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::Scene;

/// Killed with SIGKILL when dropped.
pub struct Server<'a> {
    scene: &'a Scene,
    process: Child,
    pub url: String,
}

impl<'a> Server<'a> {
    pub fn start(scene: &'a Scene) -> Self {
        Self::from_command(scene, scene.backtrail(&["serve"]))
    }

    /// `command` is, or becomes, `backtrail serve`.
    pub fn from_command(scene: &'a Scene, mut command: Command) -> Self {
        command.args(["--listen", "127.0.0.1:0", "--format", "json"]);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned();
        Self { scene, process, url }
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The status and content type, and the body.
    pub fn get(&self, route: &str, flags: &[&str]) -> (String, Value) {
        let (head, body) = self.fetch(&format!("/api/v1/{route}"), flags);
        (head, serde_json::from_slice(&body).unwrap())
    }

    pub fn fetch(&self, path: &str, flags: &[&str]) -> (String, Vec<u8>) {
        let mut curl = self.scene.command("curl");
        curl.args(["-s", "--noproxy", "*", "-w", "%{stderr}%{http_code} %{content_type}"])
            .args(flags);
        let output = curl.arg(format!("{}{path}", self.url)).output().unwrap();
        (String::from_utf8(output.stderr).unwrap(), output.stdout)
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
