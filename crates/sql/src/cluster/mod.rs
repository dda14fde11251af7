//! SQL on several machines, through `datafusion-distributed`.
//!
//! The coordinator is whichever process runs the query. It plans against one commit and sends
//! workers plans that name data files; each worker reads those from its own handle on the same store.

mod codec;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, DistributedExt, SessionStateBuilderExt, Worker, WorkerChannel,
    WorkerQueryContext, WorkerResolver,
};
use foldhash::HashMap;
use runlake_store::sync::lock;
use runlake_store::{Error, Result, View};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tonic::codegen::Service;
use tonic::codegen::http::{self, HeaderMap};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity, Server, ServerTlsConfig};
use tonic::{Code, Request, Status};
use url::{Host, Url};

use self::codec::Codec;
use crate::SqlStore;
use crate::error::{OrError, to_engine};
use crate::query::Distributor;
use crate::tls::Tls;

const TOKEN_HEADER: &str = "x-runlake-token";
const STORE_HEADER: &str = "x-runlake-store";
/// How long a worker may be silent before it counts as lost.
const PATIENCE: Duration = Duration::from_secs(15);

/// The workers of a cluster, and how to reach them.
#[derive(Clone)]
pub struct Workers {
    urls: Vec<Url>,
    /// The hash of the shared secret, which is what travels.
    token: String,
    authority: Option<Certificate>,
    channels: Arc<Mutex<HashMap<Url, Channel>>>,
}

impl std::fmt::Debug for Workers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.urls.iter().map(Url::as_str))
            .finish()
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        other => other == Some(Host::Domain("localhost")),
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::io("read", path.display(), error))
}

/// An error with its causes, which is where tonic says what happened.
fn explained(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

impl Workers {
    /// Workers at `addresses`, each `host:port` or an `https://` URL. All but loopback ones are reached
    /// over TLS, trusting the system's authorities and that in the PEM file `authority`.
    pub fn new(
        addresses: &[impl AsRef<str>],
        secret: &str,
        authority: Option<&Path>,
    ) -> Result<Self> {
        if secret.is_empty() {
            return Err(Error::invalid(
                "a cluster needs a shared secret; set RUNLAKE_CLUSTER_TOKEN",
            ));
        }
        let url = |address: &str| {
            let mut url = Url::parse(&if address.contains("://") {
                address.into()
            } else {
                format!("http://{address}")
            })
            .ok()?;
            if !is_loopback(&url) && !address.contains("://") {
                url.set_scheme("https").ok()?;
            }
            (url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)))
                .then_some(url)
        };
        let invalid = |address: &str| {
            Error::invalid(format!(
                "`{address}` is not a worker's address: write host:port; only loopback may go without TLS"
            ))
        };
        Ok(Self {
            urls: addresses
                .iter()
                .map(AsRef::as_ref)
                .map(|address| url(address).ok_or_else(|| invalid(address)))
                .collect::<Result<_>>()?,
            token: Sha256::digest(secret)
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect(),
            authority: authority.map(read).transpose()?.map(Certificate::from_pem),
            channels: Arc::default(),
        })
    }

    /// Lets a session, on the coordinator or on a worker, call the workers of the store with `store_id`.
    fn reach(&self, builder: SessionStateBuilder, store_id: &str) -> Result<SessionStateBuilder> {
        let mut headers = HeaderMap::new();
        for (name, value) in [(TOKEN_HEADER, &*self.token), (STORE_HEADER, store_id)] {
            headers.insert(name, value.parse().map_err(Error::internal)?);
        }
        builder
            .with_distributed_channel_resolver(self.clone())
            .with_distributed_passthrough_headers(headers)
            .or_error()
    }

    /// Calls a method that no worker has. One that is well checks the secret and the store, and then says so.
    async fn greet(&self, url: &Url, store_id: &str) -> Result<(), Status> {
        let call = async {
            let mut channel = self.connect(url).await.map_err(Status::from_error)?;
            let request = http::Request::post("/worker.WorkerService/Greet")
                .header("content-type", "application/grpc")
                .header(TOKEN_HEADER, &self.token)
                .header(STORE_HEADER, store_id)
                .body(tonic::body::Body::empty());
            let request = request.map_err(|error| Status::from_error(error.into()))?;
            std::future::poll_fn(|context| channel.poll_ready(context))
                .await
                .map_err(|error| Status::from_error(error.into()))?;
            let response = channel
                .call(request)
                .await
                .map_err(|error| Status::from_error(error.into()))?;
            Status::from_header_map(response.headers()).map_or(Ok(()), Err)
        };
        tokio::time::timeout(PATIENCE / 3, call)
            .await
            .unwrap_or(Err(Status::unavailable("it does not answer")))
    }

    async fn connect(
        &self,
        url: &Url,
    ) -> Result<Channel, Box<dyn std::error::Error + Send + Sync>> {
        let mut endpoint = Channel::from_shared(url.to_string())?
            .connect_timeout(PATIENCE)
            .http2_keep_alive_interval(PATIENCE / 3)
            .keep_alive_timeout(PATIENCE);
        if url.scheme() == "https" {
            endpoint = endpoint.tls_config(
                ClientTlsConfig::new()
                    .with_native_roots()
                    .ca_certificates(self.authority.clone()),
            )?;
        } else if !is_loopback(url) {
            return Err("only loopback may go without TLS".into());
        }
        Ok(endpoint.connect().await?)
    }
}

