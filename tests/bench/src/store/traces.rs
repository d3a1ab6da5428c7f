//! Times backward traces of the generated build jobs. All servers and the PostgreSQL baseline take
//! turns, so that the machine's noise falls on each alike.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde::Serialize;

use super::answer::Answer;
use super::baseline::Baseline;
use super::server::Server;
use crate::generate::{JOB_NODES, Job};
use crate::interrupt;

const TIMED_JOBS: usize = 200;
const WARM_UP_JOBS: usize = 20;

/// The statistics of a series of traces.
#[derive(Serialize)]
pub struct TraceStats {
    pub jobs: usize,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub mean_nodes: usize,
    pub mean_edges: usize,
}

/// The time and the size of one trace.
pub struct TimedTrace {
    pub time: Duration,
    pub nodes: usize,
    pub edges: usize,
}

/// Returns the statistics of each server, and those of the baseline. `jobs` has the jobs of each
/// server's log. The baseline holds the same graph as the first server, and must give the same
/// answers.
pub fn run(
    servers: &[Server],
    jobs: &[&[Job]],
    baseline: &mut Baseline,
) -> Result<(Vec<TraceStats>, TraceStats)> {
    let fewest = jobs.iter().map(|jobs| jobs.len()).min().unwrap_or(0);
    ensure!(fewest >= 2, "the smallest log has too few jobs; use a larger size");
    let rounds = fewest.min(TIMED_JOBS + WARM_UP_JOBS);
    let warm_up = (rounds * WARM_UP_JOBS).div_ceil(TIMED_JOBS + WARM_UP_JOBS);
    let orders: Vec<_> = jobs.iter().map(|jobs| spread(jobs.len(), rounds)).collect();

    // The sides are numbered as the servers are, and the baseline comes last.
    let mut timings: Vec<_> = (0..=servers.len()).map(|_| Vec::new()).collect();
    let mut turns: Vec<_> = (0..=servers.len()).collect();
    let mut random = Rng::with_seed(0);
    for round in 0..rounds {
        let product = |size: usize| &jobs[size][orders[size][round]].product;
        let mut answers: Vec<_> = turns.iter().map(|_| None).collect();
        random.shuffle(&mut turns);
        for &side in &turns {
            interrupt::check()?;
            let (answer, time) = match servers.get(side) {
                Some(server) => back(server, product(side)),
                None => baseline.back(product(0)).context("PostgreSQL"),
            }?;
            timings[side].push(TimedTrace { time, nodes: answer.nodes.len(), edges: answer.edges });
            answers[side] = Some(answer);
        }
        let answers: Vec<_> = answers.into_iter().flatten().collect();
        answers[0].check_against(&answers[servers.len()]).with_context(|| product(0).clone())?;
        for (size, answer) in answers[..servers.len()].iter().enumerate() {
            let nodes = answer.nodes.len();
            let product = product(size);
            ensure!(JOB_NODES.contains(&nodes), "{product} has {nodes} nodes, not {JOB_NODES:?}");
        }
    }
    let mut traces: Vec<_> = timings.iter().map(|timings| summarize(&timings[warm_up..])).collect();
    let baseline = traces.remove(servers.len());
    Ok((traces, baseline))
}

/// Traces a file backwards, and returns the answer and the time that it took.
pub fn back(server: &Server, path: &str) -> Result<(Answer, Duration)> {
    let request = || -> Result<_> {
        let (body, time) = server.get("trace/back", "target", &format!("file:{path}"))?;
        Ok((Answer::from_json(&body)?, time))
    };
    request().with_context(|| format!("Backtrail's trace of {path}"))
}

/// Picks `count` evenly spaced indexes below `total`. They are shuffled, so that no job's neighbour
/// warms a cache for it.
pub fn spread(total: usize, count: usize) -> Vec<usize> {
    let mut picked: Vec<_> =
        (0..count).map(|index| (2 * index + 1) * total / (2 * count)).collect();
    Rng::with_seed(0).shuffle(&mut picked);
    picked
}

pub fn summarize(timings: &[TimedTrace]) -> TraceStats {
    let mut times: Vec<_> = timings.iter().map(|timing| timing.time).collect();
    times.sort_unstable();
    let ms = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3;
    let mean =
        |count: fn(&TimedTrace) -> usize| timings.iter().map(count).sum::<usize>() / timings.len();
    TraceStats {
        jobs: timings.len(),
        p50_ms: ms(50),
        p95_ms: ms(95),
        mean_nodes: mean(|timing| timing.nodes),
        mean_edges: mean(|timing| timing.edges),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_are_asked_once_and_come_from_the_whole_log() {
        for total in [220, 221, 2500] {
            let mut picked = spread(total, 220);
            picked.sort_unstable();
            picked.dedup();
            assert_eq!(picked.len(), 220);
            assert!(picked[0] < total / 100 && (total * 99 / 100..total).contains(&picked[219]));
        }
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let timing =
            |seconds| TimedTrace { time: Duration::from_secs(seconds), nodes: 0, edges: 0 };
        let traces = summarize(&(1..=200).rev().map(timing).collect::<Vec<_>>());
        assert_eq!((traces.p50_ms, traces.p95_ms), (100e3, 190e3));
        assert_eq!(summarize(&[timing(1)]).p95_ms, 1e3);
    }
}
