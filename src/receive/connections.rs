//! Accepting and serving connections. Either port speaks HTTP/1.1 and HTTP/2.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use pgwire::tokio::TlsAcceptor;
use runlake_store::sync::lock;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use super::handler::Handler;
use crate::CancellationToken;

/// One more closes the one that has been quiet for longest. The store needs open files too, and 1,024 is a common limit.
const MAX_CONNECTIONS: usize = 400;
/// The requests that one connection of HTTP/2 may have under way.
const MAX_STREAMS: u32 = 16;
const BUFFER_BYTES: u32 = 256 << 10;
/// How long requests that are under way may take after a stop.
const DRAIN: Duration = Duration::from_secs(5);

/// When a connection was accepted, or last had a request succeed.
type LastUse = Arc<Mutex<Instant>>;

pub(super) async fn serve(
    listeners: [TcpListener; 2],
    tls: Option<TlsAcceptor>,
    handler: &Arc<Handler>,
    stop: &CancellationToken,
) {
    let mut tasks = JoinSet::new();
    let mut open: Vec<(LastUse, AbortHandle)> = Vec::new();
    loop {
        let accepted = tokio::select! {
            accepted = listeners[0].accept() => accepted,
            accepted = listeners[1].accept() => accepted,
            () = stop.cancelled() => break,
        };
        while tasks.try_join_next().is_some() {}
        open.retain(|(_, task)| !task.is_finished());
        // Accepting fails when the process is out of files.
        if (open.len() >= MAX_CONNECTIONS || accepted.is_err())
            && let Some(quietest) = (0..open.len()).min_by_key(|place| *lock(&open[*place].0))
        {
            open.swap_remove(quietest).1.abort();
        }
        let Ok((socket, _)) = accepted else {
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        let connection = Connection {
            handler: handler.clone(),
            last_use: Arc::new(Mutex::new(Instant::now())),
            stop: stop.clone(),
        };
        open.push((
            connection.last_use.clone(),
            tasks.spawn(connection.open(socket, tls.clone())),
        ));
    }
    drop(listeners);
    let drained = async { while tasks.join_next().await.is_some() {} };
    tokio::time::timeout(DRAIN, drained).await.ok();
    tasks.shutdown().await;
}

struct Connection {
    handler: Arc<Handler>,
    last_use: LastUse,
    stop: CancellationToken,
}

impl Connection {
    async fn open(self, socket: TcpStream, tls: Option<TlsAcceptor>) {
        socket.set_nodelay(true).ok();
        let Some(tls) = tls else {
            return self.serve(socket).await;
        };
        if let Some(Ok(socket)) = self.stop.run_until_cancelled(tls.accept(socket)).await {
            self.serve(socket).await;
        }
    }

    async fn serve(&self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let (handler, last_use) = (self.handler.clone(), self.last_use.clone());
        let service = hyper::service::service_fn(move |request| {
            let (handler, last_use) = (handler.clone(), last_use.clone());
            async move {
                let response = handler.answer(request).await;
                if response.status().is_success() {
                    *lock(&last_use) = Instant::now();
                }
                Ok::<_, Infallible>(response)
            }
        });
        let mut builder = Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(BUFFER_BYTES as usize / 4);
        builder
            .http2()
            .max_concurrent_streams(MAX_STREAMS)
            .initial_connection_window_size(BUFFER_BYTES);
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(socket), service));
        if self
            .stop
            .run_until_cancelled(connection.as_mut())
            .await
            .is_none()
        {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }
}
