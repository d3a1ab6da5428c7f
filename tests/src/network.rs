//! Builds a private network for a server and its agents. It consists of network namespaces around
//! one bridge, so a test can use fixed addresses and cut links without touching the host's network.

use std::fs;
use std::process::{Child, Command};

use nix::sched::{CloneFlags, unshare};
use serde_json::Value;

use crate::agent::Agent;
use crate::cgroup::Cgroup;
use crate::fixture::Fixture;
use crate::process::{terminate, wait_until};
use crate::programs::binary_path;
use crate::server::Server;

const SERVER_IP: &str = "192.0.2.1";

/// A network namespace that has a bridge with the server's address.
pub struct Network<'a> {
    fixture: &'a Fixture,
    /// The sleeping processes that keep the added hosts' namespaces alive.
    namespace_holders: Vec<Child>,
}

impl<'a> Network<'a> {
    /// Moves the calling thread, and so every process that it starts from now on, into a new
    /// network. Writes the server's TLS files to `cert.pem` and `key.pem`.
    pub fn new(fixture: &'a Fixture) -> Self {
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        let certificate = rcgen::generate_simple_self_signed([SERVER_IP.to_owned()]).unwrap();
        fs::write(fixture.path("cert.pem"), certificate.cert.pem()).unwrap();
        fs::write(fixture.path("key.pem"), certificate.signing_key.serialize_pem()).unwrap();
        let network = Self { fixture, namespace_holders: Vec::new() };
        network.run(&format!(
            "ip link set lo up; ip link add hub up type bridge; ip address add {SERVER_IP}/24 dev hub"
        ));
        network
    }

    /// Runs a shell script in the server's namespace. The script must succeed.
    pub fn run(&self, script: &str) {
        self.fixture.shell_ok(script);
    }

    /// Adds a host's namespace with the address `192.0.2.<number>`, behind the bridge's link
    /// `port<number>`. Returns the `nsenter` prefix that runs a command there.
    pub fn add_host(&mut self, number: u8) -> String {
        let holder = self.fixture.command("unshare").args(["-n", "sleep", "600"]).spawn().unwrap();
        let pid = holder.id();
        self.namespace_holders.push(holder);
        wait_until("the namespace exists", || {
            fs::read(format!("/proc/{pid}/comm")).unwrap() == b"sleep\n"
        });
        let nsenter = format!("nsenter -t {pid} -n");
        self.run(&format!(
            "ip link add port{number} up master hub type veth peer name eth0 netns {pid}
            {nsenter} sh -ec 'ip link set lo up; ip link set eth0 up; ip address add 192.0.2.{number}/24 dev eth0'"
        ));
        nsenter
    }

    /// Starts a server that listens with TLS on the bridge's address.
    pub fn start_server(&self, flags: &[&str]) -> Server<'a> {
        let mut command =
            self.fixture.backtrail(&["serve", "--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
        command.args(["--listen", &format!("{SERVER_IP}:7447")]).args(flags);
        Server::as_configured(self.fixture, command)
    }

    /// Returns the command for an agent of this network's server. `prefix` is shell text that goes
    /// before the binary, such as `env NAME=value` or what `add_host` returns.
    pub fn agent_command(&self, prefix: &str, state_dir: &str, flags: &str) -> Command {
        let mut command = self.fixture.command("sh");
        let all_flags = format!(
            "--server https://{SERVER_IP}:7447 --ca-file cert.pem --state {state_dir} {flags}"
        );
        command.args([
            "-ec",
            &format!("exec {prefix} {} {all_flags}", binary_path("backtrail-agent")),
        ]);
        command
    }

    /// Starts an agent as `agent_command` describes it, and waits until it is recording.
    pub fn start_agent(&self, prefix: &str, state_dir: &str, flags: &str) -> Agent {
        assert!(
            flags.contains("--cgroup") || flags.contains("--audit-log"),
            "the agent would record the whole host"
        );
        Agent::start(self.fixture, self.agent_command(prefix, state_dir, flags), state_dir)
    }

    /// Starts a shell script in a cgroup. `nsenter` is what `add_host` returns, or empty for the
    /// server's namespace.
    pub fn spawn_in(&self, cgroup: &Cgroup, nsenter: &str, script: &str) -> Child {
        let wrapper = cgroup.script_inside(&format!("exec {nsenter} sh -ec \"$0\""));
        self.fixture.command("sh").args(["-ec", &wrapper, script]).spawn().unwrap()
    }

    /// Runs a shell script in a cgroup, in the server's namespace. The script must succeed.
    pub fn run_in(&self, cgroup: &Cgroup, script: &str) {
        assert!(self.spawn_in(cgroup, "", script).wait().unwrap().success(), "{script}");
    }

    /// Returns the host's last entry in `backtrail agents`, or null if there is none.
    pub fn agent_status(&self, host: &str) -> Value {
        let agents = self.fixture.json(&["agents"])["agents"].take();
        agents
            .as_array()
            .unwrap()
            .iter()
            .rfind(|agent| agent["host"] == host)
            .cloned()
            .unwrap_or_default()
    }

    /// Waits until the server reports this state, such as `live`, for the host's agent.
    pub fn wait_for_state(&self, host: &str, state: &str) {
        wait_until(&format!("{host} is {state}"), || self.agent_status(host)["state"] == state);
    }
}

impl Drop for Network<'_> {
    fn drop(&mut self) {
        for holder in &mut self.namespace_holders {
            terminate(holder);
        }
    }
}
