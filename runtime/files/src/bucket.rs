//! `s3://` and `gs://`, with the credentials and endpoints that the environment names.

use beamcell::extension::{Bucket, Object};
use beamcell::{Error, Result};
use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
});

struct Store {
    url: String,
    store: Arc<dyn ObjectStore>,
}

pub(crate) fn open(url: &str) -> Result<Arc<dyn Bucket>> {
    // Someone is waiting, so a server that is down is reported in seconds rather than minutes.
    let retry = RetryConfig {
        max_retries: 5,
        retry_timeout: Duration::from_secs(30),
        ..RetryConfig::default()
    };
    let store: Result<Arc<dyn ObjectStore>, _> = match url.split(':').next() {
        Some("s3") => AmazonS3Builder::from_env()
            .with_url(url)
            .with_retry(retry)
            .build()
            .map(|it| Arc::new(it) as _),
        Some("gs") => GoogleCloudStorageBuilder::from_env()
            .with_url(url)
            .with_retry(retry)
            .build()
            .map(|it| Arc::new(it) as _),
        _ => {
            return Err(Error::Invalid(format!(
                "{url}: only `s3://` and `gs://` URLs are supported"
            )));
        }
    };
    let store = store.map_err(|error| Error::Io(format!("{url}: {error}")))?;
    Ok(Arc::new(Store {
        url: url.to_owned(),
        store,
    }))
}

fn object(meta: ObjectMeta) -> Object {
    Object {
        key: meta.location.to_string(),
        size: meta.size,
        version: format!("{:?} {}", meta.e_tag, meta.last_modified),
    }
}

impl Store {
    fn call<T>(
        &self,
        key: &str,
        request: impl AsyncFnOnce(Key) -> Result<T, Box<dyn std::error::Error>>,
    ) -> Result<T> {
        let outcome = RUNTIME
            .as_ref()
            .map_err(|error| error.to_string().into())
            .and_then(|runtime| runtime.block_on(request(Key::parse(key)?)));
        outcome.map_err(|error| Error::Io(format!("{}/{key}: {error}", self.url)))
    }
}

fn if_found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl Bucket for Store {
    fn head(&self, key: &str) -> Result<Option<Object>> {
        self.call(key, async |key| {
            Ok(if_found(self.store.head(&key).await)?.map(object))
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<Object>> {
        self.call(folder, async |folder| {
            Ok(self
                .store
                .list(Some(&folder))
                .map_ok(object)
                .try_collect()
                .await?)
        })
    }

    fn read(&self, key: &str, range: Range<u64>) -> Result<Vec<u8>> {
        self.call(key, async |key| {
            Ok(self.store.get_range(&key, range).await?.into())
        })
    }

    fn upload(&self, file: &std::path::Path, key: &str) -> Result<()> {
        self.call(key, async |key| {
            let (mut file, mut writer) = (
                std::fs::File::open(file)?,
                BufWriter::new(self.store.clone(), key),
            );
            let mut block = Vec::new();
            while (&mut file).take(8 << 20).read_to_end(&mut block)? > 0 {
                if let Err(error) = writer.put(std::mem::take(&mut block).into()).await {
                    let _ = writer.abort().await;
                    return Err(error.into());
                }
            }
            Ok(writer.shutdown().await?)
        })
    }

    fn delete(&self, key: &str) -> Result<()> {
        self.call(key, async |key| {
            Ok(if_found(self.store.delete(&key).await).map(drop)?)
        })
    }
}
