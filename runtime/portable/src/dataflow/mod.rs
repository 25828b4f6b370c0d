//! Submits jobs to Google Cloud Dataflow through its REST API, as Beam's SDKs do for Runner v2.

mod client;
mod job;
mod request;
mod settings;

use beam_model_rs::v1::{ArtifactUrlPayload, DockerPayload, Environment, Pipeline};
use beamcell::extension::portable::{RunnerSettings, Submitted};
use beamcell::{Error, Result};
use client::Client;
use prost::Message;
use serde_json::{Map, Value};
use settings::Settings;
use sha2::{Digest, Sha256};
use std::path::Path;

const DOCKER: &str = "beam:env:docker:v1";
const WORKER_ROLE: &str = "beam:artifact:role:go_worker_binary:v1";

pub(crate) fn check(settings: &RunnerSettings) -> Result<()> {
    Settings::read(settings).map(drop)
}

/// `options` are the pipeline options for the workers, by plain name. The pipeline has one Docker
/// environment, which depends on `binary`.
pub(crate) fn submit(
    settings: &RunnerSettings,
    mut pipeline: Pipeline,
    options: &Map<String, Value>,
    is_streaming: bool,
    binary: &Path,
) -> Result<Box<dyn Submitted>> {
    let settings = Settings::read(settings)?;
    let binary = std::fs::read(binary)
        .map_err(|why| Error::Io(format!("cannot read {}: {why}", binary.display())))?;
    settings.check_binary(&binary)?;

    let (id, environment) = environment(&mut pipeline)?;
    let image = settings.image(&image(environment)?);
    environment.payload = DockerPayload {
        container_image: image.clone(),
    }
    .encode_to_vec();
    let staged = ArtifactUrlPayload {
        url: settings.staging.join(request::WORKER).to_string(),
        sha256: sha256(&binary),
    };
    let dependencies = environment.dependencies.iter_mut();
    for worker in dependencies.filter(|it| it.role_urn == WORKER_ROLE) {
        worker.type_urn = "beam:artifact:type:url:v1".into();
        worker.type_payload = staged.encode_to_vec();
    }
    let container = request::Container {
        environment_id: id.to_owned(),
        image,
        capabilities: environment.capabilities.clone(),
    };
    let pipeline = pipeline.encode_to_vec();
    let request = request::job(
        &settings,
        &container,
        &sha256(&pipeline),
        options,
        is_streaming,
    );

    let client = Client::new(&settings)?;
    client.upload(&settings.staging.join(request::WORKER), binary)?;
    client.upload(&settings.staging.join(request::PIPELINE), pipeline)?;
    Ok(Box::new(job::Job::create(client, &settings, &request)?))
}

fn environment(pipeline: &mut Pipeline) -> Result<(&str, &mut Environment)> {
    let mut all = (pipeline.components.iter_mut()).flat_map(|it| &mut it.environments);
    match (all.next(), all.next()) {
        (Some((id, environment)), None) if environment.urn == DOCKER => Ok((id, environment)),
        _ => Err(settings::needs_containers()),
    }
}

fn image(environment: &Environment) -> Result<String> {
    let payload = DockerPayload::decode(&*environment.payload);
    Ok(payload
        .map_err(|_| settings::needs_containers())?
        .container_image)
}

fn sha256(bytes: &[u8]) -> String {
    let digest = Sha256::digest(bytes);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
