//! `serve --collect`: one thread records into a log, one follows that into the store, and the rest answer.

use std::fs;
use std::mem::MaybeUninit;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result};
use backtrail_api::imports;
use backtrail_collector::{Error, Progress, Recorder, Scope, signals};
use backtrail_graph::Graph;
use backtrail_ingest::Import;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use super::{import, serve};
use crate::args::{Format, Serve};
use crate::logs;
use crate::output::warn;
use crate::store::Location;

pub fn run(at: &Location, format: Format, args: Serve) -> Result<()> {
    let data = at.folder()?;
    // For good, so that a second signal cannot cut the end of the import short.
    signals::block()?;
    serve::ignore_hangups()?;
    let mut storage = MaybeUninit::uninit();
    let recorder = Recorder::load(&mut storage, &args.capture.options(Scope::Host))?;
    super::record::tell_fingerprint(&recorder);
    let (runtime, how) = (Runtime::new()?, args.secrets.import());
    let server = runtime.block_on(serve::Server::open(at, &args))?;
    let (graph, greeting, folder) =
        (server.graph.clone(), server.greeting.clone(), logs::folder(data)?);
    let path = folder.join(format!("{}.btl", recorder.header().session));
    let (leader, follower) =
        logs::create_followed(&path).with_context(|| format!("cannot create {path:?}"))?;
    let telemetry = server.telemetry.clone();
    let (stop, stopped) = oneshot::channel::<()>();
    let server = runtime.spawn(server.answer(async { drop(stopped.await) }));

    let (recorded, imported) = thread::scope(|threads| {
        let importer = threads.spawn(|| {
            let _stop = signals::StopOnDrop;
            recover(&graph, &how, &folder, &path)?;
            anyhow::Ok(
                Import { is_live: true, observer: Some(&*telemetry), ..how.settings() }
                    .run(&graph, follower)?,
            )
        });
        let recorded = recorder.watch(leader, |progress| match progress {
            Progress::Ready => drop(greeting.print(format)),
            Progress::Warning(text) => warn(text),
            _ => {}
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
fn recover(graph: &Graph, how: &imports::Import, folder: &Path, current: &Path) -> Result<()> {
    let mut left = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if let Some(header) = import::header(&path).filter(|_| path != current)
            && !header.scope.is_empty()
            && !how.settings().is_done(graph, &header)?
        {
            left.push((header.wall_ns, path));
        }
    }
    left.sort();
    for (_, path) in left {
        if let Err(error) = import::one(&path, |log| Ok(how.run(graph, log)))? {
            warn(format_args!("{error:#}"));
        }
    }
    Ok(())
}
