//! A prefix in an S3 bucket.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, S3ConditionalPut};
use object_store::path::Path;
use object_store::{
    GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig,
};
use tempfile::NamedTempFile;

use super::{Lock, Storage};
use crate::{Error, Result};

/// Set to `1` to let the client ask the machine's metadata service for credentials.
const INSTANCE_CREDENTIALS: &str = "RUNLAKE_S3_INSTANCE_CREDENTIALS";
/// How much of an input is fetched at a time.
const READ_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub struct S3 {
    client: Arc<AmazonS3>,
    bucket: String,
    /// Empty, or ending in `/`.
    prefix: String,
}

impl std::fmt::Debug for S3 {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.locate(""))
    }
}

impl S3 {
    pub fn open(url: &str) -> Result<Self> {
        let path = url.trim_start_matches("s3://").trim_end_matches('/');
        let (bucket, prefix) = path
            .split_once('/')
            .map_or((path, String::new()), |(bucket, prefix)| {
                (bucket, format!("{prefix}/"))
            });
        let set = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        // Without any of these the client would go on to ask the metadata address.
        let sources: [&[&str]; 4] = [
            &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
            &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
            &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
            &[
                "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
            ],
        ];
        let opted_in = |name| set(name).is_some_and(|value| value == "1" || value == "true");
        let has_source = sources
            .iter()
            .any(|names| names.iter().all(|name| set(name).is_some()));
        if !has_source && !opted_in(INSTANCE_CREDENTIALS) && !opted_in("AWS_SKIP_SIGNATURE") {
            return Err(Error::invalid(format!(
                "no credentials for {url}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                 or {INSTANCE_CREDENTIALS}=1 to use those of this machine's instance role"
            )));
        }
        let retry = RetryConfig {
            max_retries: 8,
            retry_timeout: Duration::from_secs(120),
            ..RetryConfig::default()
        };
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_retry(retry);
        // Whoever names an http:// endpoint means it.
        if ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"]
            .into_iter()
            .filter_map(set)
            .any(|endpoint| endpoint.starts_with("http://"))
        {
            builder = builder.with_allow_http(true);
        }
        let client = builder
            .with_conditional_put(S3ConditionalPut::ETagMatch)
            .build()
            .map_err(|error| Error::invalid(format!("{url}: {error}")))?;
        Ok(Self {
            client: Arc::new(client),
            bucket: bucket.into(),
            prefix,
        })
    }

    /// The object at `url`, or else all those below it.
    pub fn find(url: &str) -> Result<(Self, Vec<ObjectMeta>)> {
        let bucket = Self::open(url)?;
        let mut objects = bucket
            .request("list", "", |client, path| async move {
                let below: Vec<_> = client.list(Some(&path)).try_collect().await?;
                if !below.is_empty() || path.as_ref().is_empty() {
                    Ok(below)
                } else {
                    Ok(vec![client.head(&path).await?])
                }
            })?
            .unwrap_or_default();
        objects.sort_by(|a, b| a.location.cmp(&b.location));
        Ok((bucket, objects))
    }

    /// The URL of a key of the bucket.
    pub(crate) fn url_of(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }

    /// Reads one version of an object, a range at a time.
    pub fn reader(self, object: ObjectMeta) -> impl Read + Send {
        ObjectReader {
            bucket: Self {
                prefix: String::new(),
                ..self
            },
            object,
            offset: 0,
            fetched: Bytes::new(),
        }
    }

