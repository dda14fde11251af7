//! Summing batches of `usage`.

use std::borrow::Cow;
use std::collections::BTreeSet;

use arrow::array::{Array, AsArray, Decimal128Array, RecordBatch};
use arrow::datatypes::{Decimal128Type, Int64Type, TimestampMicrosecondType};
use chrono_tz::Tz;
use rayon::prelude::*;
use runlake_formats::rows::{Call, Flags};
use runlake_json::redact::{FieldOverrides, Rules};
use runlake_json::time::Time;
use runlake_store::schema::{Stored, Table, column};
use runlake_store::{Error, Result, View};

use super::compare::{Basis, Comparison};
use super::dimension::{Roots, coded};
use super::other_model::OtherModel;
use super::period::spanning;
use super::{COST_PARTS, Dimension, Sums, TOKENS, UsageOptions, UsageTable, notes};
use crate::ops::annotations::AsLabels;
use crate::ops::roots;
use crate::price::{Pricer, Prices};
use crate::time::TimeRange;
use crate::time_zone::time_zone;
use crate::wording::suggest;

/// Sums batches of `usage` as the options say.
pub(super) struct Adder<'a> {
    options: &'a UsageOptions,
    zone: Tz,
    dimensions: Vec<Dimension>,
    roots: Roots,
    /// Empty unless a dimension may be one of them.
    annotations: AsLabels,
    prices: Option<&'a Prices<'a>>,
    comparison: Option<Comparison<'a>>,
    other_model: Option<OtherModel<'a>>,
    /// The calls are of records that were not searched for credentials.
    pub(super) is_unsearched: bool,
}

impl<'a> Adder<'a> {
    /// It has `prices` if it needs them.
    pub(super) fn new(
        view: &View,
        options: &'a UsageOptions,
        prices: Option<&'a Prices<'a>>,
    ) -> Result<Self> {
        options.range.check()?;
        let zone = time_zone(options.time_zone.as_deref())?;
        let dimensions: Vec<Dimension> = options
            .by
            .iter()
            .map(|name| Dimension::named(name))
            .collect();
        if options.compare && (options.split || options.as_model.is_some()) {
            return Err(Error::invalid(
                "a comparison has its own parts and rates, so it cannot be split or priced as another model",
            ));
        }
        let other_model = prices
            .zip(options.as_model.as_deref())
            .map(|(prices, name)| OtherModel::new(prices, name))
            .transpose()?;
        let comparison = prices
            .filter(|_| options.compare)
            .map(|prices| Comparison::new(prices, options.range, &dimensions, zone))
            .transpose()?;
        let mut roots = Roots::default();
        if options.reads_runs() {
            roots.extend(roots::of_sub_agents(view)?);
        }
        let mut annotations = AsLabels::default();
        if dimensions
            .iter()
            .any(|dimension| matches!(dimension, Dimension::Label(_) | Dimension::Session))
        {
            annotations = AsLabels::load(view)?;
        }
        Ok(Self {
            options,
            annotations,
            roots,
            zone,
            dimensions,
            prices,
            comparison,
            other_model,
            is_unsearched: false,
        })
    }

