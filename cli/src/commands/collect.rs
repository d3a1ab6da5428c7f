//! `serve --collect`: this thread records into a log, which the server follows as it does an agent's.

use std::mem::MaybeUninit;

use anyhow::{Context, Result};
use backtrail_collector::{Progress, Recorder, Scope, signals};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use super::serve;
use crate::args::{Format, Serve};
use crate::logs;
use crate::store::Location;

pub fn run(at: &Location, format: Format, args: Serve) -> Result<()> {
    at.folder()?;
    // For good, so that a second signal cannot cut the end of the import short.
    signals::block()?;
    serve::ignore_hangups()?;
    let mut storage = MaybeUninit::uninit();
    let recorder = Recorder::load(&mut storage, &args.capture.options(Scope::Host))?;
    super::record::tell_fingerprint(&recorder);
    let runtime = Runtime::new()?;
    let server = runtime.block_on(serve::Server::open(at, &args))?;
    let header = recorder.header();
    let (file, path) = logs::create_own(at, &header.session, args.secrets.import().redaction())?;
    let mut log = server.intake.follow(file, &path, header, signals::is_stop_pending)?;
    let greeting = server.greeting.clone();
    let (stop, stopped) = oneshot::channel::<()>();
    let server = runtime.spawn(server.answer(async { drop(stopped.await) }));

    let recorded = recorder.record_scope(&mut log, |progress| {
        if matches!(progress, Progress::Ready) {
            let _ = greeting.print(format);
        }
    });
    let recorded = recorded.map(drop);
    let imported = log.close();
    drop(stop);
    runtime.block_on(server)??;
    recorded?;
    imported.with_context(|| format!("the recording is in {path:?}, and the next start imports it"))
}
