//! The file beside an export that has the statements which create its tables in four warehouses.

mod dialect;

use arrow::datatypes::DataType;
use runlake_store::Result;
use runlake_store::storage::Storage;

use self::dialect::Warehouse;
use crate::manifest::{Manifest, TableManifest};
use crate::wording::printable;

/// Spark and Hive pass over such a name.
pub(super) const FILE: &str = "_runlake_tables.sql";

const HEADING: &str = "\
-- These statements create the tables of this export in Athena, BigQuery, Snowflake and Databricks. Copy the section for
-- your warehouse, and fill in the names that begin with MY_. Each export writes this file anew. When a table's
-- columns or partitions change, create it again.
--
-- They follow each vendor's manual, and were NOT RUN in any of these warehouses.
";

/// Writes the file, unless it is current.
pub(super) fn write(storage: &dyn Storage, manifest: &Manifest) -> Result<()> {
    // The path of a local folder is of no use to a warehouse, and may name a person.
    let url = (!storage.is_local()).then(|| storage.locate(""));
    let mut text = String::from(HEADING);
    for warehouse in Warehouse::ALL {
        text += &format!(
            "\n-- ===== {warehouse:?} =====\n{}",
            preamble(warehouse, manifest.delta)
        );
        for (name, table) in &manifest.tables {
            let table = Table::new(warehouse, name, table, url.as_deref());
            text += "\n";
            text += &if manifest.delta {
                table.as_delta()
            } else {
                table.as_plain()
            };
        }
    }
    if storage
        .read(FILE, None)?
        .is_none_or(|stored| stored != text)
    {
        storage.replace(FILE, text.into(), false)?;
    }
    Ok(())
}

fn preamble(warehouse: Warehouse, is_delta: bool) -> &'static str {
    match (warehouse, is_delta) {
        (Warehouse::Athena | Warehouse::Databricks, false) => {
            "-- Run each MSCK REPAIR TABLE again after every export.\n"
        }
        (Warehouse::Athena | Warehouse::Databricks, true) => "",
        (Warehouse::BigQuery, false) => "-- The folder must be in Google Cloud Storage.\n",
        (Warehouse::BigQuery, true) => {
            "-- MY_CONNECTION is a connection that may read the bucket.\n"
        }
        (Warehouse::Snowflake, false) => {
            "-- MY_STAGE is a stage at this folder. Run the statements again after each export. They load no month or day.\n"
        }
        (Warehouse::Snowflake, true) => {
            "-- MY_VOLUME is an external volume at this folder.\n\n\
            CREATE CATALOG INTEGRATION IF NOT EXISTS runlake_delta\n\
            CATALOG_SOURCE = OBJECT_STORE TABLE_FORMAT = DELTA ENABLED = TRUE;\n"
        }
    }
}

/// One table in the words of one warehouse.
struct Table<'a> {
    warehouse: Warehouse,
    folder: &'a str,
    /// The quoted name.
    name: String,
    url: String,
    /// Each with its type.
    columns: Vec<String>,
    /// The column that the names of its folders give.
    partition: Option<&'a str>,
}

impl<'a> Table<'a> {
    /// `url` is that of the export, if it is in a bucket.
    fn new(
        warehouse: Warehouse,
        name: &'a str,
        table: &'a TableManifest,
        url: Option<&str>,
    ) -> Self {
        let schemes = warehouse.schemes();
        let url = url.filter(|url| schemes.iter().any(|scheme| url.starts_with(scheme)));
        let root = url.map_or_else(
            || format!("{}MY_BUCKET/MY_FOLDER", schemes[0]),
            String::from,
        );
        let columns = table.schema.iter().map(|column| {
            let data_type = column.data_type.parse().unwrap_or(DataType::Utf8);
            format!(
                "{} {}",
                warehouse.quoted(&printable(&column.name)),
                warehouse.type_name(&data_type)
            )
        });
        let partition = table
            .files
            .first()
            .and_then(|file| file.partition.split_once('='));
        Self {
            warehouse,
            folder: name,
            name: warehouse.quoted(name),
            url: format!("{root}/{name}")
                .replace('\\', "\\\\")
                .replace('\'', "\\'"),
            columns: columns.collect(),
            partition: partition.map(|(column, _)| column),
        }
    }

