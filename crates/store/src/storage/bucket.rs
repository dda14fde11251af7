//! A prefix in a bucket of S3, Google Cloud Storage or Azure.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{
    GetOptions, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode,
    PutPayload, UpdateVersion,
};
use tokio::io::AsyncReadExt;

use super::clients::Clients;
use super::lease::{self, Lease};
use super::{Download, Guard, Lock, Scratch, Storage, odd_keys};
use crate::sync::PerProcess;
use crate::{Error, Result};

/// A longer transfer may take any link more time than a small request is given.
const QUICK_BYTES: u64 = 256 << 10;

/// A longer file is sent in parts of this length, a few at a time.
const PART_BYTES: u64 = 10 << 20;
const PARTS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Bucket {
    clients: Arc<PerProcess<Clients>>,
    /// The URL of the bucket itself.
    root: String,
    /// Empty, or ending in `/`.
    prefix: String,
    /// If it has one, it changes nothing once that is lost.
    lease: Option<Arc<Lease>>,
}

impl std::fmt::Debug for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.locate(""))
    }
}

/// A request that is under way.
pub(super) struct Pending<T> {
    action: &'static str,
    url: String,
    answer: Receiver<object_store::Result<T>>,
}

impl<T> Pending<T> {
    /// `None` if the object is not there.
    pub(super) fn wait(self) -> Result<Option<T>> {
        let failure = |error: &dyn std::fmt::Display| {
            Error::unavailable(format!("cannot {} {}: {error}", self.action, self.url))
        };
        match self.answer.recv().map_err(|error| failure(&error))? {
            Ok(answer) => Ok(Some(answer)),
            Err(object_store::Error::NotFound { .. }) if self.action != "write" => Ok(None),
            Err(error) => Err(failure(&error)),
        }
    }
}

impl Clients {
    fn for_bytes(&self, bytes: u64) -> &dyn ObjectStore {
        if bytes > QUICK_BYTES {
            &*self.patient
        } else {
            &*self.quick
        }
    }
}

impl Bucket {
    pub(crate) fn open(url: &str) -> Result<Self> {
        let (scheme, path) = url.split_once("://").unwrap_or_default();
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        let prefix = match prefix.trim_end_matches('/') {
            "" => String::new(),
            prefix if scheme == "s3" => odd_keys::fill(prefix) + "/",
            prefix => format!("{prefix}/"),
        };
        let root = format!("{scheme}://{bucket}");
        let clients = Arc::new(PerProcess::new());
        clients.get(|| Clients::new(&root))?;
        Ok(Self {
            clients,
            root,
            prefix,
            lease: None,
        })
    }

    /// The prefix at `url`, once no other process has leased it. The lease lasts until the last clone is dropped. An error
    /// of `may_wait` ends the wait.
    pub fn leased(url: &str, may_wait: impl Fn() -> Result<()>) -> Result<Self> {
        let mut bucket = Self::open(url)?;
        bucket.lease = Some(Arc::new(Lease::take(bucket.clone(), may_wait)?));
        Ok(bucket)
    }

    /// The object at `url`, or else all those below it.
    pub fn find(url: &str) -> Result<(Self, Vec<ObjectMeta>)> {
        let bucket = Self::open(url)?;
        let mut objects = bucket
            .request("list", "", |clients, path| async move {
                let below: Vec<_> = clients.quick.list(Some(&path)).try_collect().await?;
                if !below.is_empty() || path.as_ref().is_empty() {
                    Ok(below)
                } else {
                    Ok(vec![clients.quick.head(&path).await?])
                }
            })?
            .unwrap_or_default();
        objects.sort_by(|a, b| a.location.cmp(&b.location));
        Ok((bucket, objects))
    }

    /// The URL of a key of the bucket.
    pub fn url_of(&self, key: &str) -> String {
        format!("{}/{}", self.root, odd_keys::empty(key))
    }

    pub fn download(&self, object: ObjectMeta) -> Download {
        Download::new(
            Self {
                prefix: String::new(),
                ..self.clone()
            },
            object,
        )
    }

