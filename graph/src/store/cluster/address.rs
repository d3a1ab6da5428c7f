//! Parses the URL of a store on a cluster, which users give as `--store-url`.

use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

const URL_SYNTAX: &str = "cassandra[+tls]://[USER:PASSWORD@]HOST[:PORT][,HOST...]/KEYSPACE[/STORE]";
const DEFAULT_PORT: u16 = 9042;
/// Cassandra's own limit on the name of a keyspace.
const MAX_NAME_BYTES: usize = 48;

/// Says where a store is and how to connect to it. This type has no `Debug`, which would show the password.
#[derive(Clone)]
pub struct ClusterAddress {
    /// The nodes to contact first, each as `HOST:PORT`.
    pub(super) nodes: Vec<String>,
    /// The user and the password.
    pub(super) login: Option<(String, String)>,
    pub(super) keyspace: String,
    /// The name of the store, of which a keyspace can have several.
    pub(super) store: String,
    /// The number of replicas in each data centre, if the keyspace has to be created.
    pub(super) replicas: u8,
    pub(super) has_tls: bool,
    pub(super) ca_file: Option<PathBuf>,
}

/// Checks the name of a keyspace or a store. A keyspace's name becomes part of CQL statements, so it must be plain.
fn parse_name(text: &str) -> Result<String, String> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    if (1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(is_plain) {
        return Ok(text.to_owned());
    }
    Err(format!(
        "the name of a keyspace or a store must have 1 to {MAX_NAME_BYTES} lowercase letters, digits and underscores"
    ))
}

/// Returns a node as `HOST:PORT`, with the default port if it has none.
fn parse_node(text: &str) -> Result<String, String> {
    // The colons of an IPv6 address in brackets are not those of a port.
    let port = text.rsplit_once(':').filter(|_| !text.ends_with(']'));
    match port {
        _ if text.is_empty() => Err(format!("a node's name is missing; give {URL_SYNTAX}")),
        Some((_, port)) if port.parse::<u16>().is_err() => {
            Err("a node's port is not a number".into())
        }
        Some(_) => Ok(text.to_owned()),
        None => Ok(format!("{text}:{DEFAULT_PORT}")),
    }
}

impl FromStr for ClusterAddress {
    /// The message repeats nothing of the URL, which may have a password.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("the URL must have the form {URL_SYNTAX}");
        let (scheme, after_scheme) = text.split_once("://").ok_or_else(malformed)?;
        let has_tls = match scheme {
            "cassandra" => false,
            "cassandra+tls" => true,
            _ => return Err(malformed()),
        };
        let (location, query) = after_scheme.split_once('?').unwrap_or((after_scheme, ""));
        let (authority, path) = location.split_once('/').ok_or_else(malformed)?;
        let (login, nodes) = match authority.rsplit_once('@') {
            Some((login, nodes)) => (Some(login), nodes),
            None => (None, authority),
        };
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
                _ => {
                    return Err(
                        "the URL's only parameters are replicas=N and, with +tls, ca=FILE".into()
                    );
                }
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
        for suffix in
            ["", "h", "h/", "/k", "h:x/k", "h/k;DROP", "h/k/a/b", "h/k?ca=x", "h/k?replicas=0"]
        {
            let error =
                format!("cassandra://me:secret@{suffix}").parse::<ClusterAddress>().err().unwrap();
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
