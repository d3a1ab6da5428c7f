//! Measures the floor: what the kernel charges for the two syscall tracepoints before a recorder
//! does any work.

use anyhow::{Context, Result};
use libbpf_rs::{Link, ObjectBuilder};

use crate::sample::Sample;
use crate::timer::Job;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/floor.bpf.o"));

/// Times a job while the empty programs are attached.
pub fn run(job: &Job) -> Result<Sample> {
    let _links = attach().context("cannot attach to the syscall tracepoints")?;
    Ok(Sample { timing: job.time()?, recording: None, throughput: None })
}

/// Attaches the empty programs, which stay attached until the links are dropped.
fn attach() -> libbpf_rs::Result<Vec<Link>> {
    // Copied to the heap, because libelf reads headers in place and the constant is unaligned.
    let bytes = OBJECT.to_vec();
    let object = ObjectBuilder::default().open_memory(&bytes)?.load()?;
    object.progs_mut().map(|program| program.attach()).collect()
}
