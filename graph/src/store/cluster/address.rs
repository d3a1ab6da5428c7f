//! The URL of a store on a cluster.

use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

const URL_SYNTAX: &str = "cassandra[+tls]://[USER:PASSWORD@]HOST[:PORT][,HOST...]/KEYSPACE[/STORE]";
const DEFAULT_PORT: u16 = 9042;
/// Cassandra's own limit on the name of a keyspace.
const MAX_NAME_BYTES: usize = 48;

/// It has no `Debug`, which would show the password.
#[derive(Clone)]
pub struct ClusterAddress {
    pub(super) nodes: Vec<String>,
    pub(super) login: Option<(String, String)>,
    pub(super) keyspace: String,
    pub(super) store: String,
    /// For a keyspace that has to be made, in each data centre.
    pub(super) replicas: u8,
    pub(super) has_tls: bool,
    pub(super) ca_file: Option<PathBuf>,
}

fn parse_name(text: &str) -> Result<String, String> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    let fits = (1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(is_plain);
    fits.then(|| text.to_owned()).ok_or(format!(
        "a keyspace or a store has 1 to {MAX_NAME_BYTES} small letters, digits and underscores"
    ))
}

fn parse_node(text: &str) -> Result<String, String> {
    let port = text.rsplit_once(':').filter(|_| !text.ends_with(']'));
    match port {
        _ if text.is_empty() => Err(format!("a node's name is missing; give {URL_SYNTAX}")),
        Some((_, port)) if port.parse::<u16>().is_err() => Err("a node's port is no number".into()),
        Some(_) => Ok(text.to_owned()),
        None => Ok(format!("{text}:{DEFAULT_PORT}")),
    }
}

impl FromStr for ClusterAddress {
    /// It repeats nothing of the text.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("give {URL_SYNTAX}");
        let (has_tls, rest) = match text.split_once("://") {
            Some(("cassandra", rest)) => (false, rest),
            Some(("cassandra+tls", rest)) => (true, rest),
            _ => return Err(malformed()),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').ok_or_else(malformed)?;
        let (login, nodes) =
            authority.rsplit_once('@').map_or((None, authority), |(a, b)| (Some(a), b));
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|login| login.split_once(':').ok_or_else(malformed)).transpose()?;
        let (keyspace, store) = path.split_once('/').unwrap_or((path, "main"));
        let mut address = Self {
            nodes: nodes.split(',').map(parse_node).collect::<Result<_, _>>()?,
            login: login.map(|(user, password)| (decoded(user), decoded(password))),
            keyspace: parse_name(keyspace)?,
            store: parse_name(store)?,
            replicas: 3,
            has_tls,
            ca_file: None,
        };
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            match (&*name, value.parse()) {
                ("replicas", Ok(count @ 1..)) => address.replicas = count,
                ("ca", _) if has_tls => address.ca_file = Some(value.as_ref().into()),
                _ => return Err("its parameters are replicas=N and, with +tls, ca=FILE".into()),
            }
        }
        Ok(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_whole_or_refused_without_its_password() {
        let address: ClusterAddress =
            "cassandra+tls://me:a%2Fb@c@one,[::1],two:1/space/b?replicas=5&ca=/x".parse().unwrap();
        assert_eq!(address.nodes, ["one:9042", "[::1]:9042", "two:1"]);
        assert_eq!(address.login, Some(("me".into(), "a/b@c".into())));
        assert_eq!((&*address.keyspace, &*address.store, address.replicas), ("space", "b", 5));
        for rest in
            ["", "h", "h/", "/k", "h:x/k", "h/k;DROP", "h/k/a/b", "h/k?ca=x", "h/k?replicas=0"]
        {
            let error =
                format!("cassandra://me:secret@{rest}").parse::<ClusterAddress>().err().unwrap();
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
