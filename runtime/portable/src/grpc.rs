//! Connections to a runner's services.

use crate::rest::cause;
use beamcell::{Error, Result};
use std::time::Duration;
use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

/// Lets a runner tell its workers apart.
#[derive(Clone)]
pub(crate) struct WorkerId(MetadataValue<Ascii>);

impl Interceptor for WorkerId {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("worker_id", self.0.clone());
        Ok(request)
    }
}

pub(crate) type Connection = InterceptedService<Channel, WorkerId>;

/// `endpoint` is `host:port`.
pub(crate) async fn connect(endpoint: &str, worker_id: &str) -> Result<Connection> {
    const WINDOW: u32 = 4 << 20;
    let failed = |error: &dyn std::error::Error| {
        Error::Io(format!(
            "cannot reach the runner at {endpoint}: {}",
            cause(error)
        ))
    };
    let id = WorkerId(worker_id.parse().map_err(|it| failed(&it))?);
    let address = Endpoint::from_shared(format!("http://{endpoint}")).map_err(|it| failed(&it))?;
    let address = (address.connect_timeout(Duration::from_secs(20)))
        .initial_stream_window_size(WINDOW)
        // h2 hangs up on a peer whose unread small messages count for half of this.
        .initial_connection_window_size(1 << 30);
    Ok(InterceptedService::new(
        address.connect().await.map_err(|it| failed(&it))?,
        id,
    ))
}

/// A client without gRPC's usual limit of 4 MB on a message.
macro_rules! client {
    ($client:ty, $connection:expr) => {
        <$client>::new($connection).max_decoding_message_size(usize::MAX)
    };
}
pub(crate) use client;

pub(crate) fn refused(status: Status) -> Error {
    Error::Io(format!(
        "the runner says: {} ({:?})",
        status.message(),
        status.code()
    ))
}

/// The next message of a stream that the runner has no reason to end.
pub(crate) async fn next<T>(stream: &mut tonic::Streaming<T>) -> Result<T> {
    stream.message().await.map_err(refused)?.ok_or_else(hung_up)
}

pub(crate) fn hung_up() -> Error {
    Error::Io("the runner hung up".into())
}

pub(crate) fn unexpected(what: &str) -> Error {
    Error::Io(format!(
        "the runner sent {what}, which a worker does not expect"
    ))
}
