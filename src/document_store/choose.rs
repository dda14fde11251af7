//! The records that an SQL condition chooses, for `erase`, `prune` and `label`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use foldhash::{HashMap, HashSet};
use runlake_core::batches::texts;
use runlake_core::ops::annotations;
use runlake_core::ops::inherit::inherited_labels;
use runlake_formats::id::Id;
use runlake_formats::text::Text;
use runlake_sql::error::OrError;
use runlake_sql::query::Session;
use runlake_store::View;
use runlake_store::schema::Table;

use super::DocumentStore;
use super::label::label_names;
use crate::{Error, Result};

/// Griptape's prompt events name no structure, but their context or their calls do.
const OF_KEY: &str = "key = $1 OR (key IS NULL AND format = 'griptape' AND \
    (ends_with(context, ' ' || $1) OR doc_id IN (SELECT doc_id FROM usage WHERE key = $1)))";

/// The columns of `documents` that are known of a reject.
const OF_REJECT: [(&str, &str); 10] = [
    ("doc_id", "reject_id"),
    ("key", "given ->> 'key'"),
    ("labels", "json_get_json(given, 'labels')"),
    ("created_at", "logged_at"),
    ("source", "source"),
    ("position", "position"),
    ("log", "log"),
    ("given", "given"),
    ("body", "TRY_CAST(bytes AS text)"),
    ("pruned_at", "pruned_at"),
];
/// The function that gives all the labels of a document, and the table of the rows of label maps.
const ALL_LABELS: &str = "runlake_all_labels";
const MAP_ROWS: &str = "runlake_map_rows";

/// A condition on `documents`, at one commit.
pub(super) struct Condition {
    session: Session,
    sql: String,
    parameters: Vec<ScalarValue>,
    /// It may look at labels, and [`ALL_LABELS`] is there.
    sees_labels: bool,
}

impl DocumentStore {
    pub(super) async fn of_key(&self, key: &str) -> Result<Condition> {
        Ok(Condition {
            session: self.session().await?,
            sql: OF_KEY.into(),
            parameters: vec![key.into()],
            sees_labels: false,
        })
    }

    /// In `sql`, `labels` also has those that a document inherits.
    pub(super) async fn condition(&self, sql: &str) -> Result<Condition> {
        let session = self.session().await?;
        let sql = session.condition(sql)?;
        // Working out what is inherited reads every document, so a mistake is found first and others are spared it.
        session
            .plan(session.parse(&format!("SELECT 1 FROM documents WHERE {sql}"))?)
            .await?;
        let sees_labels = sql.to_lowercase().contains("labels");
        if sees_labels {
            let (store, view) = (self.store.clone(), session.view.clone());
            refuse_annotations(&view, &sql)?;
            let inherited =
                tokio::task::spawn_blocking(move || inherited_labels(&store, &view)).await??;
            register_all_labels(&session, inherited);
        }
        Ok(Condition {
            session,
            sql,
            parameters: Vec::new(),
            sees_labels,
        })
    }
}

/// Documents have no annotations. Taken as null, one would make `IS DISTINCT FROM 'keep'` choose every document.
fn refuse_annotations(view: &View, sql: &str) -> Result<()> {
    let is_a_label =
        |name: &str| Ok::<_, Error>(label_names(view)?.contains_key(&name.to_lowercase()));
    for name in annotations::names(view)? {
        if sql.contains(&format!("'{name}'")) && !is_a_label(&name)? {
            let advice = format!(
                "run_id IN (SELECT run_id FROM annotations WHERE name = '{name}' AND value = ...)"
            );
            return Err(Error::invalid(format!(
                "`{name}` is an annotation of runs, and no label of documents; without `labels`, write {advice}"
            )));
        }
    }
    Ok(())
}

fn register_all_labels(session: &Session, inherited: HashMap<Id, Text>) {
    let look_up = move |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let rows = arrays[0]
            .as_string::<i32>()
            .iter()
            .zip(arrays[1].as_string::<i32>());
        let labels = rows.map(|(id, own)| {
            let all = id.and_then(Id::parse).and_then(|id| inherited.get(&id));
            all.map(|all| &**all).or(own)
        });
        Ok(ColumnarValue::Array(Arc::new(StringArray::from_iter(
            labels,
        ))))
    };
    session.context.register_udf(create_udf(
        ALL_LABELS,
        vec![DataType::Utf8; 2],
        DataType::Utf8,
        Volatility::Immutable,
        Arc::new(look_up),
    ));
}

