//! Runs a real `backtrail-agent`, and builds the messages of tests that only pretend to be one.

use std::fs::{self, File};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::process::{terminate, wait_until};

/// A running agent. Dropping it kills it with SIGKILL, as in a crash, and prints its messages.
pub struct Agent {
    process: Child,
    stderr_path: String,
}

impl Agent {
    /// Starts an agent, and waits until it is recording. `command` must limit what is recorded, and
    /// must have `--state` set to `state_dir`. An agent that has not enrolled gets a new enrolment
    /// token. Its standard error goes to the file `<state_dir>.log`.
    pub fn start(fixture: &Fixture, mut command: Command, state_dir: &str) -> Self {
        let stderr_path = fixture.path(&format!("{state_dir}.log"));
        if !fixture.exists(&format!("{state_dir}/identity.json")) {
            command.env("BACKTRAIL_TOKEN", fixture.create_token("new", "enrol"));
        }
        let process = command.stderr(File::create(&stderr_path).unwrap()).spawn().unwrap();
        let agent = Self { process, stderr_path };
        agent.wait_for_message("recording");
        agent
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Waits until the agent's standard error contains `text`.
    pub fn wait_for_message(&self, text: &str) {
        wait_until(&format!("the agent says {text:?}"), || {
            fs::read_to_string(&self.stderr_path).unwrap().contains(text)
        });
    }

    /// Stops the agent with SIGTERM. Returns whether it exited successfully.
    pub fn stop(mut self) -> bool {
        terminate(&mut self.process)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        eprint!("{}", fs::read_to_string(&self.stderr_path).unwrap_or_default());
    }
}

/// Returns a valid body for `POST /api/v1/agent/hello`, with which a fake agent starts its run 1.
/// A *run* is one start of an agent's process.
pub fn hello_body() -> Value {
    json!({
        "version": "1", "boot": "b", "instance": "i", "run": "1", "earlier_runs": [],
        "addresses": [],
    })
}
