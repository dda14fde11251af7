//! Reading JSON in place, with no tree and no allocation per field.
//!
//! [`parse()`] checks a record and lists its nodes; [`Json`] is a cursor over that list. A missing
//! value is a cursor too, so paths chain freely: `record.get("message").get("usage")`.

mod cursor;
mod escapes;
mod joined;
mod node;
mod number;
mod parse;
mod python;
pub mod quoting;
mod rewrite;
pub mod spelling;
mod strings;
#[cfg(test)]
mod tests;

pub use cursor::{Json, Parsed};
pub use joined::Joined;
pub use node::Node;
pub use parse::{MAX_DEPTH, Notes, SyntaxError, parse, parse_record};
pub use python::{from_python, may_have_members};
pub use rewrite::{minify, readable, splice};
pub use strings::string_stop;