    fn as_plain(&self) -> String {
        let Self {
            name, url, folder, ..
        } = self;
        let columns = self.columns.join(",\n  ");
        // The clause for a table that has partitions.
        let if_partitioned =
            |clause: &dyn Fn(&str) -> String| self.partition.map(clause).unwrap_or_default();
        let repair = if_partitioned(&|_| format!("MSCK REPAIR TABLE {name};\n"));
        match self.warehouse {
            Warehouse::Athena => {
                let partition =
                    if_partitioned(&|column| format!("PARTITIONED BY (`{column}` string)\n"));
                format!(
                    "CREATE EXTERNAL TABLE {name} (\n  {columns}\n)\n{partition}STORED AS PARQUET LOCATION '{url}/';\n{repair}"
                )
            }
            Warehouse::BigQuery => {
                let partition = if_partitioned(&|column| {
                    format!("WITH PARTITION COLUMNS (`{column}` STRING)\n")
                });
                let prefix =
                    if_partitioned(&|_| format!(",\n  hive_partition_uri_prefix = '{url}'"));
                format!(
                    "CREATE OR REPLACE EXTERNAL TABLE MY_DATASET.{name} (\n  {columns}\n)\n{partition}\
                    OPTIONS (format = 'PARQUET', enable_list_inference = true, uris = ['{url}/*.parquet']{prefix});\n"
                )
            }
            Warehouse::Snowflake => format!(
                "CREATE OR REPLACE TABLE {name} (\n  {columns}\n);\nCOPY INTO {name} FROM @MY_STAGE/{folder}/\n\
                FILE_FORMAT = (TYPE = PARQUET USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE)\n\
                MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE;\n"
            ),
            Warehouse::Databricks => {
                let last = if_partitioned(&|column| format!(",\n  `{column}` string"));
                let partition = if_partitioned(&|column| format!(" PARTITIONED BY (`{column}`)"));
                format!(
                    "CREATE TABLE {name} (\n  {columns}{last}\n)\nUSING PARQUET{partition} LOCATION '{url}';\n{repair}"
                )
            }
        }
    }

    /// Each warehouse takes the columns from the log, and some refuse a list of them. So that is a comment.
    fn as_delta(&self) -> String {
        let Self {
            name, url, folder, ..
        } = self;
        let statement = match self.warehouse {
            Warehouse::Athena => {
                format!(
                    "CREATE EXTERNAL TABLE {name} LOCATION '{url}/' TBLPROPERTIES ('table_type' = 'DELTA');"
                )
            }
            Warehouse::BigQuery => format!(
                "CREATE EXTERNAL TABLE MY_DATASET.{name} WITH CONNECTION `MY_PROJECT.MY_REGION.MY_CONNECTION`\n\
                OPTIONS (format = 'DELTA_LAKE', uris = ['{url}']);"
            ),
            Warehouse::Snowflake => format!(
                "CREATE ICEBERG TABLE {name} CATALOG = 'runlake_delta' EXTERNAL_VOLUME = 'MY_VOLUME'\n\
                BASE_LOCATION = '{folder}/' AUTO_REFRESH = TRUE;"
            ),
            Warehouse::Databricks => format!("CREATE TABLE {name} USING DELTA LOCATION '{url}';"),
        };
        let text = self.warehouse.type_name(&DataType::Utf8);
        let partition = self
            .partition
            .map(|column| format!("{} {text}", self.warehouse.quoted(column)));
        let columns = self.columns.iter().chain(&partition);
        format!(
            "{statement}\n{}",
            String::from_iter(columns.map(|column| format!("--   {column}\n")))
        )
    }
}
