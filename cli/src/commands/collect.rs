//! `serve --collect`: one thread records into a log, one follows that into the store, and the rest answer.

use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use backtrail_collector::{Error, Progress, Recorder, Scope};
use backtrail_event::LogReader;
use backtrail_graph::Graph;
use backtrail_ingest::Import;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use super::{import, serve};
use crate::args::{Format, Serve};
use crate::logs;
use crate::output::warn;

/// Stops the recorder when a thread ends, so that a failure there is not silent.
struct StopOnDrop;

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        let _ = kill(Pid::this(), Signal::SIGTERM);
    }
}

pub fn run(data: &Path, format: Format, args: Serve) -> Result<()> {
    let listener = serve::bind(args.listen)?;
    let (address, how) = (listener.local_addr()?, args.secrets.import());
    // For good, so that a second signal cannot cut the end of the import short.
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]).thread_block()?;
    let mut storage = MaybeUninit::uninit();
    let recorder = Recorder::load(&mut storage, &args.capture.options(Scope::Host))?;
    let (graph, folder) = (Arc::new(Graph::open(data)?), logs::folder(data)?);
    let path = folder.join(format!("{}.btl", recorder.header().session));
    let (leader, follower) =
        logs::create_followed(&path).with_context(|| format!("cannot create {path:?}"))?;
    let (runtime, (stop, stopped)) = (Runtime::new()?, oneshot::channel::<()>());
    let server =
        runtime.spawn(serve::answer(graph.clone(), listener, async { drop(stopped.await) }));

    let (recorded, imported) = thread::scope(|threads| {
        let importer = threads.spawn(|| {
            let _stop = StopOnDrop;
            recover(&graph, &how, &folder, &path)?;
            anyhow::Ok(Import { is_live: true, ..how.clone() }.run(&graph, follower)?)
        });
        let recorded = recorder.watch(leader, |progress| {
            if let Progress::Ready = progress {
                let _ = serve::announce(format, address);
            }
        });
        (
            recorded.and_then(|outcome| outcome.output.file.sync_all().map_err(Error::Write)),
            importer.join(),
        )
    });
    drop(stop);
    runtime.block_on(server)??;
    recorded?;
    let imported = imported.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    imported
        .map(drop)
        .with_context(|| format!("the recording is in {path:?}, and the next start imports it"))
}

/// Imports what an earlier server recorded and did not get into the store.
fn recover(graph: &Graph, how: &Import<'_>, folder: &Path, current: &Path) -> Result<()> {
    let mut left = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let reader = File::open(&path)
            .ok()
            .filter(|_| path != current)
            .and_then(|file| LogReader::new(file).ok());
        if let Some(header) = reader.as_ref().map(LogReader::header)
            && !header.scope.is_empty()
            && !how.is_done(graph, header)?
        {
            left.push((header.wall_ns, path));
        }
    }
    left.sort();
    for (_, path) in left {
        if let Err(error) = import::one(graph, &path, how)? {
            warn(format_args!("{error:#}"));
        }
    }
    Ok(())
}
