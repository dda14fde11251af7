//! The row model: a struct for each table, and the rules by which rows are told apart and merged.
//!
//! Each table is declared once, in `tables.rs` or `hidden_tables.rs`. This crate makes a struct of each declaration,
//! and the store makes its Arrow schema, encoder and decoder of the same one.

mod edits;
mod flags;
mod hidden_tables;
mod merge;
mod origins;
mod quotes;
mod ranks;
mod runs;
mod sighting;
mod stamp;
mod tables;
mod ties;
mod turns;
mod words;

use std::borrow::Cow;

use runlake_json::time::Time;

pub use self::edits::{ById, Candidates, Edit, Edits};
pub use self::flags::Flags;
pub use self::origins::{Merged, TOO_MANY_ORIGINS, alias, origin};
pub use self::quotes::{Quote, Quotes, StoredText};
pub use self::ranks::{Claim, Presence, Trust};
pub use self::sighting::TOTALS_SIDE;
pub use self::stamp::Stamp;
pub use self::ties::{RECENT_MICROS, SEQUEL_MICROS, Tie, TieKind, Ties, Traits};
pub use self::turns::{FromCall, HeldRow, call_key};
pub use self::words::{Kind, Outcome};
use crate::id::Id;
pub use crate::label_map::with_labels;
use crate::text::Text;

/// The rank of a candidate for a run that any other beats. Lower ranks win.
pub const WORST_RANK: i64 = i64::MAX;

/// How [`Row::id`] follows from a row's columns, so that a store can find a row of a large table by reading only those.
pub enum IdColumns {
    Itself(&'static str),
    HashOf(&'static str),
    /// The column `identity`, or where that is null the hash of this one.
    IdentityOrHashOf(&'static str),
    Any,
}

/// A row of a table other than `documents`.
pub trait Row: Clone + Default + PartialEq + Send + Sync {
    const ID_COLUMNS: IdColumns = IdColumns::Any;

    /// Unique in its table.
    fn id(&self) -> Id;

    /// Takes in another candidate with the same id.
    ///
    /// For a derived table it must be commutative, associative and idempotent. Then the table does
    /// not depend on the order of the candidates, and a stored row stands in for all that came before.
    /// By default the first arrival stays.
    fn merge(&mut self, _other: Self) {}

    /// Further ids by which it can be found, besides its `key` and `run_id`.
    fn keys(&self) -> Vec<Id> {
        Vec::new()
    }

    /// The scope of each of its ties, with the side that it is on. The index lists these without leading to the row.
    fn tie_sides(&self) -> Vec<(Id, u32)> {
        Vec::new()
    }

    /// The length of its unbounded parts.
    fn text_bytes(&self) -> usize {
        0
    }

    /// The length of the texts that it only quotes.
    fn quoted_bytes(&self) -> usize {
        0
    }

    /// The row of `documents` that it quotes most.
    fn quoted_row(&self) -> Option<i64> {
        None
    }

    /// What its partition goes by, if it has much text to export.
    fn time(&self) -> Option<Time> {
        None
    }
}

/// US dollars, in billionths.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Money(pub i64);

impl Money {
    /// `None` for what cannot be the cost of one call, so that sums stay inside the column's precision.
    pub fn from_usd(usd: f64) -> Option<Self> {
        (0.0..1e7)
            .contains(&usd)
            .then(|| Self((usd * 1e9).round() as i64))
    }
}

/// A list of ids, stored as their bytes.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Ids(pub Vec<Id>);

/// Whether a field can be left out of JSON.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Makes the struct of a table from its declaration.
macro_rules! row_struct {
    (
        $(#[doc = $about:literal])* $table:ident $name:literal => $row:ident $(<$a:lifetime>)? {
            $($(#[doc = $doc:literal])* $column:ident: $type:ty $(=> $text:ident)?,)*
        }
        $(hidden {
            $($(#[doc = $note:literal])* $hidden:ident: $hidden_type:ty,)*
        })?
    ) => {
        $(#[doc = $about])*
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        pub struct $row $(<$a>)? {
            $(
                $(#[doc = $doc])*
                #[serde(skip_serializing_if = "is_default")]
                pub $column: $type,
            )*
            $($(
                $(#[doc = $note])*
                #[serde(skip_serializing_if = "is_default")]
                pub $hidden: $hidden_type,
            )*)?
        }
    };
}

crate::for_each_public_table!(row_struct);
crate::for_each_hidden_table!(row_struct);
