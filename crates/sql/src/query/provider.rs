//! One table of one commit, as DataFusion sees it. Filters on time, key and id skip files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics, project_schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::CachedParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use runlake_formats::id::Id;
use runlake_json::time::Time;
use runlake_store::schema::Table;
use runlake_store::sealed::Name;
use runlake_store::{DataFile, Result, View, index};

use super::assemble::AssembleExec;

#[derive(Debug, Clone)]
pub(super) struct StoreTable {
    view: Arc<View>,
    table: Table,
    schema: SchemaRef,
    /// `schema`, followed by the hidden columns that some of its columns are assembled from.
    stored: SchemaRef,
}

impl StoreTable {
    pub(super) fn new(view: Arc<View>, table: Table, zone: &str) -> Self {
        // String views point into the decompressed pages, which spares a copy of every body.
        let viewed = |field: &Arc<Field>| match field.data_type() {
            DataType::Utf8 => Field::clone(field).with_data_type(DataType::Utf8View),
            // The zone of a column is the one that its days and hours are counted in.
            DataType::Timestamp(unit, _) => {
                Field::clone(field).with_data_type(DataType::Timestamp(*unit, Some(zone.into())))
            }
            _ => Field::clone(field),
        };
        let public = table.schema();
        let names = Vec::from_iter(public.fields().iter().map(|field| field.name().as_str()));
        let layout = view.layout(table);
        let all = layout.schema();
        let needed = layout.with_ingredients(&names).into_iter();
        let stored = needed.filter_map(|name| Some(all.fields().find(name)?.1));
        Self {
            view,
            table,
            schema: Schema::new(Vec::from_iter(public.fields().iter().map(viewed))).into(),
            stored: Schema::new(Vec::from_iter(stored.map(viewed))).into(),
        }
    }

    fn files(&self, filters: &[Expr]) -> Result<Vec<DataFile>> {
        let mut files: Vec<DataFile> = self.view.state.files_of(self.table).to_vec();
        for filter in filters {
            files.retain(|file| self.may_match_time(filter, file));
            if let Some(ids) = self.index_ids(filter)
                && files.len() > 1
            {
                let holders = self.view.files_with(self.table, ids)?;
                files.retain(|file| holders.contains(file));
            }
        }
        Ok(files)
    }

    /// Ids of which the index has one for every row that passes `filter`.
    fn index_ids(&self, filter: &Expr) -> Option<Vec<Id>> {
        let id = |column: &Expr, value: &Expr| {
            let column = column.try_as_col()?.name.as_str();
            let value = value.as_literal()?.try_as_str()??;
            match (self.table, column) {
                (_, "key" | "run_id") => Some(index::alias(column, value)),
                (Table::Documents, "doc_id") => Some(Id::parse(value).unwrap_or_default()),
                (Table::Usage, "call_id") => Some(Id::of(value)),
                _ => None,
            }
        };
        match filter {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Eq,
                right,
            }) => Some(vec![id(left, right).or_else(|| id(right, left))?]),
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Or,
                right,
            }) => Some([self.index_ids(left)?, self.index_ids(right)?].concat()),
            Expr::InList(InList {
                expr,
                list,
                negated: false,
            }) => list.iter().map(|value| id(expr, value)).collect(),
            _ => None,
        }
    }

    fn may_match_time(&self, filter: &Expr, file: &DataFile) -> bool {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else {
            return true;
        };
        let is_time = left
            .try_as_col()
            .is_some_and(|column| Some(column.name.as_str()) == self.table.time_column());
        let Some(&ScalarValue::TimestampMicrosecond(Some(bound), _)) =
            right.as_literal().filter(|_| is_time)
        else {
            return true;
        };
        let holds = |test: fn(Time, Time, Time) -> bool| {
            file.times
                .is_some_and(|(first, last)| test(first, last, Time(bound)))
        };
        match op {
            Operator::Lt | Operator::LtEq => holds(|first, _, bound| first <= bound),
            Operator::Gt | Operator::GtEq => holds(|_, last, bound| last >= bound),
            Operator::Eq => holds(|first, last, bound| first <= bound && bound <= last),
            _ => true,
        }
    }

    fn statistics(&self, files: &[DataFile]) -> Statistics {
        let mut statistics = Statistics::new_unknown(&self.stored);
        statistics.num_rows = Precision::Exact(files.iter().map(|file| file.rows as usize).sum());
        statistics.total_byte_size =
            Precision::Inexact(files.iter().map(|file| file.size() as usize).sum());
        let times = files
            .iter()
            .filter_map(|file| file.times)
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let column = self
            .table
            .time_column()
            .and_then(|name| self.schema.index_of(name).ok());
        if let Some(((first, last), column)) = times.zip(column)
            && let DataType::Timestamp(_, zone) = self.schema.field(column).data_type()
        {
            let bound = |time: Time| {
                Precision::Exact(ScalarValue::TimestampMicrosecond(
                    Some(time.0),
                    zone.clone(),
                ))
            };
            let column = &mut statistics.column_statistics[column];
            column.min_value = bound(first);
            column.max_value = bound(last);
        }
        statistics
    }
}

#[async_trait]
impl TableProvider for StoreTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let table = self.clone();
        let filters = filters.to_vec();
        let files = tokio::task::spawn_blocking(move || table.files(&filters)).await;
        let files = files
            .map_err(runlake_store::Error::from)
            .flatten()
            .map_err(super::to_engine)?;
        let schema = project_schema(&self.schema, projection)?;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(schema)));
        }
        let wanted = Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str()));
        let read = self
            .view
            .layout(self.table)
            .with_ingredients(&wanted)
            .into_iter();
        let read: Vec<usize> = read
            .map(|name| self.stored.index_of(name))
            .collect::<Result<_, _>>()?;
        let assembler = if read.len() > wanted.len() {
            self.view.assembler(self.table)
        } else {
            None
        };
        let partitioned = files.iter().map(|file| {
            let footer = Name::parse(&file.name).map_or(0, |name| name.footer_length());
            let statistics = Arc::new(self.statistics(std::slice::from_ref(file)));
            PartitionedFile::new(&file.name, file.size())
                .with_metadata_size_hint(footer as usize)
                .with_statistics(statistics)
        });
        let groups =
            FileGroup::new(partitioned.collect()).split_files(state.config().target_partitions());

        let url = ObjectStoreUrl::parse(super::objects::URL)?;
        let runtime = state.runtime_env();
        let readers = CachedParquetFileReaderFactory::new(
            runtime.object_store(&url)?,
            runtime.cache_manager.get_file_metadata_cache(),
        );
        let source = ParquetSource::new(self.stored.clone())
            .with_table_parquet_options(state.default_table_options().parquet)
            .with_parquet_file_reader_factory(Arc::new(readers));
        let config = FileScanConfigBuilder::new(url, Arc::new(source))
            .with_file_groups(groups)
            .with_statistics(self.statistics(&files))
            .with_projection_indices(Some(read))?
            .with_limit(limit);
        let scan = DataSourceExec::from_data_source(config.build());
        match assembler {
            Some(assembler) => AssembleExec::plan(scan, assembler, wanted.len()),
            None => Ok(scan),
        }
    }
}
