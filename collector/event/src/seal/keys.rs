//! The verifier's pair of keys, and what is encrypted to it: HPKE (RFC 9180) with X25519, SHA-256 and
//! ChaCha20-Poly1305. As text, a key is a word for its kind, a space, and in hexadecimal its bytes and their CRC-32C.

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::str::FromStr;

use hpke::aead::ChaCha20Poly1305 as Cipher;
use hpke::kdf::HkdfSha256 as Kdf;
use hpke::kem::X25519HkdfSha256 as Curve;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, PskBundle, Serializable};
use zeroize::Zeroizing;

const PUBLIC: &str = "backtrail-public-key-1";
const SECRET: &str = "backtrail-secret-key-1";
const CONTEXT: &[u8] = b"backtrail seal 1";
const KEY_BYTES: usize = 32;
const MAX_FILE_BYTES: u64 = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(<Curve as Kem>::PublicKey);

#[derive(Clone)]
pub struct SecretKey(<Curve as Kem>::PrivateKey);

fn checksum(key: &[u8]) -> [u8; 4] {
    crc32c::crc32c(key).to_le_bytes()
}

fn text(kind: &str, key: &[u8]) -> String {
    format!("{kind} {}{}", hex::encode(key), hex::encode(checksum(key)))
}

fn parse<K: Deserializable>(text: &str, kind: &str) -> Result<K, &'static str> {
    let (word, digits) =
        text.trim_start_matches('\u{feff}').trim().split_once(' ').unwrap_or_default();
    match word {
        _ if word == kind => {
            let bytes = Zeroizing::new(hex::decode(digits).unwrap_or_default());
            let whole = bytes.split_last_chunk().filter(|(key, sum)| checksum(key) == **sum);
            whole
                .and_then(|(key, _)| K::from_bytes(key).ok())
                .ok_or("the key is damaged; copy it again")
        }
        PUBLIC => Err("that is the public key; give the secret one, which has no .pub"),
        SECRET => {
            Err("that is the secret key, which must not be on a recorded host; give the .pub file")
        }
        _ => Err("that is no key; `backtrail keygen -o KEY` makes a pair"),
    }
}

fn load<K: FromStr<Err = &'static str>>(path: &Path) -> io::Result<K> {
    let mut bytes = Zeroizing::new(Vec::new());
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    str::from_utf8(&bytes).unwrap_or_default().parse().map_err(io::Error::other)
}

fn save(path: &Path, mode: u32, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    let saved = file.write_all(format!("{text}\n").as_bytes()).and_then(|()| file.sync_all());
    saved.inspect_err(|_| drop(std::fs::remove_file(path)))
}

fn bundle(shared: &[u8; KEY_BYTES]) -> PskBundle<'_> {
    PskBundle::new(shared, CONTEXT).expect("neither is empty")
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = Self(parse(text, PUBLIC)?);
        key.encrypt(&[], None).map(|_| key).ok_or("the key is damaged; copy it again")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text(PUBLIC, &self.0.to_bytes()))
    }
}

impl PublicKey {
    pub fn load(path: &Path) -> io::Result<Self> {
        load(path)
    }

    /// It never replaces a file.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        save(path, 0o644, &self.to_string())
    }

    /// With `shared`, it is proved to come from someone who has that. `None` only for a point of low order.
    pub(super) fn encrypt(
        &self,
        plain: &[u8],
        shared: Option<&[u8; KEY_BYTES]>,
    ) -> Option<Vec<u8>> {
        let mode = shared.map_or(OpModeS::Base, |shared| OpModeS::Psk(bundle(shared)));
        let (own, hidden) =
            hpke::single_shot_seal::<Cipher, Kdf, Curve>(&mode, &self.0, CONTEXT, plain, &[])
                .ok()?;
        Some([&own.to_bytes()[..], &hidden].concat())
    }
}

impl FromStr for SecretKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text, SECRET).map(Self)
    }
}

impl SecretKey {
    pub fn generate() -> Self {
        Self(Curve::gen_keypair().0)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(Curve::sk_to_pk(&self.0))
    }

    pub fn load(path: &Path) -> io::Result<Self> {
        load(path)
    }

    /// It never replaces a file.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        save(path, 0o600, &text(SECRET, &self.0.to_bytes()))
    }

    pub(super) fn decrypt(
        &self,
        bytes: &[u8],
        shared: Option<&[u8; KEY_BYTES]>,
    ) -> Option<Zeroizing<Vec<u8>>> {
        let mode = shared.map_or(OpModeR::Base, |shared| OpModeR::Psk(bundle(shared)));
        let (theirs, hidden) = bytes.split_at_checked(KEY_BYTES)?;
        let theirs = Deserializable::from_bytes(theirs).ok()?;
        let plain = hpke::single_shot_open::<Cipher, Kdf, Curve>(
            &mode,
            &self.0,
            &theirs,
            CONTEXT,
            hidden,
            &[],
        );
        plain.ok().map(Zeroizing::new)
    }
}
