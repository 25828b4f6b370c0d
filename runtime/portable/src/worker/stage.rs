//! A bundle descriptor, read: which steps it has, how they are wired, and with which coders.

use super::data::Port;
use crate::grpc::unexpected;
use crate::translate::{FLATTEN, MAIN, PAR_DO, WINDOW_INTO, family, side_id};
use beam_model_rs::v1::{self as beam, PTransform, ProcessBundleDescriptor};
use beamcell::Result;
use beamcell::extension::portable::{Alarm, Fused, Program};
use beamcell_coders::Coder;
use prost::Message;

const SOURCE: &str = "beam:runner:source:v1";
const SINK: &str = "beam:runner:sink:v1";

/// Where an element goes next. Only a step sees into it.
#[derive(Clone)]
pub(super) enum Route {
    /// By position among the outputs.
    Output(usize),
    /// By position among the nodes.
    Step(usize),
    /// The two transforms that a runner puts before a splittable step, and then that.
    Restrict(Vec<Route>),
    Size(Vec<Route>),
    Read(usize),
}

pub(super) struct Node {
    pub id: String,
    pub step: usize,
    pub routes: Vec<Route>,
    /// Of its main input, and of that input's windows.
    pub input: [Coder; 2],
    pub sides: Vec<[Coder; 2]>,
}

pub(super) enum Purpose {
    Elements(Vec<Route>),
    Timers(usize, Alarm),
}

pub(super) struct Stage {
    /// In topological order.
    pub nodes: Vec<Node>,
    pub inputs: Vec<(Port, Coder, Purpose)>,
    pub outputs: Vec<(Port, Coder)>,
    pub data_endpoint: String,
    pub state_endpoint: Option<String>,
}

fn urn(transform: &PTransform) -> &str {
    transform.spec.as_ref().map_or("", |spec| &spec.urn)
}

fn payload<M: Message + Default>(spec: Option<&beam::FunctionSpec>) -> Result<M> {
    M::decode(spec.map_or(&[][..], |spec| &spec.payload))
        .map_err(|_| unexpected("a damaged payload"))
}

/// A runner may rename the main input, but not those that the payload names.
fn main_inputs(transform: &PTransform) -> impl Iterator<Item = &String> {
    let is_side =
        |name: &str| urn(transform) != FLATTEN && name != MAIN && name.starts_with("side");
    transform
        .inputs
        .iter()
        .filter(move |it| !is_side(it.0))
        .map(|it| it.1)
}

struct Reading<'a> {
    descriptor: &'a ProcessBundleDescriptor,
    /// The transforms that are steps.
    steps: Vec<&'a String>,
    sinks: Vec<&'a String>,
}

impl<'a> Reading<'a> {
    fn coder(&self, id: &str) -> Result<Coder> {
        let coder = self
            .descriptor
            .coders
            .get(id)
            .ok_or_else(|| unexpected("no coder"))?;
        let parts = coder.component_coder_ids.iter().map(|id| self.coder(id));
        let spec = coder.spec.clone().unwrap_or_default();
        let known = Coder::new(&spec.urn, &spec.payload, parts.collect::<Result<_>>()?);
        known.ok_or_else(|| unexpected(&format!("the coder {}", spec.urn)))
    }

    fn coders_of(&self, collection: Option<&String>) -> Result<[Coder; 2]> {
        let ProcessBundleDescriptor {
            pcollections,
            windowing_strategies,
            ..
        } = self.descriptor;
        let collection = collection.and_then(|it| pcollections.get(it));
        let strategy =
            collection.and_then(|it| windowing_strategies.get(&it.windowing_strategy_id));
        let (collection, strategy) = collection
            .zip(strategy)
            .ok_or_else(|| unexpected("no collection"))?;
        Ok([
            self.coder(&collection.coder_id)?,
            self.coder(&strategy.window_coder_id)?,
        ])
    }

    /// Once for each input that it feeds.
    fn consumers(&self, id: &str) -> impl Iterator<Item = &'a String> + use<'a> {
        let transforms = &self.descriptor.transforms;
        let outputs = &transforms[id].outputs;
        transforms.iter().flat_map(move |(id, it)| {
            main_inputs(it)
                .filter(move |input| outputs.values().any(|it| it == *input))
                .map(move |_| id)
        })
    }

    /// Lists what follows the transform, and then the transform itself.
    fn visit(&self, id: &'a String, order: &mut Vec<&'a String>) {
        if !order.contains(&id) {
            self.consumers(id).for_each(|next| self.visit(next, order));
            order.push(id);
        }
    }

