//! How a question names its subject.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use crate::text::{escape, join_path};
use crate::{Error, NodeId, Result};

const FORMS: &str = "use file:PATH, proc:PID, exe:PATH, arg:TEXT, hash:SHA256, net:IP[:PORT], net:SUBNET, port:N, user:NAME, session:ID, container:ID or id:ID";
const MAX_LEN: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// This and `Exe` may be a glob.
    File(Vec<u8>),
    Process(u32),
    Exe(Vec<u8>),
    /// Part of a command line, whose arguments are joined by spaces.
    Argument(Vec<u8>),
    Hash([u8; 32]),
    Net(IpAddr, Option<u16>),
    Subnet(IpNet),
    Port(u16),
    User(Vec<u8>),
    /// A login session, as the kernel's audit system numbers them.
    Session(u32),
    /// The id of a container or a pod, or the start of one.
    Container(Vec<u8>),
    Id(NodeId),
    /// Has no form, and is no pid, address, hash or absolute path.
    Text(Vec<u8>),
}

impl Target {
    pub fn parse(text: &[u8]) -> Result<Self> {
        if text.len() > MAX_LEN {
            return Err(Error::Invalid(format!("a target has at most {MAX_LEN} bytes; {FORMS}")));
        }
        let invalid =
            |why: &str| Error::Invalid(format!("target \"{}\" {why}; {FORMS}", escape(text)));
        let colon = text.iter().position(|&byte| byte == b':').map_or(0, |index| index + 1);
        let (form, rest) = text.split_at(colon);
        let as_text = |bytes| str::from_utf8(bytes).unwrap_or_default();
        Ok(match form {
            b"" | b"file:" | b"exe:" | b"arg:" | b"user:" | b"container:" if rest.is_empty() => {
                return Err(invalid("is empty"));
            }
            b"file:" => Self::File(rest.to_vec()),
            b"exe:" => Self::Exe(rest.to_vec()),
            b"arg:" => Self::Argument(rest.to_vec()),
            b"hash:" | b"sha256:" => {
                hash(as_text(rest)).ok_or_else(|| invalid("has no SHA-256"))?
            }
            b"port:" => Self::Port(as_text(rest).parse().map_err(|_| invalid("has no port"))?),
            b"user:" => Self::User(rest.to_vec()),
            b"proc:" => Self::Process(as_text(rest).parse().map_err(|_| invalid("has no pid"))?),
            b"net:" => address(as_text(rest)).ok_or_else(|| invalid("has no IP address"))?,
            b"id:" => Self::Id(NodeId::parse(as_text(rest)).ok_or_else(|| invalid("has no id"))?),
            b"session:" => {
                Self::Session(as_text(rest).parse().map_err(|_| invalid("has no number"))?)
            }
            b"container:" => Self::Container(rest.to_vec()),
            _ if text.starts_with(b"/") => Self::File(text.to_vec()),
            _ => (as_text(text).parse().ok().map(Self::Process))
                .or_else(|| address(as_text(text)).or_else(|| hash(as_text(text))))
                .unwrap_or_else(|| Self::Text(text.to_vec())),
        })
    }

    /// Reads a search. It is one target, or several with spaces between if each has its form.
    pub fn parse_search(text: &[u8]) -> Result<Vec<Self>> {
        let whole = Self::parse(text);
        let with_form = |word: &[u8]| {
            let has_form = word.first().is_some_and(u8::is_ascii_lowercase) && word.contains(&b':');
            Self::parse(word).ok().filter(|target| has_form && !matches!(target, Self::Text(_)))
        };
        let words = text.split(|&byte| byte == b' ').filter(|word| !word.is_empty()).map(with_form);
        match words.collect::<Option<Vec<_>>>() {
            Some(all) if all.len() > 1 && text.len() <= MAX_LEN => Ok(all),
            _ => whole.map(|target| vec![target]),
        }
    }

    /// Takes relative paths, and text with no form, as paths under `folder`. A bare program name
    /// stays as it is, and so does a glob that starts with a star or has no slash.
    pub fn relative_to(self, folder: &[u8]) -> Self {
        let absolute = |path: Vec<u8>| {
            let is_of_name = !path.contains(&b'/') && path.iter().any(|byte| b"*?".contains(byte));
            if is_of_name || matches!(path.first(), Some(b'/' | b'*')) {
                path
            } else {
                join_path(folder, &path)
            }
        };
        match self {
            Self::File(path) | Self::Text(path) => Self::File(absolute(path)),
            Self::Exe(path) if path.contains(&b'/') => Self::Exe(absolute(path)),
            other => other,
        }
    }
}

fn hash(text: &str) -> Option<Target> {
    let mut sha256 = [0; 32];
    hex::decode_to_slice(text, &mut sha256).ok()?;
    Some(Target::Hash(sha256))
}

fn address(text: &str) -> Option<Target> {
    if let Ok(subnet) = text.parse::<IpNet>() {
        return Some(Target::Subnet(subnet.trunc()));
    }
    if let Ok(endpoint) = text.parse::<SocketAddr>() {
        return Some(Target::Net(endpoint.ip().to_canonical(), Some(endpoint.port())));
    }
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    Some(Target::Net(bare.parse::<IpAddr>().ok()?.to_canonical(), None))
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "file:{}", escape(path)),
            Self::Process(pid) => write!(f, "proc:{pid}"),
            Self::Exe(path) => write!(f, "exe:{}", escape(path)),
            Self::Net(address, None) => write!(f, "net:{address}"),
            Self::Net(address, Some(port)) => write!(f, "net:{}", SocketAddr::new(*address, *port)),
            Self::Subnet(subnet) => write!(f, "net:{subnet}"),
            Self::Port(port) => write!(f, "port:{port}"),
            Self::Argument(text) => write!(f, "arg:{}", escape(text)),
            Self::Hash(sha256) => write!(f, "hash:{}", hex::encode(sha256)),
            Self::User(name) => write!(f, "user:{}", escape(name)),
            Self::Session(id) => write!(f, "session:{id}"),
            Self::Container(id) => write!(f, "container:{}", escape(id)),
            Self::Id(id) => write!(f, "id:{id}"),
            Self::Text(text) => write!(f, "{}", escape(text)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_and_prefixed_forms_are_read() {
        let read = |text: &str| {
            Target::parse(text.as_bytes()).map(|t| t.relative_to(b"/w").to_string()).ok()
        };
        for (text, expected) in [
            ("/a:b", "file:/a:b"),
            ("../x", "file:/x"),
            ("file:41", "file:/w/41"),
            ("41", "proc:41"),
            ("exe:curl", "exe:curl"),
            ("192.0.2.7", "net:192.0.2.7"),
            ("2001:db8::7", "net:2001:db8::7"),
            ("net:[::ffff:192.0.2.7]:443", "net:192.0.2.7:443"),
            ("192.0.2.7/24", "net:192.0.2.0/24"),
            ("id_*", "file:id_*"),
            ("id:11-2f", "id:0000000000000011-2f"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected));
        }
        for text in ["", "file:", "proc:x", "net:example.org", "id:zz", "session:x", "container:"] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn a_search_is_split_only_where_every_word_has_a_form() {
        let count = |text: &str| Target::parse_search(text.as_bytes()).unwrap().len();
        let texts = ["port:22  user:root", "arg:curl -O", "/my file:x", "arg:get http://x"];
        assert_eq!(texts.map(count), [2, 1, 1, 1]);
    }
}