impl WorkerResolver for Workers {
    fn get_urls(&self) -> Result<Vec<Url>, DataFusionError> {
        Ok(self.urls.clone())
    }
}

#[async_trait]
impl ChannelResolver for Workers {
    async fn get_worker_client_for_url(
        &self,
        url: &Url,
    ) -> Result<Box<dyn WorkerChannel>, DataFusionError> {
        let known = lock(&self.channels).get(url).cloned();
        let channel = match known {
            Some(channel) => channel,
            None => self.connect(url).await.map_err(|error| {
                let error = Error::unavailable(format!(
                    "cannot reach the worker at {url}: {}",
                    explained(&*error)
                ));
                to_engine(error)
            })?,
        };
        lock(&self.channels).insert(url.clone(), channel.clone());
        Ok(create_worker_client(BoxCloneSyncChannel::new(channel)))
    }
}

#[async_trait]
impl Distributor for Workers {
    async fn without_lost(&self, view: &View) -> Result<Option<Arc<dyn Distributor>>> {
        let store_id = view.state.meta.store_id.to_string();
        let answers =
            futures::future::join_all(self.urls.iter().map(|url| self.greet(url, &store_id))).await;
        let mut urls = Vec::new();
        let mut last_lost = None;
        for (url, answer) in self.urls.iter().zip(answers) {
            match answer {
                Err(status)
                    if matches!(
                        status.code(),
                        Code::Unauthenticated | Code::FailedPrecondition
                    ) =>
                {
                    return Err(Error::unavailable(format!(
                        "the worker at {url} refused the query: {}",
                        status.message()
                    )));
                }
                Err(status) if status.code() != Code::Unimplemented => {
                    tracing::warn!(%url, "a worker is lost");
                    last_lost = Some(format!(
                        "cannot reach the worker at {url}: {}",
                        explained(&status)
                    ));
                }
                _ => urls.push(url.clone()),
            }
        }
        match last_lost {
            None => Ok(None),
            Some(reason) if urls.is_empty() => Err(Error::unavailable(reason)),
            Some(_) => Ok(Some(Arc::new(Self {
                urls,
                channels: Arc::default(),
                ..self.clone()
            }))),
        }
    }
    fn distribute(&self, builder: SessionStateBuilder, view: &View) -> Result<SessionStateBuilder> {
        // Whoever names workers wants them used, however small the scan.
        Ok(self
            .reach(builder, &view.state.meta.store_id.to_string())?
            .with_distributed_worker_resolver(self.clone())
            .with_distributed_user_codec(Codec(view.files.clone()))
            .with_distributed_file_scan_config_bytes_per_partition(1)
            .or_error()?
            .with_distributed_planner())
    }
}

/// Works for coordinators that know the secret of `peers`, until the future is dropped. Any address
/// but loopback needs `tls`. `listening` is told the address once it is bound.
pub async fn work(
    sql_store: &SqlStore,
    address: SocketAddr,
    peers: Workers,
    tls: Option<&Tls>,
    listening: impl FnOnce(SocketAddr),
) -> Result<()> {
    let mut server = Server::builder();
    if let Some(tls) = Tls::required_for(address, tls)? {
        tls.acceptor(&[])?;
        let identity = Identity::from_pem(read(&tls.certificate)?, read(&tls.key)?);
        server = server
            .tls_config(ServerTlsConfig::new().identity(identity))
            .map_err(|error| Error::invalid(explained(&error)))?;
    }
    let token = peers.token.clone();
    let store_id = sql_store.store.view()?.state.meta.store_id.to_string();
    let own_id = store_id.clone();
    let admit = move |request: Request<()>| {
        let header = |name| {
            request
                .metadata()
                .get(name)
                .map_or(&[][..], |value| value.as_bytes())
        };
        if !bool::from(header(TOKEN_HEADER).ct_eq(token.as_bytes())) {
            return Err(Status::unauthenticated(
                "the worker has another RUNLAKE_CLUSTER_TOKEN",
            ));
        }
        if header(STORE_HEADER) == store_id.as_bytes() {
            Ok(request)
        } else {
            Err(Status::failed_precondition(
                "the worker serves another store",
            ))
        }
    };
    let engine = sql_store.engine.clone();
    let files = sql_store.store.files.clone();
    let session = move |query: WorkerQueryContext| {
        std::future::ready(
            peers
                .reach(
                    query
                        .builder
                        .with_distributed_user_codec(Codec(files.clone())),
                    &own_id,
                )
                .and_then(|builder| engine.with_functions(builder))
                .map_err(to_engine),
        )
    };
    let worker = Worker::from_session_builder(session)
        .with_runtime_env(sql_store.engine.runtime(sql_store.store.files.clone())?);
    let incoming = tonic::transport::server::TcpIncoming::bind(address)
        .map_err(|error| Error::io("listen on", address, error))?
        .with_nodelay(Some(true));
    listening(
        incoming
            .local_addr()
            .map_err(|error| Error::io("listen on", address, error))?,
    );
    let service = InterceptedService::new(worker.into_worker_server(), admit);
    server
        .add_service(service)
        .serve_with_incoming(incoming)
        .await
        .map_err(|error| Error::unavailable(explained(&error)))
}
