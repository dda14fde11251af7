//! The tables that only the writer reads.

/// Does for the hidden tables what [`for_each_public_table`](crate::for_each_public_table) does for the others.
#[macro_export]
macro_rules! for_each_hidden_table {
    ($table:ident) => {
        $table! {
            /// What one source says of one call. A row of `usage` is a fold over those that belong together.
            Sightings "sightings" => Sighting {}
            hidden {
                /// The same for all copies and snapshots that one source has of the call.
                id: Id,
                /// The id of the row of `usage` that it was last folded into.
                call: Option<Id>,
                /// The format and instrumentation scope. Sightings of one source never pair.
                source: Text,
                /// How far its counts are believed.
                trust: Trust,
                /// Among sightings that are trusted alike, the one with the greatest is the latest word.
                weight: i64,
                traits: Traits,
                /// The provider's id for the response, strong or weak.
                response_id: Option<String>,
                /// The provider's id for the request.
                request_id: Option<String>,
                /// What the call is called if it has no id of the provider's. Unique.
                own_id: Option<String>,
                /// What every true copy shares besides ids and input. If it differs under one id, the id is a relay's.
                variant: Option<Id>,
                /// Sightings with the same link are one call, whatever else they say.
                link: Option<Id>,
                /// The ways in which it can pair with a sighting that shares no id.
                ties: Ties,
                /// As in `documents`, if it has a tie to the same record in another log.
                follows: Option<Text>,
                /// The sighting with the best claim, and then the earliest `claimed_at`, gives the key, format and run.
                claim: Claim,
                claimed_at: Option<Time>,
                doc_id: Id,
                key: Option<Text>,
                format: Text,
                labels: Text,
                run_id: Option<Text>,
                created_at: Option<Time>,
                /// The end of the call, where the source gives a span of time.
                ended_at: Option<Time>,
                provider: Option<Text>,
                model: Option<Text>,
                input: Option<i64>,
                output: Option<i64>,
                cache_read: Option<i64>,
                cache_write: Option<i64>,
                cache_write_1h: Option<i64>,
                reasoning: Option<i64>,
                web_searches: Option<i64>,
                service_tier: Option<Text>,
                inference_geo: Option<Text>,
                other_counts: Option<Text>,
                reported_cost: Option<Money>,
                flags: Flags,
                duration_ms: Option<i64>,
                /// As in `failed_calls`.
                status: Option<i64>,
                error_kind: Option<Text>,
                /// The labels that were set on its document after the ingest, which win over those of all other sightings.
                set_labels: Option<Text>,
                stop_reason: Option<Text>,
                /// What the messages of the call know it by, if they cannot know its id.
                alias: Option<Id>,
                /// Where its candidates came from, if not all from one key.
                origins: Ids,
            }
        }

        $table! {
            /// What the writer keeps of records whose rows depend on other records.
            Facts "facts" => Fact {}
            hidden {
                id: Id,
                /// Further ids by which it can be found.
                keys: Ids,
                /// MessagePack with named fields, of which one that is missing has its default.
                payload: Vec<u8>,
            }
        }

        $table! {
            /// The hash of a document, reject or call that was erased and must not come back.
            Tombstones "tombstones" => Tombstone {}
            hidden {
                id: Id,
            }
        }

        $table! {
            /// The price data that `prices update` gave the store. It has at most one row.
            Prices "prices" => PriceFile {}
            hidden {
                source: Text,
                /// The start of the UTC day on which it was current.
                date: Time,
                /// The JSON that `genai-prices` publishes.
                providers: String,
            }
        }

        $table! {
            /// How far a large file has been read. Bookmarks only save work, so deriving the tables again drops them.
            Bookmarks "bookmarks" => Bookmark {}
            hidden {
                /// The same for every name that the file has had.
                id: Id,
                /// JSON: the place in the file, and the state of its log there.
                state: String,
            }
        }
    };
}
