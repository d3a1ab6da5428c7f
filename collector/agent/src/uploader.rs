//! Enrols, greets the server, and sends it the spool, for as long as that takes.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use backtrail_collector::signals;
use backtrail_event::seal::PublicKey;
use backtrail_profile::{ProfileCommand, ProfileReply};
use backtrail_protocol::messages::{
    self, Enrolment, Hello, LogKind, MAX_ADDRESSES, MAX_EARLIER_RUNS, UploadAck, Welcome,
};
use reqwest::StatusCode;
use sha2::{Digest, Sha256};

use crate::client::{Client, Setback};
use crate::spool::Spool;
use crate::state::{Identity, State, random_hex};
use crate::tell;

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(300);
const HEARTBEATS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(3600)];
/// Each wait is twice the last, from the first of these to the second.
const PROFILES_EVERY: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];
const ADDRESSES_EVERY: Duration = Duration::from_secs(60);

/// Who the agent is, or is to become.
pub struct Member {
    state: State,
    identity: Identity,
    name: String,
    token: Option<String>,
    hello: Hello,
}

pub struct Uploader<'a> {
    member: Member,
    client: Client,
    spool: &'a Spool,
    /// When the addresses of the last hello that was taken were last found unchanged.
    greeted: Option<Instant>,
    last: Instant,
    heartbeat: Duration,
    /// Their folder, when their lists were last sent, and how long until the next.
    profiles: Option<(PathBuf, Instant, Duration)>,
}

fn new_secret() -> String {
    format!("bt_{}", random_hex::<32>())
}

fn addresses() -> Vec<IpAddr> {
    let all = nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|interface| {
        let address = interface.address?;
        let old = address.as_sockaddr_in().map(|it| IpAddr::from(it.ip()));
        old.or(address
            .as_sockaddr_in6()
            .map(|it| it.ip())
            .filter(|ip| !ip.is_unicast_link_local())
            .map(IpAddr::from))
    });
    BTreeSet::from_iter(all.filter(|ip| !ip.is_loopback()))
        .into_iter()
        .take(MAX_ADDRESSES)
        .collect()
}

impl Member {
    pub fn new(
        state: State,
        name: String,
        token: Option<String>,
        token_file: Option<&Path>,
    ) -> Result<Self> {
        let mut identity =
            state.identity()?.unwrap_or(Identity { secret: new_secret(), ..Identity::default() });
        if identity.runs.is_empty() && token.is_none() {
            let missing = token_file
                .map(|file| format!(", and there is no token in {file:?}"))
                .unwrap_or_default();
            bail!(
                "this agent has not enrolled{missing}; give it a token from `backtrail token create NAME --role enrol`, in $BACKTRAIL_TOKEN or --token-file"
            );
        }
        while identity.runs.len() > MAX_EARLIER_RUNS {
            identity
                .runs
                .remove(usize::from(identity.runs.first() == identity.greeted_run.as_ref()));
        }
        let (boot, version) =
            (backtrail_collector::boot_id()?, env!("CARGO_PKG_VERSION").to_owned());
        let (instance, earlier_runs) =
            (format!("{boot}.{}", state.place()?), identity.runs.clone());
        let hello = Hello {
            version,
            boot,
            instance,
            run: random_hex::<8>(),
            earlier_runs,
            addresses: Vec::new(),
        };
        identity.runs.push(hello.run.clone());
        // On a full disk it goes on without, and the server knows it by its instance.
        let _ = state.save(&identity);
        Ok(Self { state, identity, name, token, hello })
    }

    pub fn seal_to(&self) -> Option<PublicKey> {
        self.identity.seal_to.as_ref()?.parse().ok()
    }

    /// A new token may be for a server that has lost its store, and with that its key.
    pub fn has_new_token(&self) -> bool {
        self.token.is_some() && self.token_hash() != self.identity.token
    }

    fn token_hash(&self) -> Option<String> {
        self.token.as_ref().map(|token| hex::encode(Sha256::digest(token)))
    }

