//! What reading and writing Pub/Sub share: where to connect, and as whom.

mod mirror;
mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::Writer;

use std::io;
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};

/// How long the service has to answer.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Its thread keeps leases alive while the caller waits for the disk.
fn runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
}

/// Builds a client. An emulator gets no credentials, so none are looked for.
macro_rules! client {
    ($builder:expr, $settings:expr) => {
        match &$settings.emulator {
            Some(host) => $builder
                .with_endpoint(format!("http://{host}"))
                .with_credentials(
                    google_cloud_auth::credentials::anonymous::Builder::new().build(),
                ),
            None => $builder,
        }
        .build()
    };
}
use client;

async fn in_time<T, E: Into<crate::Failure>>(
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, crate::Failure> {
    match tokio::time::timeout(TIMEOUT, call).await {
        Ok(outcome) => outcome.map_err(Into::into),
        Err(_) => Err("Pub/Sub does not answer".into()),
    }
}
