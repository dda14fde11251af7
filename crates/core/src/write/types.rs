//! Checking the user's record types against those that the formats know.

use runlake_formats::formats::{ALL, with_type};
use runlake_models::TypeOverride;
use runlake_store::{Error, Result};

use crate::wording::suggest;

/// Fails if one of the user's types is like a type that no format knows.
pub fn check_types(types: &[TypeOverride]) -> Result<()> {
    for TypeOverride { name, like, .. } in types {
        if let Some(like) = like
            && with_type(like).is_none()
        {
            let advice = suggest(like, ALL.iter().flat_map(|format| format.types().1));
            return Err(Error::invalid(format!(
                "the type `{name}` is like `{like}`, which is not a known type{advice}"
            )));
        }
    }
    Ok(())
}
