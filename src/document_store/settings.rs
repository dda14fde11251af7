//! The settings that a program keeps with the store: record types and views.

use std::collections::BTreeMap;

use runlake_core::ops::export;
use runlake_store::settings::Settings;

use super::DocumentStore;
use crate::{Error, Result, TypeOverride};

impl DocumentStore {
    /// Each view's name and query. Blocks.
    pub fn views(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.store.view()?.settings()?.views)
    }

    /// Adds a record type, or changes the one of its name. The store keeps it; [`Self::rebuild`] applies it to old records. Blocks.
    ///
    /// ```
    /// use runlake::{DocumentStore, IngestOptions, TypeOverride};
    ///
    /// let store = DocumentStore::temporary()?;
    /// store.register_type(TypeOverride::like("BilledEvent", "FinishPromptEvent"))?;
    /// let mut call = TypeOverride::new("llm_call");
    /// call.model = Some("/llm/name".into());
    /// call.input_tokens = Some("/llm/in".into());
    /// store.register_type(call)?;
    ///
    /// let log = r#"{"type": "llm_call", "llm": {"name": "gpt-4o", "in": 12}}"#;
    /// store.ingest_reader("calls", log.as_bytes(), &IngestOptions::default())?;
    /// tokio::runtime::Runtime::new()?.block_on(async {
    ///     assert_eq!(store.query("SELECT * FROM usage WHERE input_tokens = 12").await?.num_rows(), 1);
    ///     Ok::<_, runlake::Error>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn register_type(&self, custom: TypeOverride) -> Result<()> {
        self.change_settings(|settings| {
            match settings
                .types
                .iter_mut()
                .find(|known| known.name == custom.name)
            {
                Some(known) => *known = custom.clone(),
                None => settings.types.push(custom.clone()),
            }
            runlake_core::write::check_types(&settings.types)?;
            settings.check()
        })
    }

    /// Saves `query` as a view, which SQL, exports and the server all see.
    pub async fn save_view(&self, name: &str, query: &str) -> Result<()> {
        export::check_name(name)?;
        let mut session = self.session().await?;
        // A view that is defined by its former self could never be planned again.
        session.remove_view(name)?;
        session.plan(session.parse(query)?).await?;
        let store = self.clone();
        let view = (name.to_owned(), query.to_owned());
        let save = move |settings: &mut Settings| {
            settings.views.extend([view.clone()]);
            Ok(())
        };
        tokio::task::spawn_blocking(move || store.change_settings(save)).await?
    }

    /// Removes a view that [`Self::save_view`] saved. Blocks.
    pub fn drop_view(&self, name: &str) -> Result<()> {
        self.change_settings(|settings| match settings.views.remove(name) {
            Some(_) => Ok(()),
            None => Err(Error::not_found(format!(
                "there is no saved view `{name}`{}",
                runlake_core::wording::suggest(name, settings.views.keys())
            ))),
        })
    }

    fn change_settings(&self, change: impl Fn(&mut Settings) -> Result<()>) -> Result<()> {
        self.store
            .transact(|draft| change(&mut draft.meta().settings))
    }
}