    /// Starts a request on a runtime of its own, so that any thread can wait for it.
    pub(super) fn start<T: Send + 'static, F>(
        &self,
        action: &'static str,
        name: &str,
        request: impl FnOnce(Arc<Clients>, Path) -> F,
    ) -> Pending<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        static RUNTIME: PerProcess<tokio::runtime::Runtime> = PerProcess::new();
        let (sender, answer) = channel();
        let ready = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            let runtime = RUNTIME.get(tokio::runtime::Runtime::new)?;
            let clients = self.clients.get(|| Clients::new(&self.root))?;
            Ok((
                runtime,
                clients,
                Path::parse(format!("{}{name}", self.prefix))?,
            ))
        };
        match ready() {
            Ok((runtime, clients, path)) => {
                let request = request(clients, path);
                runtime.spawn(async move { sender.send(request.await).ok() });
            }
            Err(source) => {
                _ = sender.send(Err(object_store::Error::Generic {
                    store: "bucket",
                    source,
                }))
            }
        }
        Pending {
            action,
            url: self.locate(name),
            answer,
        }
    }

    /// `None` if the object is not there.
    fn request<T: Send + 'static, F>(
        &self,
        action: &'static str,
        name: &str,
        request: impl FnOnce(Arc<Clients>, Path) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        self.start(action, name, request).wait()
    }

    /// The same for a request that changes an object, which it may do only while its lease holds.
    fn change<T: Send + 'static, F>(
        &self,
        action: &'static str,
        name: &str,
        request: impl FnOnce(Arc<Clients>, Path) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let Some(lease) = &self.lease else {
            return self.request(action, name, request);
        };
        lease.check()?;
        let running_out = lease.running_out();
        // A request is tried again for minutes, and must not land after another export has taken over.
        self.request(action, name, |clients, path| {
            let request = request(clients, path);
            async move {
                tokio::select! {
                    biased;
                    () = running_out => Err(local_failure(std::io::Error::other("the lock on the export could not be renewed"))),
                    outcome = request => outcome,
                }
            }
        })
    }

    /// The version of the object that this call wrote, or `None` if the condition in `mode` does not hold.
    fn put_if(&self, name: &str, bytes: Bytes, mode: PutMode) -> Result<Option<UpdateVersion>> {
        use object_store::Error::{AlreadyExists, Precondition};
        let payload = PutPayload::from(bytes);
        let put = self.change("write", name, |clients, path| async move {
            let client = clients.for_bytes(payload.content_length() as u64);
            match client.put_opts(&path, payload, mode.into()).await {
                Err(AlreadyExists { .. } | Precondition { .. }) => Ok(None),
                other => other.map(|put| Some(put.into())),
            }
        });
        Ok(put?.flatten())
    }

    fn listing(&self, folder: &str) -> Result<Option<ListResult>> {
        self.request("list", folder, |clients, path| async move {
            clients.quick.list_with_delimiter(Some(&path)).await
        })
    }
}

impl lease::Place for Bucket {
    fn url(&self) -> String {
        self.locate("")
    }

    fn get(&self) -> Result<Option<(Bytes, UpdateVersion)>> {
        self.request("read", lease::FILE, |clients, path| async move {
            let object = clients.quick.get(&path).await?;
            let version = UpdateVersion {
                e_tag: object.meta.e_tag.clone(),
                version: object.meta.version.clone(),
            };
            Ok((object.bytes().await?, version))
        })
    }

    fn put(&self, bytes: Bytes, over: Option<UpdateVersion>) -> Result<Option<UpdateVersion>> {
        self.put_if(
            lease::FILE,
            bytes,
            over.map_or(PutMode::Create, PutMode::Update),
        )
    }

    fn remove(&self) -> Result<()> {
        self.delete(lease::FILE)
    }
}

fn local_failure(error: std::io::Error) -> object_store::Error {
    object_store::Error::Generic {
        store: "bucket",
        source: error.into(),
    }
}

/// Empty at the end.
async fn next_part(file: &mut tokio::fs::File) -> object_store::Result<Vec<u8>> {
    let mut part = Vec::new();
    let read = file.take(PART_BYTES).read_to_end(&mut part).await;
    read.map(|_| part).map_err(local_failure)
}

