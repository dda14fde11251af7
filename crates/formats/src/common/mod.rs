//! What several readers share. A reader takes what fits its format, and needs none of it.

pub(crate) mod bundles;
pub(crate) mod calls;
pub(crate) mod chat;
pub(crate) mod clock;

pub(crate) mod embedded;
pub(crate) mod exchange;
pub(crate) mod langchain;
pub(crate) mod messages;
pub(crate) mod nested;
pub(crate) mod project;
pub(crate) mod tokens;
pub(crate) mod traced;
pub(crate) mod turns;
pub(crate) mod weak_calls;
