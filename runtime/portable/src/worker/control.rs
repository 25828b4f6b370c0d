//! Takes a runner's instructions. Each bundle runs on a thread of its own.

use super::bundle::{self, Instruction};
use super::data::Plane;
use super::split::Progress;
use super::stage::Stage;
use super::state::Store;
use crate::grpc::{Connection, client, connect, refused, unexpected};
use crate::metrics;
use beam_model_rs::v1::beam_fn_control_client::BeamFnControlClient;
use beam_model_rs::v1::instruction_request::Request;
use beam_model_rs::v1::instruction_response::Response;
use beam_model_rs::v1::{self as beam, MonitoringInfo};
use beamcell::extension::portable::{Processor, Program};
use beamcell::{Error, Result};
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use tokio_stream::wrappers::UnboundedReceiverStream;

/// Only the part of a stack that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

type Acknowledgements = Vec<Box<dyn FnOnce() + Send>>;

type Underway = (Arc<Prepared>, Arc<Progress>);

struct Worker {
    program: Result<Arc<Program>>,
    id: String,
    service: BeamFnControlClient<Connection>,
    known: tokio::sync::Mutex<Known>,
    /// These two are by instruction.
    running: Mutex<HashMap<String, Underway>>,
    unfinalized: Mutex<HashMap<String, Acknowledgements>>,
    /// By the short ids under which their values are reported.
    metrics: Mutex<HashMap<String, MonitoringInfo>>,
}

#[derive(Default)]
struct Known {
    /// These two are by the descriptor's id, and the others by endpoint.
    registered: HashMap<String, beam::ProcessBundleDescriptor>,
    stages: HashMap<String, Arc<Prepared>>,
    planes: HashMap<String, Arc<Plane>>,
    stores: HashMap<String, Arc<Store>>,
}

struct Prepared {
    stage: Stage,
    plane: Arc<Plane>,
    store: Option<Arc<Store>>,
    /// Between bundles.
    idle: Mutex<Vec<Processor>>,
}

/// Returns when the runner hangs up.
pub(super) async fn serve(program: Result<Arc<Program>>, id: String, endpoint: &str) -> Result<()> {
    let mut service = client!(BeamFnControlClient<_>, connect(endpoint, &id).await?);
    let (answers, queue) = tokio::sync::mpsc::unbounded_channel();
    let requests = service.control(UnboundedReceiverStream::new(queue)).await;
    let mut requests = requests.map_err(refused)?.into_inner();
    let worker = Arc::new(Worker {
        known: Default::default(),
        running: Mutex::default(),
        unfinalized: Mutex::default(),
        metrics: Mutex::default(),
        program,
        service,
        id,
    });
    while let Ok(Some(beam::InstructionRequest {
        instruction_id,
        request,
    })) = requests.message().await
    {
        if let Some(Request::Register(request)) = &request {
            let descriptors = request.process_bundle_descriptor.iter();
            worker
                .known
                .lock()
                .await
                .registered
                .extend(descriptors.map(|it| (it.id.clone(), it.clone())));
        }
        let (worker, answers) = (worker.clone(), answers.clone());
        tokio::spawn(async move {
            let outcome = worker.answer(&instruction_id, request).await;
            answers.send(beam::InstructionResponse {
                error: outcome
                    .as_ref()
                    .err()
                    .map(super::marked)
                    .unwrap_or_default(),
                response: outcome.ok(),
                instruction_id,
            })
        });
    }
    // Steps are torn down as they are dropped, which may take them a while.
    let known = std::mem::take(&mut *worker.known.lock().await);
    on_own_thread(move || drop(known)).await
}

async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (sender, outcome) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().name("beamcell worker".into());
    let started = thread
        .stack_size(STACK_BYTES)
        .spawn(|| drop(sender.send(work())));
    started.map_err(|error| Error::Io(format!("cannot start a thread: {error}")))?;
    outcome
        .await
        .map_err(|_| Error::Step("a worker's thread panicked".into()))
}

impl Worker {
    async fn prepare(&self, id: &str) -> Result<Arc<Prepared>> {
        let (program, mut known) = (self.program.clone()?, self.known.lock().await);
        if let Some(prepared) = known.stages.get(id) {
            return Ok(prepared.clone());
        }
        let descriptor = match known.registered.remove(id) {
            Some(descriptor) => descriptor,
            None => {
                let request = beam::GetProcessBundleDescriptorRequest {
                    process_bundle_descriptor_id: id.into(),
                };
                let answer = self
                    .service
                    .clone()
                    .get_process_bundle_descriptor(request)
                    .await;
                answer.map_err(refused)?.into_inner()
            }
        };
        let stage = Stage::new(&descriptor, &program)?;
        let prepared = Arc::new(Prepared {
            plane: self
                .open(&mut known.planes, &stage.data_endpoint, Plane::open)
                .await?,
            store: match &stage.state_endpoint {
                Some(endpoint) => Some(self.open(&mut known.stores, endpoint, Store::open).await?),
                None => None,
            },
            idle: Mutex::default(),
            stage,
        });
        known.stages.insert(id.into(), prepared.clone());
        Ok(prepared)
    }