    /// A secret is on disk before the server hears of it.
    fn become_(&mut self, identity: Identity) -> Result<(), Setback> {
        let failure = |error| {
            Setback::new(format!("cannot save its credential in {:?}: {error}", self.state.folder))
        };
        self.state.save(&identity).map_err(failure)?;
        self.identity = identity;
        Ok(())
    }
}

impl<'a> Uploader<'a> {
    pub fn new(member: Member, client: Client, spool: &'a Spool) -> Self {
        Self {
            member,
            client,
            spool,
            greeted: None,
            last: Instant::now(),
            heartbeat: HEARTBEATS[0],
            profiles: None,
        }
    }

    pub fn with_profiles(self, folder: Option<PathBuf>) -> Self {
        Self { profiles: folder.map(|folder| (folder, Instant::now(), PROFILES_EVERY[0])), ..self }
    }

    /// They are no evidence, so a failure holds nothing up.
    fn send_profiles(&mut self) {
        let Some((folder, last, wait)) =
            self.profiles.as_mut().filter(|(_, last, wait)| last.elapsed() > *wait)
        else {
            return;
        };
        (*last, *wait) = (Instant::now(), PROFILES_EVERY[1].min(2 * *wait));
        if let Ok((ProfileReply::Listing(listing), _)) =
            backtrail_profile::execute(folder, &ProfileCommand::List)
        {
            let body = listing.to_json_within(messages::MAX_JSON_BYTES);
            let _ = self.client.post::<bool>(
                messages::PROFILES_ROUTE,
                &self.member.identity.secret,
                body,
            );
        }
    }

    /// Tries once to enrol. What goes wrong will do so again, and be told then.
    pub fn meet(mut self) -> Member {
        let _ = self.greet();
        self.member
    }

    /// Until the spool is closed, and empty or the server away. It fails only if it can never enrol.
    pub fn run(mut self) -> Result<()> {
        let (mut wait, mut told) = (FIRST_WAIT, None);
        loop {
            let Setback { status, why, retry_after } = match self.step() {
                Ok(true) => return Ok(()),
                Ok(false) => {
                    if told.take().is_some() {
                        tell("the server answers again");
                    }
                    wait = FIRST_WAIT;
                    continue;
                }
                Err(setback) => setback,
            };
            let is_refused =
                status.is_some_and(|status| status.is_client_error() && retry_after.is_none());
            if is_refused
                && self.member.identity.host.is_none()
                && self.member.identity.parent.is_none()
            {
                bail!("cannot enrol; {why}");
            }
            if matches!(status, Some(StatusCode::CONFLICT | StatusCode::UNAUTHORIZED)) {
                self.greeted = None;
            }
            self.spool.sync();
            if self.spool.is_closed() && retry_after.is_none() {
                return Ok(());
            }
            if told.as_ref() != Some(&why) {
                tell(format_args!("{why}; records wait in the spool"));
            }
            // A fleet must not come back all at once.
            let pause =
                retry_after.map_or(wait, |asked| asked.clamp(FIRST_WAIT, LONGEST_ASKED_WAIT));
            self.spool.rest(pause.mul_f32(1.0 + fastrand::f32() / 2.0));
            if self.spool.is_closed() {
                std::thread::sleep(FIRST_WAIT);
            }
            (wait, told) = (LONGEST_WAIT.min(2 * wait), Some(why));
        }
    }

