//! The `redis` workload: Redis, with its append-only file on, answers redis-benchmark.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::sample::Throughput;

const REQUESTS_PER_COMMAND: u64 = 30_000;

const SCRIPT: &str = r#"
redis-server --bind 127.0.0.1 --port "$1" --pidfile redis.pid --save '' --appendonly yes --appendfsync no &
server=$!
trap 'kill $server; wait' EXIT
until redis-cli -p "$1" ping 2>/dev/null | grep -q PONG; do
    kill -0 $server
    sleep 0.01
done
redis-benchmark -p "$1" -n "$2" -c 10 -r 10000 -t set,get --csv >report.csv
"#;

pub fn prepare(dir: &Path) -> io::Result<()> {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
    fs::write(dir.join("run.sh"), format!("set -- {port} {REQUESTS_PER_COMMAND}{SCRIPT}"))
}

pub fn read_throughput(dir: &Path) -> Result<Throughput> {
    parse(&fs::read_to_string(dir.join("report.csv")).context("redis-benchmark left no report")?)
}

/// Parses the CSV report, which gives the requests per second of `SET` and of `GET`.
fn parse(text: &str) -> Result<Throughput> {
    let rate = |line: &str| line.split(',').nth(1)?.trim_matches('"').parse::<f64>().ok();
    let rates: Vec<_> = text.lines().filter_map(rate).collect();
    ensure!(rates.len() == 2, "cannot parse redis-benchmark's report");
    let seconds: f64 = rates.iter().map(|rate| REQUESTS_PER_COMMAND as f64 / rate).sum();
    Ok(Throughput { requests: 2 * REQUESTS_PER_COMMAND, wall_ns: (seconds * 1e9) as u64 })
}