async fn upload_parts(
    upload: &mut dyn MultipartUpload,
    mut part: Vec<u8>,
    file: &mut tokio::fs::File,
) -> object_store::Result<()> {
    // Each part is a task, so that it is sent while the next is read.
    let mut sending = tokio::task::JoinSet::new();
    while !part.is_empty() || !sending.is_empty() {
        if !part.is_empty() && sending.len() < PARTS_AT_ONCE {
            sending.spawn(upload.put_part(part.into()));
            part = next_part(file).await?;
        } else if let Some(sent) = sending.join_next().await {
            sent??;
        }
    }
    upload.complete().await.map(drop)
}

impl Storage for Bucket {
    fn locate(&self, name: &str) -> String {
        self.url_of(format!("{}{name}", self.prefix).trim_end_matches('/'))
    }

    fn is_local(&self) -> bool {
        false
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        let bytes = match &range {
            Some(range) => range.end - range.start,
            None if name.ends_with(".parquet") => u64::MAX,
            None => 0,
        };
        let options = GetOptions {
            range: range.map(Into::into),
            ..GetOptions::default()
        };
        self.request("read", name, |clients, path| async move {
            clients
                .for_bytes(bytes)
                .get_opts(&path, options)
                .await?
                .bytes()
                .await
        })
    }

    fn write(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.change("write", name, |clients, path| async move {
            let payload = PutPayload::from_iter(parts);
            clients
                .for_bytes(payload.content_length() as u64)
                .put(&path, payload)
                .await
        })
        .map(drop)
    }

    fn settle(&self, _folder: &str) -> Result<()> {
        Ok(())
    }

    /// A refusal may come from our own retried request, or from a rival's that has not landed and may
    /// yet fail, so only the object's content settles who wrote it.
    fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        let mut failure = Error::unavailable(format!(
            "cannot write {}: the server refuses it, yet has no such object",
            self.locate(name)
        ));
        for attempt in 0..5 {
            let put = self.try_create(name, bytes.clone());
            if matches!(put, Ok(true)) {
                return Ok(true);
            }
            if let Some(stored) = self.read(name, None)? {
                return Ok(stored == bytes);
            }
            if let Err(error) = put {
                failure = error;
            }
            std::thread::sleep(Duration::from_millis(50 << attempt));
        }
        Err(failure)
    }

    fn try_create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        Ok(self.put_if(name, bytes, PutMode::Create)?.is_some())
    }

    fn replace(&self, name: &str, bytes: Bytes, _durable: bool) -> Result<()> {
        self.write(name, vec![bytes])
    }

    fn scratch(&self) -> Result<Scratch> {
        let file =
            tempfile::tempfile().map_err(|error| Error::io("create", "a temporary file", error))?;
        Ok(Scratch::elsewhere(file))
    }

    fn install(&self, name: &str, Scratch { mut file, .. }: Scratch) -> Result<()> {
        let upload = |clients: Arc<Clients>, path| async move {
            std::io::Seek::rewind(&mut file).map_err(local_failure)?;
            let mut file = tokio::fs::File::from_std(file);
            let first = next_part(&mut file).await?;
            if (first.len() as u64) < PART_BYTES {
                return clients.patient.put(&path, first.into()).await.map(drop);
            }
            let mut upload = clients.patient.put_multipart(&path).await?;
            let outcome = upload_parts(&mut *upload, first, &mut file).await;
            if outcome.is_err() {
                // The parts would be kept, and paid for, without ever showing in a listing.
                upload.abort().await.ok();
            }
            outcome
        };
        self.change("write", name, upload).map(drop)
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let listing = self.listing(folder)?;
        let objects = listing.map(|listing| listing.objects).unwrap_or_default();
        Ok(objects
            .iter()
            .filter_map(|object| Some((object.location.filename()?.into(), object.size)))
            .collect())
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let listing = self.listing(folder)?;
        let prefixes = listing.iter().flat_map(|listing| &listing.common_prefixes);
        Ok(prefixes
            .filter_map(|prefix| Some(prefix.filename()?.into()))
            .collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.change("delete", name, |clients, path| async move {
            clients.delete(&path).await
        })
        .map(drop)
    }

    fn lock(&self, _name: &str, _lock: Lock) -> Option<Guard> {
        None
    }
}
