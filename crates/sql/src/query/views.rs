//! Saved views, and those that are built in.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::datasource::ViewTable;
use runlake_store::Result;

use super::Session;
use crate::error::OrError;

/// The name and the query of each.
pub(super) type BuiltIn = &'static [(&'static str, &'static str)];

impl Session {
    pub(super) async fn add_saved_views(&mut self) -> Result<()> {
        let mut waiting = self.view.settings()?.views;
        // A saved view hides the built-in one of its name.
        self.built_in
            .retain(|(name, _)| !waiting.contains_key(*name));
        // A view may use another, so planning goes round until it gets no further.
        loop {
            let mut failed = BTreeMap::new();
            for (name, query) in &waiting {
                if let Err(error) = self.add_view(name, query).await {
                    failed.insert(name.clone(), error);
                }
            }
            if failed.is_empty() || failed.len() == waiting.len() {
                self.broken_views = failed;
                return Ok(());
            }
            waiting.retain(|name, _| failed.contains_key(name));
        }
    }

    /// From this session alone.
    pub fn remove_view(&mut self, name: &str) -> Result<()> {
        self.built_in.retain(|(own, _)| *own != name);
        self.context.deregister_table(name).map(drop).or_error()
    }

    pub(super) fn built_in_names(&self) -> impl Iterator<Item = &'static str> {
        self.built_in.iter().map(|(name, _)| *name)
    }

    /// Adds the built-in view `name`, if there is one. Planning all of them would slow every query down.
    pub(crate) async fn add_built_in(&self, name: &str) -> Result<()> {
        match self.built_in.iter().find(|(own, _)| *own == name) {
            Some((_, query)) if !self.context.table_exist(name).or_error()? => {
                self.add_view(name, query).await
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn plan_view(&self, query: &str) -> Result<ViewTable> {
        // The types of its columns are known only once all conversions are made.
        let plan = self.analyzed(self.plan(self.parse(query)?).await?)?;
        Ok(ViewTable::new(plan, Some(query.into())))
    }

    async fn add_view(&self, name: &str, query: &str) -> Result<()> {
        let view = Arc::new(self.plan_view(query).await?);
        self.context.register_table(name, view).map(drop).or_error()
    }
}
