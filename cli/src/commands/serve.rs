//! `backtrail serve`. The server itself is assembled in the crate `backtrail-api`. This file hands
//! it the configuration and, with `--collect`, the BPF recorder.

use std::io::{self, Write};
use std::mem::MaybeUninit;

use anyhow::Result;
use backtrail_api::{Endpoints, LocalCollector, SIGN_IN_LIFETIME, Webhook};
use backtrail_collector::{Progress, Recorder, Scope, signals};
use backtrail_event::Header;
use nix::sys::signal::{SigHandler, Signal};

use super::record::announce_fingerprint;
use crate::args::{Format, ServeArgs};
use crate::output;
use crate::store::StoreOptions;

pub fn run(
    options: &StoreOptions,
    format: Format,
    args: &ServeArgs,
    webhooks: Vec<Webhook>,
) -> Result<()> {
    options.require_local()?;
    let config = args.config(options.config()?, webhooks)?;
    let announce = |endpoints: &Endpoints| print_endpoints(format, endpoints);
    ignore_hangups()?;
    if !args.collect {
        return backtrail_api::serve(config, announce);
    }

    // The signals stay blocked for good, so that a second one cannot cut the final import short.
    signals::block()?;
    let mut storage = MaybeUninit::uninit();
    let recorder = Recorder::load(&mut storage, &args.capture.options(Scope::Host))?;
    announce_fingerprint(&recorder);
    backtrail_api::serve_with_collector(config, BpfCollector { recorder }, announce)
}

/// Ignores SIGHUP. It asks for the TLS certificate to be reloaded, and so must stop neither the
/// recorder nor a server that has no certificate.
fn ignore_hangups() -> nix::Result<()> {
    // SAFETY: no handler is installed.
    unsafe { nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigIgn) }.map(drop)
}

fn print_endpoints(format: Format, endpoints: &Endpoints) -> io::Result<()> {
    output::print(format, endpoints, |Endpoints { url, sign_in }| {
        let mut lines = vec![format!("serving on {url}")];
        if let Some(link) = sign_in {
            lines.push(format!("sign in as admin within {SIGN_IN_LIFETIME}: {link}"));
        }
        lines
    })
}

struct BpfCollector<'a> {
    recorder: Recorder<'a>,
}

impl LocalCollector for BpfCollector<'_> {
    fn header(&self) -> &Header {
        self.recorder.header()
    }

    fn is_stop_pending() -> bool {
        signals::is_stop_pending()
    }

    fn record(self, log: impl Write, on_ready: impl Fn()) -> Result<()> {
        self.recorder.record_scope(log, |progress| {
            if matches!(progress, Progress::Ready) {
                on_ready();
            }
        })?;
        Ok(())
    }
}
