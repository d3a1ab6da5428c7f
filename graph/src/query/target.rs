//! How a question names its subject.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use crate::text::{escape, join_path};
use crate::{Error, NodeId, Result};

const FORMS: &str = "use file:PATH, proc:PID, exe:PATH, net:IP[:PORT], user:NAME, session:ID, container:ID or id:ID";
const MAX_LEN: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    File(Vec<u8>),
    Process(u32),
    Exe(Vec<u8>),
    Net(IpAddr, Option<u16>),
    User(Vec<u8>),
    /// A login session, as the kernel's audit system numbers them.
    Session(u32),
    /// The id of a container or a pod, or the start of one.
    Container(Vec<u8>),
    Id(NodeId),
    /// Has no form, and is no pid, address or absolute path.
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
            b"" | b"file:" | b"exe:" | b"user:" | b"container:" if rest.is_empty() => {
                return Err(invalid("is empty"));
            }
            b"file:" => Self::File(rest.to_vec()),
            b"exe:" => Self::Exe(rest.to_vec()),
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
                .or_else(|| address(as_text(text)))
                .unwrap_or_else(|| Self::Text(text.to_vec())),
        })
    }

    /// Takes relative paths, and text with no form, as paths under `folder`. A bare program name
    /// stays as it is.
    pub fn under(self, folder: &[u8]) -> Self {
        let absolute =
            |path: Vec<u8>| if path.starts_with(b"/") { path } else { join_path(folder, &path) };
        match self {
            Self::File(path) | Self::Text(path) => Self::File(absolute(path)),
            Self::Exe(path) if path.contains(&b'/') => Self::Exe(absolute(path)),
            other => other,
        }
    }
}

fn address(text: &str) -> Option<Target> {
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
        let read =
            |text: &str| Target::parse(text.as_bytes()).map(|t| t.under(b"/w").to_string()).ok();
        for (text, expected) in [
            ("/a:b", "file:/a:b"),
            ("../x", "file:/x"),
            ("file:41", "file:/w/41"),
            ("41", "proc:41"),
            ("exe:curl", "exe:curl"),
            ("192.0.2.7", "net:192.0.2.7"),
            ("2001:db8::7", "net:2001:db8::7"),
            ("net:[::ffff:192.0.2.7]:443", "net:192.0.2.7:443"),
            ("id:11-2f", "id:0000000000000011-2f"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected));
        }
        for text in ["", "file:", "proc:x", "net:example.org", "id:zz", "session:x", "container:"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
