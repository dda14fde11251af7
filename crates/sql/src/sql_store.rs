//! A store together with the engine that runs its queries.

use async_trait::async_trait;
use runlake_core::batches::BatchStream;
use runlake_core::ops::export::{Queries, check_name};
use runlake_store::schema::Table;
use runlake_store::{Result, Store, View};
use tokio::sync::OnceCell;

use crate::query::{Engine, Session};

#[derive(Debug, Clone)]
pub struct SqlStore {
    pub store: Store,
    pub engine: Engine,
}

impl SqlStore {
    /// The latest commit.
    pub async fn view(&self) -> Result<View> {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || store.view()).await?
    }

    /// A session on the latest commit.
    pub async fn session(&self) -> Result<Session> {
        self.engine.session(self.view().await?).await
    }

    /// What runs the views and queries of an export of `view`.
    pub fn export_queries(&self, view: View) -> impl Queries + use<> {
        ExportQueries {
            engine: self.engine.clone(),
            view,
            session: OnceCell::new(),
        }
    }
}

struct ExportQueries {
    engine: Engine,
    view: View,
    /// Most exports have only the store's own tables, and never start one.
    session: OnceCell<Session>,
}

impl ExportQueries {
    async fn session(&self) -> Result<&Session> {
        let start = || self.engine.session(self.view.clone());
        self.session.get_or_try_init(start).await
    }
}

#[async_trait]
impl Queries for ExportQueries {
    fn reads_tables(&self) -> bool {
        self.engine.is_distributed()
    }

    async fn run(&self, query: &str) -> Result<BatchStream> {
        self.session().await?.run(query, Vec::new()).await
    }

    async fn read(&self, name: &str) -> Result<BatchStream> {
        let session = self.session().await?;
        session.add_built_in(name).await?;
        let can_name_folder = Table::named(name).is_some() || check_name(name).is_ok();
        if !can_name_folder || !session.table_names().iter().any(|table| table == name) {
            return Err(session.missing_table(name));
        }
        self.run(&format!("SELECT * FROM \"{name}\"")).await
    }
}
