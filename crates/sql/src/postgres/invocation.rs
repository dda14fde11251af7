//! What a function is told about one call of it, besides the values of its arguments.

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;

use super::datum::TIMESTAMP;

/// What a function knows besides the values of its arguments.
pub(super) struct Call<'a> {
    /// The [plain](super::plain_type) types of the arguments.
    pub(super) types: &'a [DataType],
    pub(super) returns: &'a DataType,
    /// The session's zone, if any of those types has it.
    pub(super) zone: Tz,
}

impl Call<'_> {
    pub(super) fn instant_unless_timestamp(&self, argument: usize) -> DataType {
        instant_unless_timestamp(&self.types[argument], self.types)
    }
}

/// Where a time is wanted, a date or a text is taken for a `timestamptz`. That is the last of `types`.
pub(super) fn instant_unless_timestamp(own: &DataType, types: &[DataType]) -> DataType {
    if *own == TIMESTAMP {
        TIMESTAMP
    } else {
        types[types.len() - 1].clone()
    }
}