    async fn open<T>(
        &self,
        all: &mut HashMap<String, Arc<T>>,
        endpoint: &str,
        open: fn(Connection) -> T,
    ) -> Result<Arc<T>> {
        if !all.contains_key(endpoint) {
            all.insert(
                endpoint.into(),
                Arc::new(open(connect(endpoint, &self.id).await?)),
            );
        }
        Ok(all[endpoint].clone())
    }

    /// Flink reads the infos themselves, and Prism only their values.
    fn by_short_id(&self, infos: &[MonitoringInfo]) -> HashMap<String, Vec<u8>> {
        let mut known = self.metrics.lock();
        let entry = |info: &MonitoringInfo| {
            let id = format!("{} {:?}", info.urn, BTreeMap::from_iter(&info.labels));
            known.entry(id.clone()).or_insert_with(|| info.clone());
            (id, info.payload.clone())
        };
        infos.iter().map(entry).collect()
    }

    async fn process(
        &self,
        instruction: &str,
        descriptor: &str,
    ) -> Result<beam::ProcessBundleResponse> {
        let (prepared, progress) = (self.prepare(descriptor).await?, Arc::<Progress>::default());
        self.running
            .lock()
            .insert(instruction.into(), (prepared.clone(), progress.clone()));
        let (id, program, own) = (
            instruction.to_owned(),
            self.program.clone()?,
            prepared.clone(),
        );
        let processed = on_own_thread(move || {
            let Prepared {
                stage,
                plane,
                store,
                idle,
            } = &*own;
            let processor = idle
                .lock()
                .pop()
                .unwrap_or_else(|| Processor::new(program, stage.fused()));
            let at = Instruction {
                id: &id,
                store: store.as_deref(),
                progress: &progress,
                stage,
                plane,
            };
            bundle::process(at, &processor).inspect(|_| idle.lock().push(processor))
        });
        let processed = processed.await;
        self.running.lock().remove(instruction);
        let (outcome, residual_roots) = processed??;
        let transform = prepared.stage.nodes.first().map_or("", |node| &node.id);
        let infos: Vec<_> = outcome
            .metrics
            .iter()
            .map(|it| metrics::to_beam(it, transform))
            .collect();
        let requires_finalization = !outcome.acknowledgements.is_empty();
        if requires_finalization {
            self.unfinalized
                .lock()
                .insert(instruction.into(), outcome.acknowledgements);
        }
        Ok(beam::ProcessBundleResponse {
            monitoring_data: self.by_short_id(&infos),
            monitoring_infos: infos,
            elements: None,
            requires_finalization,
            residual_roots,
        })
    }

    async fn answer(&self, instruction: &str, request: Option<Request>) -> Result<Response> {
        let running = |id: &String| self.running.lock().get(id).cloned();
        Ok(
            match request.ok_or_else(|| unexpected("an unknown instruction"))? {
                Request::ProcessBundle(request) => Response::ProcessBundle(
                    self.process(instruction, &request.process_bundle_descriptor_id)
                        .await?,
                ),
                Request::ProcessBundleProgress(request) => {
                    let infos = Vec::from_iter(running(&request.instruction_id).map(
                        |(prepared, progress)| {
                            let labels = [("PTRANSFORM", &*prepared.stage.inputs[0].0.0)];
                            metrics::info(
                                "beam:metric:data_channel:read_index:v1",
                                "sum",
                                &[progress.started() - 1],
                                &labels,
                            )
                        },
                    ));
                    Response::ProcessBundleProgress(beam::ProcessBundleProgressResponse {
                        monitoring_data: self.by_short_id(&infos),
                        monitoring_infos: infos,
                        consuming_received_data: None,
                    })
                }
                Request::ProcessBundleSplit(request) => {
                    let wish =
                        running(&request.instruction_id).zip(request.desired_splits.iter().next());
                    let answer =
                        wish.map(|((_, progress), (source, wish))| progress.split(source, wish));
                    Response::ProcessBundleSplit(answer.transpose()?.unwrap_or_default())
                }
                Request::FinalizeBundle(request) => {
                    let waiting = self.unfinalized.lock().remove(&request.instruction_id);
                    on_own_thread(|| waiting.into_iter().flatten().for_each(|it| it())).await?;
                    Response::FinalizeBundle(Default::default())
                }
                Request::MonitoringInfos(request) => {
                    let known = self.metrics.lock();
                    let infos = request
                        .monitoring_info_id
                        .into_iter()
                        .filter_map(|id| Some((id.clone(), known.get(&id)?.clone())));
                    Response::MonitoringInfos(beam::MonitoringInfosMetadataResponse {
                        monitoring_info: infos.collect(),
                    })
                }
                Request::Register(_) => Response::Register(Default::default()),
                Request::HarnessMonitoringInfos(_) => {
                    Response::HarnessMonitoringInfos(Default::default())
                }
                Request::SampleData(_) => Response::SampleData(Default::default()),
            },
        )
    }
}