    /// Runs a request on a runtime of its own, so that any thread can wait for it. `None` if the object is not there.
    fn request<T: Send + 'static, F>(
        &self,
        action: &str,
        name: &str,
        request: impl FnOnce(Arc<AmazonS3>, Path) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        static RUNTIME: LazyLock<io::Result<tokio::runtime::Runtime>> = LazyLock::new(|| {
            tokio::runtime::Builder::new_multi_thread()
                .enable_all()
                .build()
        });
        let failure = |error: &dyn std::fmt::Display| {
            Error::unavailable(format!("cannot {action} {}: {error}", self.locate(name)))
        };
        let path =
            Path::parse(format!("{}{name}", self.prefix)).map_err(|error| failure(&error))?;
        let (sender, receiver) = std::sync::mpsc::channel();
        let request = request(self.client.clone(), path);
        RUNTIME
            .as_ref()
            .map_err(|error| failure(error))?
            .spawn(async move { sender.send(request.await).ok() });
        match receiver.recv().map_err(|error| failure(&error))? {
            Ok(answer) => Ok(Some(answer)),
            Err(object_store::Error::NotFound { .. }) if action != "write" => Ok(None),
            Err(error) => Err(failure(&error)),
        }
    }
}

impl Storage for S3 {
    fn locate(&self, name: &str) -> String {
        self.url_of(format!("{}{name}", self.prefix).trim_end_matches('/'))
    }

    fn is_local(&self) -> bool {
        false
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        let options = GetOptions {
            range: range.map(Into::into),
            ..GetOptions::default()
        };
        self.request("read", name, |client, path| async move {
            client.get_opts(&path, options).await?.bytes().await
        })
    }

    fn write(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.request("write", name, |client, path| async move {
            client.put(&path, PutPayload::from_iter(parts)).await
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
            let payload = PutPayload::from(bytes.clone());
            let put = self.request("write", name, |client, path| async move {
                match client
                    .put_opts(&path, payload, PutMode::Create.into())
                    .await
                {
                    Err(
                        object_store::Error::AlreadyExists { .. }
                        | object_store::Error::Precondition { .. },
                    ) => Ok(false),
                    other => other.map(|_| true),
                }
            });
            if matches!(put, Ok(Some(true))) {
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

    fn replace(&self, name: &str, bytes: Bytes, _durable: bool) -> Result<()> {
        self.write(name, vec![bytes])
    }

    fn scratch(&self) -> Result<NamedTempFile> {
        NamedTempFile::new().map_err(|error| Error::io("create", "a temporary file", error))
    }

    fn install(&self, name: &str, file: NamedTempFile) -> Result<()> {
        let upload = |client, path| async move {
            let mut writer =
                object_store::buffered::BufWriter::new(client as Arc<dyn ObjectStore>, path);
            let copy = async {
                tokio::io::copy(&mut tokio::fs::File::open(file.path()).await?, &mut writer)
                    .await?;
                tokio::io::AsyncWriteExt::shutdown(&mut writer).await
            };
            copy.await.map_err(|error| object_store::Error::Generic {
                store: "S3",
                source: error.into(),
            })
        };
        self.request("write", name, upload).map(drop)
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let listing = self.request("list", folder, |client, path| async move {
            client.list_with_delimiter(Some(&path)).await
        })?;
        let objects = listing.map(|listing| listing.objects).unwrap_or_default();
        Ok(objects
            .iter()
            .filter_map(|object| Some((object.location.filename()?.into(), object.size)))
            .collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.request("delete", name, |client, path| async move {
            client.delete(&path).await
        })
        .map(drop)
    }

    fn lock(&self, _name: &str, _lock: Lock) -> Option<File> {
        None
    }
}

struct ObjectReader {
    bucket: S3,
    object: ObjectMeta,
    offset: u64,
    fetched: Bytes,
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() && self.offset < self.object.size {
            let range = self.offset..self.object.size.min(self.offset + READ_BYTES);
            self.offset = range.end;
            let options = GetOptions {
                range: Some(range.into()),
                if_match: self.object.e_tag.clone(),
                ..GetOptions::default()
            };
            let get = |client: Arc<AmazonS3>, path| async move {
                client.get_opts(&path, options).await?.bytes().await
            };
            let fetched = self
                .bucket
                .request("read", self.object.location.as_ref(), get)
                .map_err(io::Error::other)?;
            self.fetched = fetched.ok_or(io::ErrorKind::NotFound)?;
        }
        (&mut self.fetched).reader().read(buffer)
    }
}
