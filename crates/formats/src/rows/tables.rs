//! The tables that users see. A column's doc comment is its entry in the reference.

/// Gives the declaration of each table that users see to the macro `$table`.
///
/// The columns under `hidden` are stored, but are not shown to SQL or exported. A column that can hold what a user, a
/// model or a tool wrote is marked `=> text`. A column that is added to a released format must be nullable, since the
/// files that lack it read as null.
#[macro_export]
macro_rules! for_each_public_table {
    ($table:ident) => {
        $table! {
            /// One row per distinct record. Every other table is derived from this one.
            Documents "documents" => Document<'a> {
                /// A hash of the record without its credentials, the same on every machine.
                doc_id: Id,
                /// The collection that the record belongs to: its run, structure, trace or conversation.
                key: Option<Text>,
                /// The reader that recognised it.
                format: Text,
                /// A JSON object of labels.
                labels: Text,
                /// The run that the record itself names.
                run_id: Option<Text>,
                /// A line to recognise it by, of at most 200 bytes.
                title: Cow<'a, str> => text,
                /// Its gist, in at most 500 bytes.
                summary: Cow<'a, str> => text,
                /// Its type, in the producer's own word.
                record_type: Option<Text>,
                /// Its own time.
                created_at: Option<Time>,
                /// When it first arrived.
                ingested_at: Time,
                /// The file that it first arrived in.
                source: Text,
                /// Its place among the records of that file, from 1.
                position: i64,
                /// The name that its log is known by, wherever the file lies.
                log: Text,
                /// What its reader needed from earlier records of the log.
                context: Option<Text>,
                /// For a record without an id, short hashes of those before it, by which overlapping logs are matched.
                follows: Option<Text>,
                /// The key, labels, model and time given at ingest, and the labels set since, as JSON.
                given: Option<Text>,
                /// The record as it arrived, less credentials, dropped fields and pruned text. Always valid JSON.
                body: Cow<'a, str> => text,
                /// The text before repair, where `body` had `NaN` or half a surrogate pair.
                raw: Option<Cow<'a, str>> => text,
                /// When its text was removed; null while it has it.
                pruned_at: Option<Time>,
                /// If it is pruned, what its reader had taken from the text, such as an exit code.
                residue: Option<Text>,
                /// The version of the credential rules that it has passed; null for those of runlake 0.1.
                credential_rules: Option<i64>,
            }
            hidden {
                /// What the stored title and summary lack. The store's module `texts` explains it.
                title_quotes: Quotes,
                summary_quotes: Quotes,
            }
        }

        $table! {
            /// One row per billed model call.
            Usage "usage" => Call {
                /// Unique: the provider's id for the call, with a suffix where that id is short or repeats.
                call_id: String,
                /// The document that the counts come from.
                doc_id: Id,
                /// As in `documents`.
                key: Option<Text>,
                /// The format of the run that is credited with the call.
                format: Text,
                /// The labels of all that saw the call.
                labels: Text,
                /// The run that is credited with the call.
                run_id: Option<Text>,
                /// The earliest time that the best source gives.
                created_at: Option<Time>,
                /// What the record says, or else what the model's name implies.
                provider: Option<Text>,
                /// The model, as the record spells it.
                model: Option<Text>,
                /// All input, cache reads and writes included.
                input_tokens: Option<i64>,
                /// All output, reasoning included.
                output_tokens: Option<i64>,
                /// The part of the input that was read from a cache.
                cache_read_tokens: Option<i64>,
                /// The part of the input that was written to a cache.
                cache_write_tokens: Option<i64>,
                /// The part of those writes that was kept for an hour.
                cache_write_1h_tokens: Option<i64>,
                /// The part of the output that was reasoning.
                reasoning_tokens: Option<i64>,
                /// Input plus output.
                total_tokens: Option<i64>,
                /// Web searches that the provider ran, which it bills apart.
                web_searches: Option<i64>,
                /// `batch`, `flex`, `priority` or `fast`; null for the standard tier.
                service_tier: Option<Text>,
                /// The cost at the rates of the call's date; null if no rate is known.
                cost_usd: Option<Money>,
                /// The cost that the source itself reported.
                reported_cost_usd: Option<Money>,
                /// The price data, its date, and the entry in it that `cost_usd` comes from.
                price_source: Option<Text>,
                /// Corrections and doubts, joined by commas; see below.
                flags: Flags,
                /// The country or region that inference was kept in, such as `us`; null for anywhere.
                inference_geo: Option<Text>,
                /// A JSON object of other counts with rates of their own: audio, image and video tokens, `cache_write_12h_tokens`, `file_searches` and `image_generations`.
                other_counts: Option<Text>,
                /// From the request to the end of the response, where a source says.
                duration_ms: Option<i64>,
                /// Why the reply ended, in the producer's own word, such as `end_turn` or `tool_calls`.
                stop_reason: Option<Text>,
                /// The part of `cost_usd` for input that was neither read from a cache nor written to one.
                input_usd: Option<Money>,
                /// The part for cache reads.
                cache_read_usd: Option<Money>,
                /// The part for cache writes.
                cache_write_usd: Option<Money>,
                /// The part for output, reasoning included.
                output_usd: Option<Money>,
                /// The rest: searches, and what is charged for each request. The five parts add up to `cost_usd` exactly.
                other_usd: Option<Money>,
            }
        }

        $table! {
            /// One row per request to a model that failed and was not billed. Each retry is one.
            FailedCalls "failed_calls" => FailedCall {
                /// Unique: the provider's id for the request, or else the source's own.
                call_id: String,
                /// The document that reports it.
                doc_id: Id,
                /// As in `documents`.
                key: Option<Text>,
                /// As in `usage`.
                format: Text,
                /// As in `usage`.
                labels: Text,
                /// The run that made the request.
                run_id: Option<Text>,
                /// As in `usage`.
                created_at: Option<Time>,
                /// What the record says.
                provider: Option<Text>,
                /// The model, as the record spells it.
                model: Option<Text>,
                /// The HTTP status, such as 429.
                status: Option<i64>,
                /// The producer's one word for the error, such as `RateLimitError`.
                error_kind: Option<Text>,
                /// From the request to the failure.
                duration_ms: Option<i64>,
            }
        }

        $table! {
            /// One row per distinct message. Thinking, each tool call and each result are rows of their own.
            Messages "messages" => Message {
                /// The producer's id for the message, or else its document's.
                message_id: String,
                /// The document that holds it whole.
                doc_id: Id,
                /// As in `documents`.
                key: Option<Text>,
                /// As in `documents`.
                format: Text,
                /// As in `documents`.
                labels: Text,
                /// The run that it is part of.
                run_id: Option<Text>,
                /// When it was written.
                created_at: Option<Time>,
                /// Orders the messages of a run, across its files too. It has gaps.
                position: i64,
                /// `user`, `assistant`, `tool`, `system` or the producer's own word.
                role: Option<Text>,
                /// The agent that wrote it, where the format names one.
                sender: Option<Text>,
                /// Its text. Tool results and tool arguments are cut to 200 bytes, and `tool_io` has them whole.
                content: Option<String> => text,
                /// `prompt` (from the person or caller), `harness` (from the agent's tooling), `system`, `reply`, `thinking`, `tool_call` or `tool_result`.
                kind: Option<Kind>,
                /// The model call that wrote it, as in `usage`.
                call_id: Option<String>,
            }
            hidden {
                /// What candidates for the row share, where `message_id` alone would not do.
                identity: Option<Id>,
                /// The best candidate is the row.
                claim: Claim,
                /// The id or alias of the sighting that gives `call_id`, unless that is certain.
                sighting: Option<Id>,
                /// What the stored `content` lacks, and the row of `documents` that has it.
                content_row: Option<i64>,
                content_quotes: Quotes,
                /// Where its candidates came from, if not all from one key.
                origins: Ids,
            }
        }

        $table! {
            /// One row per tool call, joined to its result. It holds no text, and `tool_io` is the same table with it.
            ToolCalls "tool_calls" => ToolCall {
                /// The producer's id for the call, or else its document's.
                tool_call_id: String,
                /// The document that holds the call.
                doc_id: Id,
                /// As in `documents`.
                key: Option<Text>,
                /// As in `documents`.
                format: Text,
                /// As in `documents`.
                labels: Text,
                /// The run that it is part of.
                run_id: Option<Text>,
                /// When the tool was called.
                created_at: Option<Time>,
                /// The tool.
                name: Option<Text>,
                /// Whether it failed; null without a result, or where the format does not say.
                is_error: Option<bool>,
                /// From the call to its result.
                duration_ms: Option<i64>,
                /// When the result came.
                ended_at: Option<Time>,
                /// The document that holds the result.
                result_doc_id: Option<Id>,
                /// The model call that asked for it, as in `usage`.
                call_id: Option<String>,
                /// The length of its arguments as JSON text.
                arguments_bytes: Option<i64>,
                /// The length of the text of its result.
                result_bytes: Option<i64>,
                /// How the shell command ended, where the format says.
                exit_code: Option<i64>,
            }
            hidden {
                /// What candidates for the row share, where `tool_call_id` alone would not do.
                identity: Option<Id>,
                /// The best candidate gives all but the outcome and the texts.
                claim: Claim,
                /// As in `messages`.
                sighting: Option<Id>,
                /// When the tool began to run, if the source of its outcome knows that better than `created_at` does.
                started_at: Option<Time>,
                /// The candidate with the best claim to the arguments gives them, and the command and paths with them.
                arguments_claim: Claim,
                result_claim: Claim,
                /// 16 bits of a hash of the arguments. With their length it shows a repeated call, and it is too short to
                /// give them away once they are pruned.
                arguments_check: Option<i64>,
                /// The columns of `tool_io`. Those that can be long quote their documents, as `messages.content` does.
                arguments: Option<String>,
                arguments_row: Option<i64>,
                arguments_quotes: Quotes,
                result: Option<String>,
                result_row: Option<i64>,
                result_quotes: Quotes,
                command: Option<String>,
                command_row: Option<i64>,
                command_quotes: Quotes,
                file_path: Option<String>,
                file_paths: Option<String>,
                /// Where its candidates came from, if not all from one key.
                origins: Ids,
            }
        }

        $table! {
            /// The rows of `tool_calls`, with their whole arguments and results. It is exported only when it is named.
            ToolIo "tool_io" => ToolTexts {
                /// What the tool was given, as JSON. Plain text, such as a patch, is a JSON string.
                arguments: Option<String> => text,
                /// What it returned, as text. If it failed without a result, its error.
                result: Option<String> => text,
                /// For a tool that runs a shell, the command line.
                command: Option<String> => text,
                /// For a tool that reads or changes a file, its path as the model wrote it. For a patch, the first.
                file_path: Option<String> => text,
                /// A JSON list of all such paths, since one patch can change many files.
                file_paths: Option<String> => text,
            }
        }

        $table! {
            /// One row per run: a session, thread, trace or log.
            Runs "runs" => Run {
                /// The producer's id for the run. Unique within a format.
                run_id: Text,
                /// As in `documents`.
                key: Option<Text>,
                /// As in `documents`.
                format: Text,
                /// The labels of its first record that has any.
                labels: Text,
                /// Its own title or objective, or else its first prompt.
                title: Option<String> => text,
                /// Its latest status, in the producer's own word where there is one.
                status: Option<Text>,
                /// What went wrong.
                error: Option<String> => text,
                /// Its earliest time.
                started_at: Option<Time>,
                /// Its end or, in formats that mark none, its latest time.
                ended_at: Option<Time>,
                /// Its rows in `usage`.
                calls: i64,
                /// The tokens of those calls.
                total_tokens: Option<i64>,
                /// The cost of those calls.
                cost_usd: Option<Money>,
                /// The calls that `total_tokens` leaves out.
                uncounted_calls: i64,
                /// The calls that `cost_usd` leaves out.
                unpriced_calls: i64,
                /// For a sub-agent, the run that started it.
                parent_run_id: Option<Text>,
                /// The run at the top of its parents. That of a run without a parent is its own id.
                root_run_id: Option<Text>,
                /// `cost_usd` together with that of its sub-agents, at any depth.
                total_cost_usd: Option<Money>,
                /// How its last turn ended: `completed`, `failed` or `interrupted`; null if it was under way, or does not say.
                outcome: Option<Outcome>,
            }
            hidden {
                /// Of the candidates, the one with the lowest gives the key and labels.
                origin_rank: i64,
                /// The one with the lowest gives the title.
                title_rank: i64,
                /// The one with the lowest gives the status and error.
                status_rank: i64,
                /// When the row is shown.
                presence: Presence,
                /// The sightings that name the run, whichever run their calls are credited to.
                sightings: Option<i64>,
                /// Its rows in `failed_calls`.
                failures: Option<i64>,
                /// The label `user` that the spans and events of its trace have. It is empty if they disagree.
                user: Option<Text>,
                /// The labels of its first record, if `labels` has gained that user.
                own_labels: Option<Text>,
            }
        }

        $table! {
            /// The current working memory and reflection of each key. Earlier versions stay in `documents`.
            Memory "memory" => Memory {
                /// As in `documents`.
                key: Text,
                /// `working_memory` or `reflection`.
                record_type: Text,
                /// The current record.
                doc_id: Id,
                /// Its time.
                created_at: Option<Time>,
                /// Its JSON.
                body: String => text,
            }
            hidden {
                /// Among records with the same time or none, the last to arrive is the current one.
                ingested_at: Time,
                /// Among those of one ingest, the last in its log.
                position: i64,
            }
        }

        $table! {
            /// One row per record that could not be read.
            Rejects "rejects" => Reject {
                /// A hash of the record, so that it is listed once.
                reject_id: Id,
                /// The file that it first arrived in.
                source: Text,
                /// The line that it starts on, from 1.
                line: i64,
                /// Why it was refused.
                reason: String,
                /// Its bytes, less credentials and dropped fields; the first KiB if it is beyond a limit.
                bytes: Vec<u8> => text,
                /// As in `documents`.
                position: i64,
                /// As in `documents`.
                log: Option<Text>,
                /// As in `documents`.
                given: Option<Text>,
                /// The time that it shows, or else that of a record beside it, or else when it arrived.
                logged_at: Option<Time>,
                /// When its bytes were removed; null while it has them.
                pruned_at: Option<Time>,
            }
        }

        $table! {
            /// One row per run and name: what a model, a person or a program has said of the run.
            Annotations "annotations" => Annotation {
                /// The run that it is of.
                run_id: Text,
                /// As in `runs`.
                format: Text,
                /// What it says of the run, such as `task`.
                name: Text,
                /// The answer.
                value: String => text,
                /// The model that gave it; null for an answer that was loaded.
                model: Option<Text>,
                /// When it was stored.
                created_at: Option<Time>,
                /// As in `runs`.
                key: Option<Text>,
                /// Whether it is one of a list of choices. Any other value is text, and is pruned with its run.
                is_choice: Option<bool>,
                /// A hash of the prompt, the choices and the model, and of how far the run had come.
                asked_hash: Option<Id>,
            }
        }

        $table! {
            /// One row per document, embedded text and model.
            Embeddings "embeddings" => Embedding {
                /// The document that the text comes from.
                doc_id: Id,
                /// The embedding model.
                model: Text,
                /// A hash of the text.
                text_hash: Id,
                /// The vector.
                embedding: Vec<f32>,
            }
        }
    };
}
