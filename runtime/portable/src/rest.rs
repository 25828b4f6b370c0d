//! HTTP for callers that block: the core, which asks Flink how it stands, and Dataflow's client.

use beamcell::extension::portable::{HTTP, Http};
use reqwest::Client;
use std::sync::LazyLock;
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};

pub(crate) fn register() {
    HTTP.register(&Plain);
}

struct Plain;

impl Http for Plain {
    fn get(&self, url: &str) -> Result<Vec<u8>, String> {
        let answer = block_on(async {
            // Flink's own client, in the job server, uses no proxy either.
            let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
            let request = client.get(url).timeout(Duration::from_secs(10));
            request.send().await?.error_for_status()?.bytes().await
        });
        answer.map(Vec::from).map_err(|error| cause(&error))
    }
}

/// Waits on a thread of its own, since the caller may be inside another runtime.
pub(crate) fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build();
        runtime.expect("a thread can be started")
    });
    let outcome = std::thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(future)).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The innermost error, which is the one that says what happened.
pub(crate) fn cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}
