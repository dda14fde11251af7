//! The certificate of a server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use pgwire::tokio::TlsAcceptor;
use pgwire::tokio::tokio_rustls::rustls::ServerConfig;
use pgwire::tokio::tokio_rustls::rustls::crypto::ring;
use pgwire::tokio::tokio_rustls::rustls::pki_types::pem::PemObject;
use pgwire::tokio::tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use runlake_store::{Error, Result};

/// A server's certificate chain and private key, as PEM files.
#[derive(Debug, Clone)]
pub struct Tls {
    /// The chain, the server's own certificate first.
    pub certificate: PathBuf,
    /// The key.
    pub key: PathBuf,
}

impl Tls {
    /// `tls`, unless there is none and `address` can be reached from other machines.
    #[doc(hidden)]
    pub fn required_for(address: SocketAddr, tls: Option<&Self>) -> Result<Option<&Self>> {
        if tls.is_none() && !address.ip().is_loopback() {
            return Err(Error::invalid(format!(
                "{address} is not a loopback address, so it needs TLS: pass --tls-cert and --tls-key"
            )));
        }
        Ok(tls)
    }

    #[expect(
        deprecated,
        reason = "ring is the provider that the S3 client builds anyway"
    )]
    #[doc(hidden)]
    pub fn acceptor(&self, protocols: &[&str]) -> Result<TlsAcceptor> {
        let load = || -> Result<ServerConfig, Box<dyn std::error::Error>> {
            let chain =
                CertificateDer::pem_file_iter(&self.certificate)?.collect::<Result<_, _>>()?;
            let builder = ServerConfig::builder_with_provider(ring::default_provider().into())
                .with_safe_default_protocol_versions()?;
            Ok(builder
                .with_no_client_auth()
                .with_single_cert(chain, PrivateKeyDer::from_pem_file(&self.key)?)?)
        };
        let unusable = |error| {
            Error::invalid(format!(
                "cannot use the certificate {} with the key {}: {error}",
                self.certificate.display(),
                self.key.display()
            ))
        };
        let mut config = load().map_err(unusable)?;
        config.alpn_protocols = protocols
            .iter()
            .map(|protocol| protocol.as_bytes().into())
            .collect();
        Ok(Arc::new(config).into())
    }
}
