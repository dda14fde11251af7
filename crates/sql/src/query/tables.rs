//! Which of a store's tables a query reads.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use runlake_store::Result;
use runlake_store::schema::Table;

use super::Session;
use crate::error::OrError;

impl Session {
    /// The store's tables that `sql` reads, in subqueries and saved views too. The answer does not depend on any row.
    pub async fn tables_read_by(&self, sql: &str) -> Result<Vec<Table>> {
        let plan = self.plan(self.parse(sql)?).await?;
        let mut tables = Vec::new();
        add_scanned(&plan, &mut tables).or_error()?;
        Ok(tables)
    }
}

fn add_scanned(plan: &LogicalPlan, tables: &mut Vec<Table>) -> datafusion::common::Result<()> {
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            match scan.source.get_logical_plan() {
                Some(view) => add_scanned(&view, tables)?,
                None => tables.extend(Table::named(scan.table_name.table())),
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}
