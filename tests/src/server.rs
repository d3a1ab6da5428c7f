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
    pub sign_in: Option<String>,
    /// An admin's, which is sent unless another is given.
    pub token: String,
}

impl<'a> Server<'a> {
    pub fn start(scene: &'a Scene) -> Self {
        Self::from_command(scene, scene.backtrail(&["serve"]))
    }

    /// `command` is, or becomes, `backtrail serve`.
    pub fn from_command(scene: &'a Scene, mut command: Command) -> Self {
        command.args(["--listen", "127.0.0.1:0"]);
        Self::as_configured(scene, command)
    }

    /// It listens where `command` or its settings say. With TLS, the certificate is the scene's `cert.pem`.
    pub fn as_configured(scene: &'a Scene, mut command: Command) -> Self {
        command.args(["--format", "json"]);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let greeting: Value = serde_json::from_str(&line).unwrap();
        let [url, sign_in] =
            ["url", "sign_in"].map(|name| greeting[name].as_str().map(str::to_owned));
        let mut server = Self { scene, process, url: url.unwrap(), sign_in, token: String::new() };
        server.token = scene.token("tester", "admin");
        server
    }

    /// With SIGTERM. Returns whether it ended well.
    pub fn stop(mut self) -> bool {
        crate::fleet::terminate(&mut self.process)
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
        self.fetch_as(&self.token, path, flags)
    }

    /// The status, and the body if it is JSON. An empty token is not sent.
    pub fn call(
        &self,
        token: &str,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> (u16, Value) {
        let body = body.map(Value::to_string);
        let flags =
            ["-X", method].into_iter().chain(body.iter().flat_map(|body| ["--data-binary", body]));
        let (head, body) = self.fetch_as(token, path, &Vec::from_iter(flags));
        (head[..3].parse().unwrap(), serde_json::from_slice(&body).unwrap_or_default())
    }

    /// It must succeed.
    pub fn send(&self, method: &str, route: &str, body: &Value) -> Value {
        let (status, reply) =
            self.call(&self.token, method, &format!("/api/v1/{route}"), Some(body));
        assert_eq!(status, 200, "{method} {route}: {reply}");
        reply
    }

    pub fn fetch_as(&self, token: &str, path: &str, flags: &[&str]) -> (String, Vec<u8>) {
        let mut curl = self.scene.command("curl");
        curl.args(["-s", "--noproxy", "*", "-w", "%{stderr}%{http_code} %{content_type}"])
            .args(flags);
        if self.url.starts_with("https:") {
            curl.args(["--cacert", "cert.pem"]);
        }
        if !token.is_empty() {
            curl.args(["--oauth2-bearer", token]);
        }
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
