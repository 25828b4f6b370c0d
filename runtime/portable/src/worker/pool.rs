//! Loopback workers: the runner asks the driver to serve it.

use beam_model_rs::v1::beam_fn_external_worker_pool_server::{
    BeamFnExternalWorkerPool, BeamFnExternalWorkerPoolServer,
};
use beam_model_rs::v1::{self as beam, StartWorkerResponse, StopWorkerResponse};
use beamcell::extension::portable::Program;
use beamcell::{Error, Result};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use tokio::task::JoinHandle;
use tonic::transport::{Server, server::TcpIncoming};
use tonic::{Request, Response, Status};

/// It stops listening when it is dropped.
pub(crate) struct Pool {
    address: beam::ExternalPayload,
    server: JoinHandle<Result<(), tonic::transport::Error>>,
}

struct Service {
    program: Arc<Program>,
    /// Only the job's runner has been given these.
    params: HashMap<String, String>,
}

impl Pool {
    pub fn start(program: Arc<Program>) -> Result<Pool> {
        let failed = |error| Error::Io(format!("cannot listen for the runner: {error}"));
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).map_err(failed)?;
        let url = incoming.local_addr().map_err(failed)?.to_string();
        // The standard hasher's keys come from the system's secure source.
        let secret = format!("{:x?}", [0, 1].map(|it| RandomState::new().hash_one(it)));
        let params = HashMap::from([("secret".to_owned(), secret)]);
        let endpoint = Some(beam::ApiServiceDescriptor {
            url,
            authentication: None,
        });
        let service = Service {
            program,
            params: params.clone(),
        };
        let serve = Server::builder()
            .serve_with_incoming(BeamFnExternalWorkerPoolServer::new(service), incoming);
        Ok(Pool {
            address: beam::ExternalPayload { endpoint, params },
            server: tokio::spawn(serve),
        })
    }

    pub fn address(&self) -> beam::ExternalPayload {
        self.address.clone()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.server.abort();
    }
}

#[tonic::async_trait]
impl BeamFnExternalWorkerPool for Service {
    async fn start_worker(
        &self,
        request: Request<beam::StartWorkerRequest>,
    ) -> Result<Response<StartWorkerResponse>, Status> {
        let beam::StartWorkerRequest {
            worker_id,
            control_endpoint,
            params,
            ..
        } = request.into_inner();
        if params != self.params {
            return Err(Status::permission_denied("the request is not of this job"));
        }
        let (program, control) = (
            self.program.clone(),
            control_endpoint.unwrap_or_default().url,
        );
        tokio::spawn(async move { super::control::serve(Ok(program), worker_id, &control).await });
        Ok(Response::new(StartWorkerResponse::default()))
    }

    /// A worker ends when its runner hangs up.
    async fn stop_worker(
        &self,
        _: Request<beam::StopWorkerRequest>,
    ) -> Result<Response<StopWorkerResponse>, Status> {
        Ok(Response::new(StopWorkerResponse::default()))
    }
}