    /// Those that it needs, unless it needs all.
    pub(super) fn columns(&self) -> Option<Vec<&'static str>> {
        let mut columns = BTreeSet::from(["created_at", "cost_usd", "flags", "model"]);
        columns.extend(TOKENS);
        columns.extend(self.dimensions.iter().flat_map(Dimension::columns));
        columns.extend(self.options.key.as_ref().map(|_| "key"));
        columns.extend((!self.annotations.is_empty()).then_some("run_id"));
        if self.options.split {
            columns.extend(COST_PARTS.map(|(name, _)| name));
        }
        self.prices.is_none().then(|| columns.into_iter().collect())
    }

    pub(super) fn sum_calls(&self, calls: &[Box<Call>]) -> Result<UsageTable> {
        let calls = Vec::from_iter(calls.iter().map(Box::as_ref));
        self.sum(&match self.columns() {
            Some(columns) => Call::batch_of_columns(&calls, &columns)?,
            None => Call::batch(&calls)?,
        })
    }

    pub(super) fn sum(&self, batch: &RecordBatch) -> Result<UsageTable> {
        let annotated =
            (!self.annotations.is_empty()).then(|| self.annotations.added_to_batch(batch));
        let batch = &annotated.unwrap_or_else(|| Ok(batch.clone()))?;
        let lacks_column = || Error::internal("`usage` lacks a column");
        if let Some(other_model) = &self.other_model {
            let actual = batch
                .column_by_name("cost_usd")
                .and_then(|costs| costs.as_primitive_opt());
            return self
                .sum_batch(&other_model.reprice(batch)?, &[], actual)
                .ok_or_else(lacks_column);
        }
        let sum = |batch: &RecordBatch, bases: &[Basis]| {
            self.sum_batch(batch, bases, None).ok_or_else(lacks_column)
        };
        let Some(comparison) = &self.comparison else {
            return match self.prices {
                // A store that has not been migrated lacks the parts.
                Some(prices) => sum(
                    &prices
                        .pricer()
                        .change_calls(batch, Pricer::add_cost_parts)?,
                    &[],
                ),
                None => sum(batch, &[]),
            };
        };
        let (calls, bases) = comparison.present(batch)?;
        let mut table = sum(&calls, &bases)?;
        let (calls, bases) = comparison.past(batch)?;
        table.before = Some(sum(&calls, &bases)?.groups);
        let times = column::<Option<Time>>(batch, "created_at")?
            .into_iter()
            .flatten();
        table.times = times.clone().min().zip(times.max());
        Ok(table)
    }

    /// The whole table, of `parts` and the calls of `view`.
    pub(super) fn with_stored(&self, parts: Vec<UsageTable>, view: &View) -> Result<UsageTable> {
        let columns = self.columns();
        // Even a file outside the range is read, for its calls without a time.
        let of_file = |file| {
            let mut table = UsageTable::default();
            for batch in view.source(file)?.scan(columns.as_deref()) {
                table.merge(self.sum(&batch?)?);
            }
            Ok(table)
        };
        let files = view.state.files_of(Table::Usage).par_iter();
        let stored = files.map(of_file).collect::<Result<Vec<_>>>()?;
        let mut table = UsageTable::default();
        parts
            .into_iter()
            .chain(stored)
            .for_each(|part| table.merge(part));
        self.finish(table, view)
    }

    pub(super) fn finish(&self, mut table: UsageTable, view: &View) -> Result<UsageTable> {
        table.names = self
            .options
            .by
            .iter()
            .map(|name| name.trim_start_matches("label:").into())
            .collect();
        table.unread = view.state.meta.unread;
        table.is_split = self.options.split;
        table.as_model = self.options.as_model.clone();
        table.unpriced_models = table
            .unpriced_models
            .iter()
            .map(|model| self.shown(model).into())
            .collect();
        for file in view.state.files_of(Table::Usage) {
            table.times = spanning(table.times, file.times);
        }
        table.scope = notes::scope(self.options.range, self.options.key.as_deref(), self.zone);
        if let Some(comparison) = &self.comparison {
            comparison.finish(&mut table, &self.dimensions);
        }
        for (name, dimension) in self.options.by.iter().zip(&self.dimensions) {
            // A name written as `label:x` is no typo, even if no call has it.
            let is_typo = matches!(dimension, Dimension::Label(label) if label == name && !table.labels.contains(label));
            if is_typo && !table.groups.is_empty() {
                let known = Dimension::NAMES
                    .into_iter()
                    .chain(table.labels.iter().map(String::as_str));
                let advice = suggest(name, known);
                return Err(Error::invalid(format!(
                    "cannot group by `{name}`: no call has such a label or annotation{advice}"
                )));
            }
        }
        Ok(table)
    }

    /// A name, or labels, as they may be shown.
    fn shown<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if !self.is_unsearched {
            return text.into();
        }
        let (clean, _) = FieldOverrides::new().apply_to_broken(text.as_bytes(), Rules::Current);
        String::from_utf8_lossy(&clean).into_owned().into()
    }

    fn sum_batch(
        &self,
        batch: &RecordBatch,
        bases: &[Basis],
        actual_costs: Option<&Decimal128Array>,
    ) -> Option<UsageTable> {
        let options = self.options;
        let mut table = UsageTable::default();
        // Each row's group is numbered a dimension at a time, so no key is built for a row.
        let mut group_of = vec![0; batch.num_rows()];
        let mut groups = vec![Vec::new()];
        for dimension in &self.dimensions {
            let (codes, cells) = dimension.codes(
                batch,
                self.zone,
                &|text| self.shown(text),
                &self.roots,
                &mut table.labels,
            )?;
            let extended = |(group, code): (u32, u32)| {
                groups[group as usize]
                    .iter()
                    .chain([&cells[code as usize]])
                    .cloned()
                    .collect()
            };
            (group_of, groups) = coded(group_of.into_iter().zip(codes), extended);
        }
        let times = batch
            .column_by_name("created_at")?
            .as_primitive_opt::<TimestampMicrosecondType>()?;
        let costs = batch
            .column_by_name("cost_usd")?
            .as_primitive_opt::<Decimal128Type>()?;
        let cost_parts = COST_PARTS.map(|(name, _)| {
            batch
                .column_by_name(name)?
                .as_primitive_opt::<Decimal128Type>()
        });
        let counts = TOKENS
            .iter()
            .map(|name| batch.column_by_name(name)?.as_primitive_opt::<Int64Type>())
            .collect::<Option<Vec<_>>>()?;
        let keys = batch
            .column_by_name("key")
            .and_then(|keys| keys.as_string_opt::<i32>())
            .zip(options.key.as_deref());
        let flags = batch.column_by_name("flags")?.as_string_opt::<i32>()?;
        let (flags_of, flags) = coded(flags.iter(), |names| {
            Flags::parse(names.unwrap_or_default())
        });
        let models = batch.column_by_name("model")?.as_string_opt::<i32>()?;
        let mut by_flags = vec![Sums::default(); flags.len()];
        let mut sums = vec![Sums::default(); groups.len()];
        let whole = options.range == TimeRange::default();
        for ((row, time), cost) in times.iter().enumerate().zip(costs) {
            if keys.is_some_and(|(keys, key)| keys.is_null(row) || keys.value(row) != key) {
                continue;
            }
            if !whole && !options.range.contains(time.map(Time)) {
                table.left_out += i64::from(time.is_none());
                continue;
            }
            let call = Sums {
                calls: 1,
                tokens: std::array::from_fn(|column| {
                    if counts[column].is_valid(row) {
                        counts[column].value(row)
                    } else {
                        0
                    }
                }),
                cost: cost.unwrap_or(0),
                cost_parts: cost_parts.map(|part| amount(part, row).unwrap_or(0)),
                actual_cost: amount(actual_costs, row),
                unpriced: cost.is_none().into(),
                uncounted: counts[5].is_null(row).into(),
                timeless: time.is_none().into(),
                is_counted: std::array::from_fn(|column| counts[column].is_valid(row)),
                basis: bases.get(row).copied().unwrap_or_default(),
            };
            sums[group_of[row] as usize].add(&call);
            by_flags[flags_of[row] as usize].add(&call);
            if !table.may_lack_cache && flags[flags_of[row] as usize].has(Flags::CACHE_UNKNOWN) {
                table.may_lack_cache = counts_cache_apart(models.value(row));
            }
            let lacks_rates = call.unpriced > call.uncounted
                && !flags[flags_of[row] as usize].has(Flags::TIER_NOT_PRICED);
            if lacks_rates
                && models.is_valid(row)
                && !table.unpriced_models.contains(models.value(row))
            {
                table.unpriced_models.insert(models.value(row).into());
            }
        }
        for (flags, sums) in flags.into_iter().zip(by_flags) {
            table.by_flags.entry(flags).or_default().add(&sums);
        }
        for (cells, sums) in groups
            .into_iter()
            .zip(sums)
            .filter(|(_, sums)| sums.calls > 0)
        {
            table.groups.entry(cells).or_default().add(&sums);
        }
        Some(table)
    }
}

fn amount(column: Option<&Decimal128Array>, row: usize) -> Option<i128> {
    column
        .filter(|column| column.is_valid(row))
        .map(|column| column.value(row))
}

/// Anthropic and Bedrock do, so an input that comes without a cache count may lack the cache altogether.
fn counts_cache_apart(model: &str) -> bool {
    model.contains("claude") || model.contains("amazon.")
}