    fn routes(&self, from: &str) -> Result<Vec<Route>> {
        let mut routes = Vec::new();
        for id in self.consumers(from) {
            let place = |all: &[&String]| all.iter().position(|it| *it == id).unwrap_or_default();
            match urn(&self.descriptor.transforms[id]) {
                FLATTEN => routes.extend(self.routes(id)?),
                SINK => routes.push(Route::Output(place(&self.sinks))),
                PAR_DO | WINDOW_INTO => routes.push(Route::Step(place(&self.steps))),
                READ => routes.push(Route::Read(place(&self.steps))),
                "beam:transform:sdf_pair_with_restriction:v1" => {
                    routes.push(Route::Restrict(self.routes(id)?))
                }
                "beam:transform:sdf_split_and_size_restrictions:v1" => {
                    routes.push(Route::Size(self.routes(id)?))
                }
                other => return Err(unexpected(&format!("the transform {other}"))),
            }
        }
        Ok(routes)
    }
}

const READ: &str = "beam:transform:sdf_process_sized_element_and_restrictions:v1";

impl Stage {
    pub fn new(descriptor: &ProcessBundleDescriptor, program: &Program) -> Result<Stage> {
        let transforms = &descriptor.transforms;
        let having = |wanted: &str| {
            Vec::from_iter(
                transforms
                    .keys()
                    .filter(|id| urn(&transforms[*id]) == wanted),
            )
        };
        let mut reading = Reading {
            descriptor,
            steps: Vec::new(),
            sinks: having(SINK),
        };
        let mut order = Vec::new();
        transforms
            .keys()
            .for_each(|id| reading.visit(id, &mut order));
        let is_step = |id: &&String| [PAR_DO, WINDOW_INTO, READ].contains(&urn(&transforms[*id]));
        reading.steps = order.into_iter().rev().filter(is_step).collect();
        let mut stage = Stage {
            nodes: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            data_endpoint: String::new(),
            state_endpoint: descriptor
                .state_api_service_descriptor
                .as_ref()
                .map(|it| it.url.clone()),
        };
        for id in having(SOURCE)
            .into_iter()
            .chain(reading.sinks.iter().copied())
        {
            let remote: beam::RemoteGrpcPort = payload(transforms[id].spec.as_ref())?;
            let (port, coder) = ((id.clone(), None), reading.coder(&remote.coder_id)?);
            stage.data_endpoint = remote.api_service_descriptor.unwrap_or_default().url;
            match urn(&transforms[id]) {
                SOURCE => stage
                    .inputs
                    .push((port, coder, Purpose::Elements(reading.routes(id)?))),
                _ => stage.outputs.push((port, coder)),
            }
        }
        for (node, &id) in reading.steps.iter().enumerate() {
            let transform = &transforms[id];
            let (own, families) = if urn(transform) == WINDOW_INTO {
                (
                    payload::<beam::WindowIntoPayload>(transform.spec.as_ref())?.window_fn,
                    Default::default(),
                )
            } else {
                let par_do: beam::ParDoPayload = payload(transform.spec.as_ref())?;
                (par_do.do_fn, par_do.timer_family_specs)
            };
            for alarm in Alarm::ALL {
                if let Some(spec) = families.get(&family(alarm)) {
                    let (port, coder) = (
                        (id.clone(), Some(family(alarm))),
                        reading.coder(&spec.timer_family_coder_id)?,
                    );
                    stage.outputs.push((port.clone(), coder.clone()));
                    stage
                        .inputs
                        .push((port, coder, Purpose::Timers(node, alarm)));
                }
            }
            let step = payload::<u64>(own.as_ref())? as usize;
            let sides = &program
                .steps
                .get(step)
                .ok_or_else(|| unexpected("an unknown step"))?
                .sides;
            let sides = (0..sides.len())
                .map(|side| reading.coders_of(transform.inputs.get(&side_id(side))));
            stage.nodes.push(Node {
                id: id.clone(),
                routes: reading.routes(id)?,
                input: reading.coders_of(main_inputs(transform).next())?,
                sides: sides.collect::<Result<_>>()?,
                step,
            });
        }
        Ok(stage)
    }

    pub fn fused(&self) -> Vec<Fused> {
        let fused = |node: &Node| {
            let steps = node.routes.iter().filter_map(|route| match route {
                Route::Step(next) => Some(*next),
                _ => None,
            });
            let consumers: Vec<usize> = steps.collect();
            Fused {
                step: node.step,
                is_output: consumers.len() < node.routes.len(),
                consumers,
            }
        };
        self.nodes.iter().map(fused).collect()
    }
}
