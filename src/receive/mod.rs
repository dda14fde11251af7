//! The receiver: OTLP over HTTP and gRPC, and any other JSON, answered once it is committed.
//!
//! [`connections`] serves sockets, [`handler`] takes a request from its head to its commit, and
//! [`reply`] words the outcome for each protocol.

mod connections;
mod handler;
mod reply;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;

use self::handler::Handler;
use crate::{CancellationToken, DocumentStore, Error, IngestOptions, IngestSummary, Result, Tls};

/// How to receive.
#[derive(Clone)]
#[non_exhaustive]
pub struct ReceiveOptions {
    /// Where to listen for HTTP. The default is `127.0.0.1:4318`.
    pub address: SocketAddr,
    /// Where to listen for gRPC. The default is `127.0.0.1:4317`.
    pub grpc_address: SocketAddr,
    /// What senders must give as `Authorization: Bearer`, or as the password of Basic authentication.
    /// Any address but loopback needs one.
    pub token: Option<String>,
    /// Any address but loopback needs it.
    pub tls: Option<Tls>,
    /// The largest body, packed or unpacked, in MiB: from 1 to 512. The default is 64.
    pub max_body_mib: u32,
    /// What is added to, and left out of, every record. Its `stop` ends the receiver.
    pub ingest: IngestOptions,
}

impl Default for ReceiveOptions {
    fn default() -> Self {
        Self {
            address: ([127, 0, 0, 1], 4318).into(),
            grpc_address: ([127, 0, 0, 1], 4317).into(),
            token: None,
            tls: None,
            max_body_mib: 64,
            ingest: IngestOptions::default(),
        }
    }
}

impl std::fmt::Debug for ReceiveOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut options = f.debug_struct("ReceiveOptions");
        options
            .field("address", &self.address)
            .field("grpc_address", &self.grpc_address)
            .finish_non_exhaustive()
    }
}

impl ReceiveOptions {
    runlake_core::builders! {
        with_address: address = impl Into<SocketAddr>,
        with_grpc_address: grpc_address = impl Into<SocketAddr>,
        with_token: token = Some(impl Into<String>),
        with_tls: tls = Some(Tls),
        with_max_body_mib: max_body_mib = u32,
        with_ingest: ingest = IngestOptions,
    }

    /// Fails if they would expose the store, or cannot be used.
    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=512).contains(&self.max_body_mib) {
            return Err(Error::invalid(format!(
                "the largest body must be from 1 to 512 MiB, not {}",
                self.max_body_mib
            )));
        }
        for address in [self.address, self.grpc_address] {
            if !address.ip().is_loopback() && (self.tls.is_none() || self.token.is_none()) {
                return Err(Error::invalid(format!(
                    "{address} is not a loopback address, so it needs a token and TLS: set RUNLAKE_RECEIVE_TOKEN, and pass --tls-cert and --tls-key"
                )));
            }
        }
        if self.token.as_ref().is_some_and(|token| {
            token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic())
        }) {
            return Err(Error::invalid(
                "the token must be printable ASCII without spaces",
            ));
        }
        Ok(())
    }
}

/// A receiver that is bound to its addresses.
pub struct Receiver {
    listeners: [(TcpListener, SocketAddr); 2],
    tls: Option<pgwire::tokio::TlsAcceptor>,
    handler: Arc<Handler>,
    stop: CancellationToken,
}

impl std::fmt::Debug for Receiver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Receiver").field(&self.address()).finish()
    }
}

impl DocumentStore {
    /// Binds a receiver for OTLP and other JSON. `report` is told the outcome of each commit, and should return soon.
    pub async fn receive(
        &self,
        options: &ReceiveOptions,
        report: impl FnMut(&Result<IngestSummary>) + Send + 'static,
    ) -> Result<Receiver> {
        options.check()?;
        let tls = options
            .tls
            .as_ref()
            .map(|tls| tls.acceptor(&["h2", "http/1.1"]))
            .transpose()?;
        let bind = async |address| {
            let unusable = |error| Error::io("listen on", address, error);
            let listener = TcpListener::bind(address).await.map_err(unusable)?;
            let bound = listener.local_addr().map_err(unusable)?;
            Ok::<_, Error>((listener, bound))
        };
        let listeners = [
            bind(options.address).await?,
            bind(options.grpc_address).await?,
        ];
        let (store, own) = (self.store.clone(), options.clone());
        let handler =
            tokio::task::spawn_blocking(move || Handler::start(&store, &own, report)).await??;
        Ok(Receiver {
            listeners,
            tls,
            handler: Arc::new(handler),
            stop: options.ingest.stop.clone(),
        })
    }
}

impl Receiver {
    /// The address for HTTP.
    pub fn address(&self) -> SocketAddr {
        self.listeners[0].1
    }

    /// The address for gRPC.
    pub fn grpc_address(&self) -> SocketAddr {
        self.listeners[1].1
    }

    /// Serves until the options' `stop` is cancelled, and then answers the requests that are under way.
    pub async fn run(self) {
        connections::serve(
            self.listeners.map(|(listener, _)| listener),
            self.tls,
            &self.handler,
            &self.stop,
        )
        .await;
        // This waits for the writer.
        tokio::task::spawn_blocking(move || drop(self.handler))
            .await
            .ok();
    }
}
