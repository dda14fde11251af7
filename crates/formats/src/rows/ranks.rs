//! The named ranks that decide between candidates. Their numbers are part of the stored format.

use serde::{Deserialize, Serialize};

macro_rules! ranks {
    ($($(#[doc = $about:literal])* $name:ident { $($(#[$note:meta])* $variant:ident = $number:literal,)* })*) => {$(
        $(#[doc = $about])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$note])* $variant = $number,)*
        }

        impl $name {
            pub fn from_number(number: i64) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|rank| *rank as i64 == number)
            }
        }
    )*};
}

ranks! {
    /// How far a source's counts are believed, from most to least.
    Trust {
        /// The provider's own response, or the span of its SDK.
        Provider = 10,
        /// An agent's own files and log events.
        #[default]
        Agent = 20,
        /// Any other telemetry.
        Telemetry = 30,
        /// A restatement, such as a wrapper's span. It fills gaps, and is never a call by itself.
        Hearsay = 40,
    }

    /// How well a record shows which run a call, message or tool call belongs to, from best to worst.
    Claim {
        /// It is in the run's own log.
        #[default]
        Own = 10,
        /// It is in a log that branches off, such as a sub-agent's.
        Branch = 20,
        /// It is a copy inside another record or log.
        Copy = 30,
        /// It is a log event of the run's agent.
        Event = 40,
        /// It is a span inside a trace of the application.
        Span = 50,
        /// It is a span that a client library may have put in a trace of its own.
        LoneSpan = 60,
        /// It names no run.
        Unattached = 70,
        /// It holds only a tool's result.
        ResultOnly = 80,
    }

    /// When a run has a row. Of several candidates, the last in this list holds.
    Presence {
        /// While a call is credited to it.
        #[default]
        WithCalls = 10,
        /// It has messages or tool calls, so also without a call, unless it only repeats another run's calls.
        UnlessRepeat = 20,
        /// Whatever it holds.
        Always = 30,
    }
}
