//! Which servers a client believes.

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

/// Must come before any HTTP client is made.
pub fn install_crypto_provider() {
    let _ = Arc::unwrap_or_clone(crypto_provider()).install_default();
}

/// What to do about a request that failed for this cause, if that was a certificate.
pub fn certificate_remedy(cause: &str) -> Option<&'static str> {
    cause
        .contains("invalid peer certificate")
        .then_some("give the server's certificate, or its issuer's, with --ca-file")
}

/// The usual verifier refuses a self-signed certificate as `openssl req -x509` makes it.
#[derive(Debug)]
struct PinnedVerifier {
    certificates: Vec<CertificateDer<'static>>,
    issuers: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for PinnedVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.certificates.iter().any(|known| known == own) {
            true => Ok(ServerCertVerified::assertion()),
            false => self.issuers.verify_server_cert(own, intermediates, name, ocsp, now),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.issuers.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.issuers.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.issuers.supported_verify_schemes()
    }
}

/// Believes a server whose certificate is in the PEM file, or was issued by one that is, and no other.
pub fn pinned_config(file: &Path) -> Result<ClientConfig, String> {
    let failure = |error: &dyn ToString| {
        format!("cannot use the certificates in {file:?}: {}", error.to_string())
    };
    let certificates =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let (certificates, mut roots) =
        (certificates.map_err(|error| failure(&error))?, RootCertStore::empty());
    roots.add_parsable_certificates(certificates.iter().cloned());
    let issuers =
        WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider()).build();
    let issuers = issuers.map_err(|_| failure(&"it has none; give a PEM file"))?;
    let verifier = Arc::new(PinnedVerifier { certificates, issuers });
    let builder = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions();
    Ok(builder
        .map_err(|error| failure(&error))?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth())
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// For the server at `url`. Without a file it believes the system's authorities.
pub fn client_builder(url: &str, ca_file: Option<&Path>) -> Result<ClientBuilder, String> {
    install_crypto_provider();
    let builder = ClientBuilder::new().no_proxy().redirect(reqwest::redirect::Policy::none());
    Ok(match ca_file {
        Some(file) => builder.tls_backend_preconfigured(pinned_config(file)?),
        // This spares it reading the system's certificates.
        None if url.starts_with("http:") => builder.tls_certs_only([]),
        None => builder,
    })
}
