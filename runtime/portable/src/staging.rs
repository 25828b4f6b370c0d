//! Hands the job's binary to a runner, which asks for it.

use crate::grpc::{client, connect, refused, unexpected};
use beam_model_rs::v1::artifact_request_wrapper::Request;
use beam_model_rs::v1::artifact_response_wrapper::Response;
use beam_model_rs::v1::artifact_staging_service_client::ArtifactStagingServiceClient;
use beam_model_rs::v1::{ArtifactResponseWrapper, GetArtifactResponse, ResolveArtifactsResponse};
use beamcell::{Error, Result};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use tokio_stream::wrappers::ReceiverStream;

const CHUNK: u64 = 1 << 20;

/// Whatever path the runner names, it gets only `binary`.
pub(crate) async fn stage(endpoint: &str, token: &str, binary: Option<&Path>) -> Result<()> {
    let (sender, answers) = tokio::sync::mpsc::channel(4);
    let send = async |response, is_last| {
        let answer = ArtifactResponseWrapper {
            staging_token: token.into(),
            is_last,
            response,
        };
        sender
            .send(answer)
            .await
            .map_err(|_| unexpected("an early end of staging"))
    };
    send(None, false).await?;
    let mut service = client!(
        ArtifactStagingServiceClient<_>,
        connect(endpoint, "").await?
    );
    let requests = service
        .reverse_artifact_retrieval_service(ReceiverStream::new(answers))
        .await;
    let mut requests = requests.map_err(refused)?.into_inner();
    while let Some(request) = requests.message().await.map_err(refused)? {
        match (request.request, binary) {
            (Some(Request::ResolveArtifact(request)), _) => {
                let replacements = request.artifacts;
                send(
                    Some(Response::ResolveArtifactResponse(
                        ResolveArtifactsResponse { replacements },
                    )),
                    false,
                )
                .await?;
            }
            (Some(Request::GetArtifact(_)), Some(path)) => {
                let unreadable =
                    |error| Error::Io(format!("cannot read {}: {error}", path.display()));
                let (file, mut is_last) = (File::open(path).map_err(unreadable)?, false);
                while !is_last {
                    beamcell::edits::check_interrupt()?;
                    let mut data = Vec::new();
                    is_last = (&file)
                        .take(CHUNK)
                        .read_to_end(&mut data)
                        .map_err(unreadable)?
                        == 0;
                    send(
                        Some(Response::GetArtifactResponse(GetArtifactResponse { data })),
                        is_last,
                    )
                    .await?;
                }
            }
            _ => return Err(unexpected("a request for an unknown artifact")),
        }
    }
    Ok(())
}
