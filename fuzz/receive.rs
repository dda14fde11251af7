//! Takes a request's body through decoding, redaction, the readers and a commit. The first byte chooses what
//! the body is said to be, and whether its text is kept.

#![no_main]

use std::io::Cursor;
use std::sync::Arc;

use runlake_core::ingest::{IngestOptions, ingest};
use runlake_core::live::request::{Payload, Signal, decode};
use runlake_core::resolve::Wanted;
use runlake_core::source::{Found, Input};
use runlake_core::storage::Local;
use runlake_core::store::Store;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, body @ ..] = input else { return };
    let signal = [Signal::Traces, Signal::Logs, Signal::Metrics][usize::from(choice % 3)];
    let payload = [Payload::Protobuf(signal), Payload::Json(signal), Payload::Records][usize::from(choice / 3 % 3)];
    let Some(decoded) = decode(body.to_vec(), payload).ok().filter(|decoded| !decoded.text.is_empty()) else {
        return;
    };
    let store = Store::at(Arc::new(Local::temporary().unwrap()));
    store.create().unwrap();
    let found = Found { inputs: vec![Input::stream("fuzz", Cursor::new(decoded.text))], ..Found::default() };
    let options = IngestOptions::default().with_no_text(*choice >= 128);
    ingest(&store, found, &options, Wanted::Everything, None).unwrap();
});
