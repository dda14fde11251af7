//! Takes a request's body through decoding, redaction, the readers and a commit, and reads its texts back. The
//! first byte chooses what the body is said to be, and whether its text is kept.

#![no_main]

use std::io::Cursor;
use std::sync::Arc;

use runlake_core::live::request::{Limits, Payload, Signal, decode};
use runlake_core::ops::ingest::{IngestOptions, ingest};
use runlake_core::source::{Found, Input};
use runlake_store::schema::Table;
use runlake_store::storage::Local;
use runlake_store::{Sizes, Store};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, body @ ..] = input else { return };
    let signal = [Signal::Traces, Signal::Logs, Signal::Metrics][usize::from(choice % 3)];
    let payload = [
        Payload::Protobuf(signal),
        Payload::Json(signal),
        Payload::Records,
    ][usize::from(choice / 3 % 3)];
    let Some(decoded) = decode(body.to_vec(), payload, Limits { body_bytes: 16 << 20 })
        .ok()
        .filter(|decoded| !decoded.text.is_empty())
    else {
        return;
    };
    let options = IngestOptions::default().with_no_text(*choice >= 128);
    let texts_in = |store: Store| {
        let input = Input::stream("fuzz", Cursor::new(decoded.text.clone()));
        let found = Found {
            inputs: vec![input],
            ..Found::default()
        };
        ingest(&store, found, &options, None).unwrap();
        let view = store.view().unwrap();
        let mut batches = Vec::new();
        for file in [Table::Documents, Table::Messages]
            .iter()
            .flat_map(|table| view.state.files_of(*table))
        {
            let columns = ["title", "summary", "body", "content"];
            batches.extend(
                view.source(file)
                    .unwrap()
                    .scan(Some(&columns))
                    .map(Result::unwrap),
            );
        }
        batches
    };
    // A temporary store keeps its texts whole.
    let folder = tempfile::tempdir().unwrap();
    let lasting = Store::at(Arc::new(Local::new(folder.path().into())));
    lasting.create().unwrap();
    assert_eq!(
        texts_in(lasting),
        texts_in(Store::temporary(Sizes::default()).unwrap())
    );
});
