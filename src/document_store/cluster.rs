//! The methods that use several machines.

use std::net::SocketAddr;
use std::sync::Arc;

use super::DocumentStore;
use crate::{Result, Tls, Workers};

impl DocumentStore {
    /// Runs this handle's queries and exports on `workers`.
    #[must_use]
    pub fn with_workers(mut self, workers: Workers) -> Self {
        self.engine.workers = Some(Arc::new(workers));
        self
    }

    /// Works for coordinators that know the secret of `peers`, until the future is dropped. Any address
    /// but loopback needs `tls`. `listening` is told the address once it is bound.
    pub async fn work(
        &self,
        address: SocketAddr,
        peers: Workers,
        tls: Option<&Tls>,
        listening: impl FnOnce(SocketAddr),
    ) -> Result<()> {
        runlake_sql::cluster::work(&self.sql_store(), address, peers, tls, listening).await
    }
}
