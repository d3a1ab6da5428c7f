//! Configures TLS for Backtrail's HTTP clients, and decides which servers they trust.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use reqwest::Url;
use reqwest::blocking::ClientBuilder;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Makes [`crypto_provider`] the process's default. This must be called before any HTTP client is
/// built.
pub fn install_crypto_provider() {
    let _ = Arc::unwrap_or_clone(crypto_provider()).install_default();
}

/// Returns advice for the user if a request has failed because the server's certificate is not trusted.
pub fn certificate_remedy(error: &(dyn std::error::Error + 'static)) -> Option<&'static str> {
    let mut cause = error;
    while !matches!(cause.downcast_ref(), Some(Error::InvalidCertificate(_))) {
        // The `source` of an I/O error skips the error that it wraps.
        cause = match cause.downcast_ref::<io::Error>() {
            Some(io_error) => io_error.get_ref()?,
            None => cause.source()?,
        };
    }
    Some("give the server's certificate, or its issuer's, with --ca-file")
}

/// Accepts each of `certificates` as it is, whatever its names and dates, and any certificate that
/// they have issued. The usual verifier alone refuses a self-signed certificate as `openssl req
/// -x509` makes it.
#[derive(Debug)]
struct PinnedVerifier {
    certificates: Vec<CertificateDer<'static>>,
    issuers: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for PinnedVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.certificates.iter().any(|pinned| pinned == certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        self.issuers.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.issuers.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.issuers.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.issuers.supported_verify_schemes()
    }
}

/// Returns a configuration that trusts only a server whose certificate is in the PEM file, or was
/// issued by one that is.
pub fn pinned_config(file: &Path) -> Result<ClientConfig, String> {
    let failure = |error: &dyn ToString| {
        format!("cannot use the certificates in {file:?}: {}", error.to_string())
    };
    let certificates = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| failure(&error))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    let issuers = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider())
        .build()
        .map_err(|_| failure(&"it has none; give a PEM file"))?;
    Ok(ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| failure(&error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(PinnedVerifier { certificates, issuers }))
        .with_no_client_auth())
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Starts to build a client for the server at `url`, which uses no proxy and follows no redirect.
/// Without a `ca_file`, the client trusts the system's certificate authorities.
pub fn client_builder(url: &str, ca_file: Option<&Path>) -> Result<ClientBuilder, String> {
    install_crypto_provider();
    let builder = ClientBuilder::new().no_proxy().redirect(reqwest::redirect::Policy::none());
    Ok(match ca_file {
        Some(file) => builder.tls_backend_preconfigured(pinned_config(file)?),
        // Plain HTTP needs no certificates, so the system's are not read.
        None if url.starts_with("http:") => builder.tls_certs_only([]),
        None => builder,
    })
}

#[cfg(test)]
mod tests {
    use rustls::CertificateError;

    use super::*;

    #[test]
    fn a_certificate_error_is_found_inside_io_errors() {
        let wrapped = |error: Error| io::Error::other(io::Error::other(error));
        assert!(certificate_remedy(&wrapped(CertificateError::UnknownIssuer.into())).is_some());
        assert!(certificate_remedy(&wrapped(Error::DecryptError)).is_none());
        assert!(certificate_remedy(&io::Error::from(io::ErrorKind::TimedOut)).is_none());
    }
}