    /// Returns whether it has said goodbye.
    fn step(&mut self) -> Result<bool, Setback> {
        if self.greeted.is_none_or(|time| time.elapsed() > ADDRESSES_EVERY) {
            let known = std::mem::replace(&mut self.member.hello.addresses, addresses());
            if self.greeted.take().is_none() || known != self.member.hello.addresses {
                self.greet()?;
            }
            self.greeted = Some(Instant::now());
        }
        let was_closed = self.spool.is_closed();
        let (piece, unsent) = self.spool.next_piece(self.last, self.heartbeat);
        let (run, capacity, stopping) =
            (self.member.hello.run.clone(), self.spool.capacity, was_closed && piece.is_none());
        let (mut about, mut body) = (
            messages::UploadParams { run, unsent, capacity, stopping, ..Default::default() },
            Vec::new(),
        );
        if let Some(piece) = &piece {
            (about.log, about.kind, about.offset, about.last) =
                (Some(piece.name.clone()), piece.kind, piece.offset, piece.is_last);
            about.continuation = piece.is_continuation;
            about.earlier_run = piece.is_from_earlier_run;
            body = match piece.kind {
                LogKind::Btl => piece.bytes.clone(),
                LogKind::Audit => zstd::bulk::compress(&piece.bytes, 1)
                    .map_err(|error| Setback::new(error.to_string()))?,
            };
        }
        (self.last, about.boot_ns) = (Instant::now(), backtrail_collector::now().0);
        let route = format!(
            "{}?{}",
            messages::UPLOAD_ROUTE,
            serde_html_form::to_string(about).expect("it is plain data")
        );
        let UploadAck { received, heartbeat_ms } =
            self.client.post(&route, &self.member.identity.secret, body)?;
        self.heartbeat = Duration::from_millis(heartbeat_ms).clamp(HEARTBEATS[0], HEARTBEATS[1]);
        let needed_new_session = self.spool.key_for_new_session().is_some();
        if let Some(piece) = &piece {
            self.spool.acknowledge(piece, received);
        }
        if needed_new_session {
            signals::wake_recorder();
        } else if self.spool.key_for_new_session().is_some() {
            // A server that has lost the log may have a new key too, so the next step asks for that first.
            self.greeted = None;
        }
        if !was_closed {
            self.send_profiles();
        }
        Ok(stopping)
    }

    fn hello(&self) -> Result<Welcome, Setback> {
        let body = serde_json::to_vec(&self.member.hello).expect("it is plain data");
        self.client.post(messages::HELLO_ROUTE, &self.member.identity.secret, body)
    }

    fn greet(&mut self) -> Result<(), Setback> {
        let Welcome { host, seal_to } = self.hello().or_else(|setback| self.enrol(setback))?;
        let (identity, new) =
            (&mut self.member.identity, (Some(seal_to), Some(self.member.hello.run.clone())));
        if (&identity.seal_to, &identity.greeted_run) != (&new.0, &new.1) {
            (identity.seal_to, identity.greeted_run) = new;
            let _ = self.member.state.save(identity);
        }
        if let Some(key) = self.member.seal_to() {
            self.spool.set_server_key(key);
        }
        let old = self.member.identity.clone();
        if old.host.as_ref() != Some(&host) {
            tell(format_args!("enrolled as {host}"));
            if old.parent.is_some() {
                self.spool.drop_inherited();
            } else {
                self.spool.rename_begun();
            }
            self.member.identity =
                Identity { host: Some(host), parent: None, token: self.member.token_hash(), ..old };
            let _ = self.member.state.save(&self.member.identity);
        }
        Ok(())
    }

    /// If a hello has failed because the server does not know it, or knows another machine as it.
    fn enrol(&mut self, setback: Setback) -> Result<Welcome, Setback> {
        let (member, old) = (&self.member, self.member.identity.clone());
        let has_new_token = member.has_new_token();
        let fresh = |parent| Identity { secret: new_secret(), host: None, parent, ..old.clone() };
        let identity = match setback.status {
            Some(StatusCode::CONFLICT) => fresh(Some(old.secret.clone())),
            Some(StatusCode::UNAUTHORIZED) if has_new_token && old.host.is_some() => fresh(None),
            Some(StatusCode::UNAUTHORIZED) if old.host.is_none() => old.clone(),
            _ => return Err(setback),
        };
        let Some(token) = identity.parent.clone().or(member.token.clone()) else {
            return Err(setback);
        };
        let body = Enrolment { host: member.name.clone(), secret: identity.secret.clone() };
        self.member.become_(identity)?;
        let enrolled = self.client.post::<Welcome>(
            messages::ENROL_ROUTE,
            &token,
            serde_json::to_vec(&body).expect("it is plain data"),
        );
        if enrolled.as_ref().is_err_and(|setback| setback.status.is_some()) && old.host.is_some() {
            self.member.become_(old)?;
        }
        enrolled.and_then(|_| self.hello())
    }
}
