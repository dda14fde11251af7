//! Time zones by name.

use chrono_tz::Tz;
use runlake_store::{Error, Result};

/// The IANA time zone of that name; UTC if none.
pub fn time_zone(name: Option<&str>) -> Result<Tz> {
    let Some(name) = name else { return Ok(Tz::UTC) };
    let names = || chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
    chrono_tz::TZ_VARIANTS
        .into_iter()
        .find(|zone| zone.name().eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            let nearest = names().min_by_key(|known| {
                strsim::levenshtein(name, known.rsplit('/').next().unwrap_or(known))
                    .min(strsim::levenshtein(name, known))
            });
            Error::invalid(format!(
                "`{name}` is not a time zone; did you mean `{}`?",
                nearest.unwrap_or("UTC")
            ))
        })
}
