//! Traces planted jobs on all sides in turn, so that the machine's noise falls on each alike.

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

#[derive(Serialize)]
pub struct Traces {
    pub jobs: usize,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub mean_nodes: usize,
    pub mean_edges: usize,
}

pub struct Lap {
    pub time: Duration,
    pub nodes: usize,
    pub edges: usize,
}

/// `jobs` has each server's. The baseline holds the same graph as the first.
pub fn run(
    servers: &[Server],
    jobs: &[&[Job]],
    baseline: &mut Baseline,
) -> Result<(Vec<Traces>, Traces)> {
    let fewest = jobs.iter().map(|jobs| jobs.len()).min().unwrap_or(0);
    ensure!(fewest >= 2, "the smallest log has too few jobs; use a larger size");
    let rounds = fewest.min(TIMED_JOBS + WARM_UP_JOBS);
    let warm_up = (rounds * WARM_UP_JOBS).div_ceil(TIMED_JOBS + WARM_UP_JOBS);
    let orders = Vec::from_iter(jobs.iter().map(|jobs| spread(jobs.len(), rounds)));

    let mut laps = Vec::from_iter((0..=servers.len()).map(|_| Vec::new()));
    let (mut turns, mut random) = (Vec::from_iter(0..=servers.len()), Rng::with_seed(0));
    for round in 0..rounds {
        let product = |size: usize| &jobs[size][orders[size][round]].product;
        let mut answers = Vec::from_iter(turns.iter().map(|_| None));
        random.shuffle(&mut turns);
        for &side in &turns {
            interrupt::check()?;
            let (answer, time) = match servers.get(side) {
                Some(server) => back(server, product(side)),
                None => baseline.back(product(0)).context("PostgreSQL"),
            }?;
            laps[side].push(Lap { time, nodes: answer.nodes.len(), edges: answer.edges });
            answers[side] = Some(answer);
        }
        let answers = Vec::from_iter(answers.into_iter().flatten());
        answers[0].check_against(&answers[servers.len()]).with_context(|| product(0).clone())?;
        for (size, answer) in answers[..servers.len()].iter().enumerate() {
            let (nodes, product) = (answer.nodes.len(), product(size));
            ensure!(JOB_NODES.contains(&nodes), "{product} has {nodes} nodes, not {JOB_NODES:?}");
        }
    }
    let mut traces = Vec::from_iter(laps.iter().map(|laps| summarize(&laps[warm_up..])));
    let baseline = traces.remove(servers.len());
    Ok((traces, baseline))
}

pub fn back(server: &Server, path: &str) -> Result<(Answer, Duration)> {
    let ask = || -> Result<_> {
        let (body, time) = server.get("trace/back", ("target", &format!("file:{path}")))?;
        Ok((Answer::from_json(&body)?, time))
    };
    ask().with_context(|| format!("Backtrail's trace of {path}"))
}

/// Picks `count` of `total` evenly, in an order in which no job's neighbour warms a cache for it.
pub fn spread(total: usize, count: usize) -> Vec<usize> {
    let mut picked = Vec::from_iter((0..count).map(|n| (2 * n + 1) * total / (2 * count)));
    Rng::with_seed(0).shuffle(&mut picked);
    picked
}

pub fn summarize(laps: &[Lap]) -> Traces {
    let mut times = Vec::from_iter(laps.iter().map(|lap| lap.time));
    times.sort_unstable();
    let ms = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3;
    let mean = |count: fn(&Lap) -> usize| laps.iter().map(count).sum::<usize>() / laps.len();
    Traces {
        jobs: laps.len(),
        p50_ms: ms(50),
        p95_ms: ms(95),
        mean_nodes: mean(|lap| lap.nodes),
        mean_edges: mean(|lap| lap.edges),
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
        let lap = |seconds| Lap { time: Duration::from_secs(seconds), nodes: 0, edges: 0 };
        let traces = summarize(&Vec::from_iter((1..=200).rev().map(lap)));
        assert_eq!((traces.p50_ms, traces.p95_ms), (100e3, 190e3));
        assert_eq!(summarize(&[lap(1)]).p95_ms, 1e3);
    }
}
