//! The store, read-only, on the PostgreSQL wire protocol.
//!
//! pgwire frames the messages and datafusion-pg-catalog supplies the [`catalog`]. A statement goes from
//! [`protocol`] through [`command`] to its [`connection`]. A query then runs as a [`task`], and a
//! [`cursor`] sends its rows.

mod absent;
mod auth;
mod catalog;
mod command;
mod connection;
mod cursor;
mod encode;
mod parameters;
mod protocol;
mod settings;
mod task;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use datafusion::common::{DataFusionError, SchemaError};
use pgwire::error::{ErrorInfo, PgWireError};
use pgwire::tokio::TlsAcceptor;
use runlake_store::error::cause;
use runlake_store::{Error, ErrorKind, Result};
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use self::connection::Connection;
use crate::SqlStore;
use crate::error::Refused;
use crate::tls::Tls;

/// The only user.
const USER: &str = "runlake";

/// How to serve.
#[derive(Clone)]
#[non_exhaustive]
pub struct ServeOptions {
    /// Where to listen. Any address but loopback needs `tls`.
    pub address: SocketAddr,
    /// The password of the user `runlake`. If there is none, one is made up.
    pub password: Option<String>,
    /// With a certificate, clients must use TLS.
    pub tls: Option<Tls>,
    /// How long a statement may run; zero for no limit. A client may lower it for itself.
    pub statement_timeout: Duration,
}

impl Default for ServeOptions {
    fn default() -> Self {
        Self {
            address: ([127, 0, 0, 1], 5433).into(),
            password: None,
            tls: None,
            statement_timeout: Duration::from_secs(300),
        }
    }
}

impl ServeOptions {
    runlake_core::builders! {
        with_address: address = impl Into<SocketAddr>,
        with_password: password = Some(impl Into<String>),
        with_tls: tls = Some(Tls),
        with_statement_timeout: statement_timeout = Duration,
    }
}

/// A server that is listening, and answers once it is [run](Self::run).
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    password: String,
    acceptor: Option<TlsAcceptor>,
    shared: Arc<Shared>,
}

/// What all connections share.
struct Shared {
    sql_store: SqlStore,
    catalog: catalog::Catalog,
    verifier: Arc<auth::Verifier>,
    requires_tls: bool,
    statement_timeout: Duration,
    /// For cancel requests, which come in on a connection of their own.
    connections: Mutex<Vec<Weak<Connection>>>,
    /// A permit for each task that may run.
    room: Arc<Semaphore>,
}

/// Starts listening for PostgreSQL clients.
pub async fn listen(sql_store: SqlStore, options: &ServeOptions) -> Result<Server> {
    let acceptor = Tls::required_for(options.address, options.tls.as_ref())?
        .map(|tls| tls.acceptor(&["postgresql"]))
        .transpose()?;
    let password = options
        .password
        .clone()
        .filter(|password| !password.is_empty())
        .unwrap_or_else(|| format!("{:032x}", rand::random::<u128>()));
    let shared = Shared {
        catalog: catalog::Catalog::new(&sql_store).await?,
        sql_store,
        verifier: Arc::new(auth::Verifier::new(&password)),
        requires_tls: acceptor.is_some(),
        statement_timeout: options.statement_timeout,
        connections: Mutex::default(),
        room: Arc::new(Semaphore::new(task::MOST_TASKS)),
    };
    let failed = |error| Error::io("listen on", options.address, error);
    let listener = TcpListener::bind(options.address).await.map_err(failed)?;
    Ok(Server {
        address: listener.local_addr().map_err(failed)?,
        listener,
        password,
        acceptor,
        shared: Arc::new(shared),
    })
}

impl Server {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The password, as given or as made up.
    pub fn password(&self) -> &str {
        &self.password
    }

    /// Answers clients, each in a task of its own, until the future is dropped.
    pub async fn run(self) {
        let mut clients = tokio::task::JoinSet::new();
        loop {
            match self.listener.accept().await {
                Ok((socket, _)) => {
                    let handlers = protocol::Handlers(Connection::new(self.shared.clone()));
                    clients.spawn(answer(socket, self.acceptor.clone(), handlers));
                }
                // Most likely there are too many open files, which passes.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
            while clients.try_join_next().is_some() {}
        }
    }
}

/// Answers one client until it leaves. Nothing is read while a statement runs, so a second handle on the socket watches for that.
async fn answer(
    socket: TcpStream,
    acceptor: Option<TlsAcceptor>,
    handlers: protocol::Handlers,
) -> std::io::Result<()> {
    let socket = socket.into_std()?;
    let watched = TcpStream::from_std(socket.try_clone()?)?;
    let has_left = async {
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            if watched.ready(Interest::READABLE).await?.is_read_closed() {
                return Ok(());
            }
        }
    };
    tokio::select! {
        biased;
        done = pgwire::tokio::process_socket(TcpStream::from_std(socket)?, acceptor, handlers) => done,
        done = has_left => done,
    }
}

/// An error with its SQLSTATE.
fn refusal(code: &str, message: impl std::fmt::Display) -> PgWireError {
    PgWireError::UserError(Box::new(ErrorInfo::new(
        "ERROR".into(),
        code.into(),
        message.to_string().replace('\0', "\u{fffd}"),
    )))
}

/// `error` as PostgreSQL would report it.
fn reported(error: Error) -> PgWireError {
    let code = match error.kind() {
        ErrorKind::Invalid | ErrorKind::NotFound => code_of_invalid(&error),
        ErrorKind::Damaged => "XX001",
        ErrorKind::Unavailable => "58000",
        ErrorKind::Cancelled => "57014",
        _ => "XX000",
    };
    refusal(code, error)
}

fn code_of_invalid(error: &Error) -> &'static str {
    match cause::<Refused>(error) {
        Some(Refused::NotAQuery) => return "25006",
        Some(Refused::NoSuchTable) => return "42P01",
        Some(Refused::With(code)) => return code,
        None => {}
    }
    match cause::<DataFusionError>(error).map(DataFusionError::find_root) {
        Some(DataFusionError::SchemaError(error, _))
            if matches!(**error, SchemaError::FieldNotFound { .. }) =>
        {
            "42703"
        }
        Some(DataFusionError::SQL(..)) => "42601",
        Some(DataFusionError::ResourcesExhausted(_)) => "53200",
        Some(DataFusionError::NotImplemented(_)) => "0A000",
        _ => "42000",
    }
}
