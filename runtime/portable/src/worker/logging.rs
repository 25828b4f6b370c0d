//! Sends all that a worker prints to the runner's log.

use crate::grpc::{Connection, client};
use crate::values::{millis, proto_time};
use beam_model_rs::v1::beam_fn_logging_client::BeamFnLoggingClient;
use beam_model_rs::v1::{LogEntry, log_entry};
use beamcell::{Error, Result, Timestamp};
use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;
use tokio_stream::wrappers::ReceiverStream;

pub(super) fn forward_output(connection: Connection) -> Result<()> {
    use log_entry::severity::Enum::{Info, Warn};
    let (sender, entries) = tokio::sync::mpsc::channel(64);
    for (descriptor, severity) in [(libc::STDOUT_FILENO, Info), (libc::STDERR_FILENO, Warn)] {
        let (reader, writer) = std::io::pipe().map_err(|error| Error::Io(error.to_string()))?;
        // SAFETY: both descriptors are open, and the standard one stays open.
        unsafe { libc::dup2(writer.as_raw_fd(), descriptor) };
        let sender = sender.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(reader)
                .split(b'\n')
                .map_while(std::io::Result::ok)
            {
                let entry = LogEntry {
                    severity: severity.into(),
                    timestamp: Some(proto_time(millis(Timestamp::now()))),
                    message: String::from_utf8_lossy(&line).into(),
                    log_location: "beamcell".into(),
                    ..Default::default()
                };
                // With nobody listening, the pipe still has to be emptied.
                let _ = sender.blocking_send(log_entry::List {
                    log_entries: vec![entry],
                });
            }
        });
    }
    tokio::spawn(async {
        let mut service = client!(BeamFnLoggingClient<_>, connection);
        let mut answers = service
            .logging(ReceiverStream::new(entries))
            .await?
            .into_inner();
        while answers.message().await?.is_some() {}
        Ok::<_, tonic::Status>(())
    });
    Ok(())
}
