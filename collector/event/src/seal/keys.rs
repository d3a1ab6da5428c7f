//! The verifier's key pair, its files, and encryption to it.
//!
//! Encryption is HPKE (RFC 9180) with X25519, SHA-256 and ChaCha20-Poly1305. As text, a key is a
//! prefix that names its kind, a space, and then its bytes and their CRC-32C in hexadecimal.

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

const PUBLIC_PREFIX: &str = "backtrail-public-key-1";
const SECRET_PREFIX: &str = "backtrail-secret-key-1";
/// This string separates these ciphertexts from any other use of the keys. It never changes.
const HPKE_INFO: &[u8] = b"backtrail seal 1";
const DAMAGED: &str = "the key is damaged; copy it again";
const KEY_BYTES: usize = 32;
const MAX_FILE_BYTES: u64 = 1024;

/// The key that logs are sealed to. Recorded hosts may have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(<Curve as Kem>::PublicKey);

/// The key that verifies logs. It can also forge them, so it must not be on a recorded host.
#[derive(Clone)]
pub struct SecretKey(<Curve as Kem>::PrivateKey);

fn checksum(key: &[u8]) -> [u8; 4] {
    crc32c::crc32c(key).to_le_bytes()
}

fn format_key(prefix: &str, key: &[u8]) -> String {
    format!("{prefix} {}{}", hex::encode(key), hex::encode(checksum(key)))
}

fn parse_key<K: Deserializable>(text: &str, expected_prefix: &str) -> Result<K, &'static str> {
    // Some editors add a byte order mark.
    let text = text.trim_start_matches('\u{feff}').trim();
    let (prefix, digits) = text.split_once(' ').unwrap_or_default();
    if prefix != expected_prefix {
        return Err(match prefix {
            PUBLIC_PREFIX => "that is the public key; give the secret one, which has no .pub",
            SECRET_PREFIX => {
                "that is the secret key, which must not be on a recorded host; give the .pub file"
            }
            _ => "that is no key; `backtrail keygen -o KEY` makes a pair",
        });
    }
    let bytes = Zeroizing::new(hex::decode(digits).unwrap_or_default());
    match bytes.split_last_chunk() {
        Some((key, stored_checksum)) if checksum(key) == *stored_checksum => {
            K::from_bytes(key).map_err(|_| DAMAGED)
        }
        _ => Err(DAMAGED),
    }
}

fn load<K: FromStr<Err = &'static str>>(path: &Path) -> io::Result<K> {
    let mut bytes = Zeroizing::new(Vec::new());
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    str::from_utf8(&bytes).unwrap_or_default().parse().map_err(io::Error::other)
}

/// Writes a new key file, and removes it again if writing fails.
fn save(path: &Path, mode: u32, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    let saved = file.write_all(format!("{text}\n").as_bytes()).and_then(|()| file.sync_all());
    saved.inspect_err(|_| drop(std::fs::remove_file(path)))
}

fn psk_bundle(psk: &[u8; KEY_BYTES]) -> PskBundle<'_> {
    PskBundle::new(psk, HPKE_INFO).expect("neither the key nor its id is empty")
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = Self(parse_key(text, PUBLIC_PREFIX)?);
        // A point of low order parses, but nothing can be encrypted to it.
        key.encrypt(&[], None).ok_or(DAMAGED)?;
        Ok(key)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format_key(PUBLIC_PREFIX, &self.0.to_bytes()))
    }
}

impl PublicKey {
    pub fn load(path: &Path) -> io::Result<Self> {
        load(path)
    }

    /// Writes the key to a new file. Fails if the file exists.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        save(path, 0o644, &self.to_string())
    }

    /// Returns the encapsulated key followed by the ciphertext, or `None` if this key is a point of
    /// low order. A pre-shared key (`psk`) proves to the recipient that the sender knows it.
    pub(super) fn encrypt(
        &self,
        plaintext: &[u8],
        psk: Option<&[u8; KEY_BYTES]>,
    ) -> Option<Vec<u8>> {
        let mode = psk.map_or(OpModeS::Base, |psk| OpModeS::Psk(psk_bundle(psk)));
        let (encapsulated_key, ciphertext) =
            hpke::single_shot_seal::<Cipher, Kdf, Curve>(&mode, &self.0, HPKE_INFO, plaintext, &[])
                .ok()?;
        Some([&encapsulated_key.to_bytes()[..], &ciphertext].concat())
    }
}

impl FromStr for SecretKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_key(text, SECRET_PREFIX).map(Self)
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

    /// Writes the key to a new file. Fails if the file exists.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        save(path, 0o600, &format_key(SECRET_PREFIX, &self.0.to_bytes()))
    }

    /// Reverses [`PublicKey::encrypt`]. Returns `None` if a key is wrong or the bytes have changed.
    pub(super) fn decrypt(
        &self,
        bytes: &[u8],
        psk: Option<&[u8; KEY_BYTES]>,
    ) -> Option<Zeroizing<Vec<u8>>> {
        let mode = psk.map_or(OpModeR::Base, |psk| OpModeR::Psk(psk_bundle(psk)));
        let (encapsulated_key, ciphertext) = bytes.split_at_checked(KEY_BYTES)?;
        let encapsulated_key = Deserializable::from_bytes(encapsulated_key).ok()?;
        let plaintext = hpke::single_shot_open::<Cipher, Kdf, Curve>(
            &mode,
            &self.0,
            &encapsulated_key,
            HPKE_INFO,
            ciphertext,
            &[],
        );
        plaintext.ok().map(Zeroizing::new)
    }
}
