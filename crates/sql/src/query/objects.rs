//! All that a query can read: the data files of one store, checked as they are read.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::execution::object_store::ObjectStoreRegistry;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use runlake_store::Error;
use runlake_store::sealed::{Files, Name};
use url::Url;

/// The URL by which plans know the store, wherever it is.
pub(super) const URL: &str = "runlake://store";

#[derive(Debug, Clone)]
pub(super) struct StoreObjects(pub(super) Arc<Files>);

impl std::fmt::Display for StoreObjects {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(URL)
    }
}

fn failure(error: Error) -> object_store::Error {
    object_store::Error::Generic {
        store: "runlake",
        source: Box::new(error),
    }
}

fn refused<T>() -> Result<T> {
    Err(failure(Error::invalid(
        "a query can only read the store's data files",
    )))
}

impl StoreObjects {
    /// Ranges that nearly touch are fetched as one.
    fn read(&self, name: &str, ranges: &[Range<u64>]) -> runlake_store::Result<Vec<Bytes>> {
        let file = self.0.open(name)?;
        let gap = if self.0.storage.is_local() {
            4 << 10
        } else {
            256 << 10
        };
        let mut parts = Vec::with_capacity(ranges.len());
        for group in ranges.chunk_by(|a, b| (a.end..a.end + gap).contains(&b.start)) {
            let start = group[0].start;
            let bytes = file.read(start..group[group.len() - 1].end)?;
            parts.extend(group.iter().map(|range| {
                bytes.slice(
                    (range.start - start) as usize..(range.end.max(range.start) - start) as usize,
                )
            }));
        }
        Ok(parts)
    }
}

#[async_trait]
impl ObjectStore for StoreObjects {
    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if self.0.storage.is_local() {
            return self.read(location.as_ref(), ranges).map_err(failure);
        }
        let objects = self.clone();
        let name = location.to_string();
        let ranges = ranges.to_vec();
        tokio::task::spawn_blocking(move || objects.read(&name, &ranges))
            .await?
            .map_err(failure)
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let Some(Name { size, .. }) = Name::parse(location.as_ref()) else {
            return refused();
        };
        let range = options
            .range
            .map_or(Ok(0..size), |range| range.as_range(size))
            .map_err(|error| failure(Error::invalid(error)))?;
        let parts = self
            .get_ranges(location, std::slice::from_ref(&range))
            .await?;
        let meta = ObjectMeta {
            location: location.clone(),
            last_modified: Default::default(),
            size,
            e_tag: None,
            version: None,
        };
        Ok(GetResult {
            payload: GetResultPayload::Stream(stream::iter(parts).map(Ok).boxed()),
            meta,
            range,
            attributes: Default::default(),
        })
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        refused()
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        refused()
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        stream::iter([refused()]).boxed()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        stream::iter([refused()]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        refused()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        refused()
    }
}

/// DataFusion's own registry starts with the whole local disk in it.
impl ObjectStoreRegistry for StoreObjects {
    fn register_store(&self, _: &Url, _: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    fn get_store(&self, url: &Url) -> datafusion::error::Result<Arc<dyn ObjectStore>> {
        if url.as_str().trim_end_matches('/') == URL {
            Ok(Arc::new(self.clone()))
        } else {
            Ok(refused()?)
        }
    }
}
