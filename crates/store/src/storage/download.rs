//! Reading an object a range at a time, each asked for before it is needed.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use object_store::{GetOptions, ObjectMeta};

use super::Bucket;
use super::bucket::Pending;

/// Many objects wait with their first range, so that one is small.
const FIRST_BYTES: u64 = 1 << 20;
const LATER_BYTES: u64 = 8 << 20;

/// One version of an object.
pub struct Download {
    /// Without a prefix.
    bucket: Bucket,
    object: ObjectMeta,
    /// How much has been asked for.
    offset: u64,
    next: Option<Pending<Bytes>>,
    fetched: Bytes,
}

impl Download {
    pub(super) fn new(bucket: Bucket, object: ObjectMeta) -> Self {
        Self {
            bucket,
            object,
            offset: 0,
            next: None,
            fetched: Bytes::new(),
        }
    }

    /// Asks for the next range, unless that is done.
    pub fn start(&mut self) {
        if self.next.is_none() && self.offset < self.object.size {
            let length = if self.offset == 0 {
                FIRST_BYTES
            } else {
                LATER_BYTES
            };
            let range = self.offset..self.object.size.min(self.offset + length);
            self.offset = range.end;
            let options = GetOptions {
                range: Some(range.into()),
                if_match: self.object.e_tag.clone(),
                ..GetOptions::default()
            };
            self.next = Some(self.bucket.start(
                "read",
                self.object.location.as_ref(),
                |clients, path| async move {
                    clients
                        .patient
                        .get_opts(&path, options)
                        .await?
                        .bytes()
                        .await
                },
            ));
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.start();
        if let Some(next) = self.next.take_if(|_| self.fetched.is_empty()) {
            self.fetched = next
                .wait()
                .map_err(io::Error::other)?
                .ok_or(io::ErrorKind::NotFound)?;
        }
        (&mut self.fetched).reader().read(buffer)
    }
}