impl Condition {
    pub(super) async fn documents(&self) -> Result<HashSet<Id>> {
        self.matching("documents").await
    }

    pub(super) async fn documents_and_rejects(&self) -> Result<HashSet<Id>> {
        let mut ids = self.documents().await?;
        ids.extend(self.partly_known("rejects", &OF_REJECT).await?);
        Ok(ids)
    }

    /// The rows of label maps that it holds for, as it would for a document that has only their labels. Each is what
    /// its map goes by, and its own value.
    pub(super) async fn map_rows(&self) -> Result<HashSet<(String, String)>> {
        let mut rows = HashMap::default();
        let (mut ids, mut keys, mut labels) = (Vec::new(), Vec::new(), Vec::new());
        // A map by model names no customer.
        for map in self
            .session
            .view
            .settings()?
            .label_maps
            .iter()
            .filter(|map| map.by != "model")
        {
            for (value, given) in map.rows.iter() {
                let id = Id::of(&map.by).and(value);
                let mut all = BTreeMap::from_iter(given);
                all.insert(&map.by, value);
                ids.push(Some(id.to_string()));
                keys.push((map.by == "key").then(|| value.clone()));
                labels.push(serde_json::to_string(&all).ok());
                rows.insert(id, (map.by.clone(), value.clone()));
            }
        }
        if rows.is_empty() {
            return Ok(HashSet::default());
        }
        let names = ["doc_id", "key", "labels"];
        let columns =
            [ids, keys, labels].map(|texts| Arc::new(StringArray::from(texts)) as ArrayRef);
        let batch = RecordBatch::try_from_iter(names.into_iter().zip(columns))?;
        self.session
            .context
            .register_batch(MAP_ROWS, batch)
            .or_error()?;
        let matching = self
            .partly_known(MAP_ROWS, &names.map(|name| (name, name)))
            .await?;
        Ok(matching.iter().filter_map(|id| rows.remove(id)).collect())
    }

    /// The rows of `table` that it holds for, of which only some columns of `documents` are `known`.
    async fn partly_known(&self, table: &str, known: &[(&str, &str)]) -> Result<HashSet<Id>> {
        let rows = |known: &[(&str, &str)]| {
            as_documents(table, |field| {
                match known.iter().find(|(name, _)| name == field.name()) {
                    Some((_, value)) => value.to_string(),
                    None => format!("arrow_cast(NULL, '{}')", field.data_type()),
                }
            })
        };
        // A condition that holds where nothing is known says nothing of such a row.
        let no_id = format!("'{}'", Id::default());
        if !self
            .matching(&rows(&[("doc_id", &no_id)]))
            .await?
            .is_empty()
        {
            return Ok(HashSet::default());
        }
        self.matching(&rows(known)).await
    }

    async fn matching(&self, rows: &str) -> Result<HashSet<Id>> {
        let mut query = format!("SELECT doc_id FROM {rows} AS documents WHERE {}", self.sql);
        if self.sees_labels {
            let column = |field: &FieldRef| match field.name().as_str() {
                "labels" => format!("{ALL_LABELS}(doc_id, labels)"),
                name => format!("\"{name}\""),
            };
            // Under the table's own name, so that a subquery of the condition sees them too.
            query = format!(
                "WITH documents AS {} {query}",
                as_documents("documents", column)
            );
        }
        let mut batches = self
            .session
            .run(&query, self.parameters.clone())
            .await?
            .portable();
        let mut ids = HashSet::default();
        while let Some(batch) = batches.next_batch().await? {
            ids.extend(texts(&batch, 0).flatten().filter_map(Id::parse));
        }
        Ok(ids)
    }
}

/// A subquery with the columns of `documents` and the rows of `table`. `value` gives the SQL for each column.
fn as_documents(table: &str, value: impl Fn(&FieldRef) -> String) -> String {
    let schema = Table::Documents.schema();
    let columns = schema
        .fields()
        .iter()
        .map(|field| format!("{} AS \"{}\"", value(field), field.name()));
    format!(
        "(SELECT {} FROM {table})",
        Vec::from_iter(columns).join(", ")
    )
}
