//! Processes one bundle: takes its elements and timers to the steps, and theirs to the runner.

use super::data::{Chunk, Plane};
use super::split::{self, Progress, Restricted};
use super::stage::{Purpose, Route, Stage};
use super::state::{Pending, Store};
use crate::grpc::unexpected;
use crate::translate::{STATE, family, side_id};
use crate::values::{self, decode_all, encoded, mismatch};
use beam_model_rs::v1::state_request::Request;
use beam_model_rs::v1::{self as beam, DelayedBundleApplication, state_key};
use beamcell::extension::portable::{
    Alarm, Bundle, Channel, Claims, Datum, Outcome, Processor, Setting,
};
use beamcell::{Context, Interval, Pane, Result};
use beamcell_coders::{self as coders, Coder, Stamp, Timer, Value};
use std::cell::RefCell;
use std::sync::Arc;

/// Output goes to the runner in chunks of about this size.
const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct Instruction<'a> {
    pub id: &'a str,
    pub stage: &'a Stage,
    pub plane: &'a Plane,
    pub store: Option<&'a Store>,
    pub progress: &'a Progress,
}

struct Running<'a> {
    at: Instruction<'a>,
    /// One for each output.
    buffers: RefCell<Vec<Vec<u8>>>,
    writes: RefCell<Vec<Pending>>,
    residuals: RefCell<Vec<DelayedBundleApplication>>,
}

/// What has come of one input, and is not yet a whole element.
#[derive(Clone, Default)]
struct Partial {
    bytes: Vec<u8>,
    /// Decoding starts again from the element's start, so it waits until there is twice as much.
    wanted: usize,
    has_ended: bool,
}

pub(super) fn process(
    at: Instruction<'_>,
    processor: &Processor,
) -> Result<(Outcome, Vec<DelayedBundleApplication>)> {
    let (mut inbox, inputs) = (at.plane.listen(at.id)?, &at.stage.inputs);
    let running = Running {
        buffers: RefCell::new(vec![Vec::new(); at.stage.outputs.len()]),
        writes: RefCell::default(),
        residuals: RefCell::default(),
        at,
    };
    let (bundle, mut partials) = (
        processor.start(&running)?,
        vec![Partial::default(); inputs.len()],
    );
    while partials.iter().any(|it| !it.has_ended) {
        let chunk = inbox
            .blocking_recv()
            .ok_or_else(|| running.at.plane.end())?;
        let place = inputs.iter().position(|it| it.0 == chunk.port);
        let place = place.ok_or_else(|| unexpected("data for an unknown transform"))?;
        let ((_, coder, purpose), partial) = (&inputs[place], &mut partials[place]);
        partial.bytes.extend(chunk.bytes);
        partial.has_ended |= chunk.is_last;
        let mut rest = &partial.bytes[..];
        while !rest.is_empty() && (rest.len() >= partial.wanted || partial.has_ended) {
            let mut after = rest;
            match coder.decode(&mut after) {
                Err(coders::Error::Incomplete) if !partial.has_ended => {
                    partial.wanted = 2 * rest.len()
                }
                value => {
                    running.take(&bundle, purpose, value.map_err(mismatch)?)?;
                    (rest, partial.wanted) = (after, 0);
                }
            }
        }
        partial.bytes = rest.to_vec();
    }
    running.at.progress.close();
    running.at.plane.forget(running.at.id);
    let outcome = bundle.finish()?;
    running
        .writes
        .take()
        .into_iter()
        .try_for_each(|it| it.wait().map(drop))?;
    running.flush(true)?;
    Ok((outcome, running.residuals.take()))
}

impl Running<'_> {
    fn take(&self, bundle: &Bundle<'_>, purpose: &Purpose, value: Value) -> Result<()> {
        match (purpose, value) {
            (Purpose::Elements(_), _) if !self.at.progress.claim() => Ok(()),
            (Purpose::Elements(routes), Value::Windowed(value, stamp)) => {
                self.route(Some(bundle), routes, *value, &stamp)
            }
            (&Purpose::Timers(node, alarm), Value::Timer(timer)) => {
                let (key, Some((fires, hold, pane))) = (values::bytes(timer.key)?, timer.setting)
                else {
                    return Ok(());
                };
                timer.windows.iter().try_for_each(|window| {
                    let context = values::context(hold, window, pane);
                    bundle.ring(
                        node,
                        (alarm, values::timer_due(fires)),
                        key.clone(),
                        context,
                    )
                })
            }
            _ => Err(unexpected("an element with no window")),
        }
    }

    /// Without the bundle, the value is a step's output, which the steps that follow have had.
    fn route(
        &self,
        bundle: Option<&Bundle<'_>>,
        routes: &[Route],
        value: Value,
        stamp: &Stamp,
    ) -> Result<()> {
        for (route, value) in routes.iter().zip(std::iter::repeat_n(value, routes.len())) {
            match (route, bundle) {
                (&Route::Output(output), _) => {
                    self.write(output, &Value::Windowed(value.into(), stamp.clone()))?
                }
                (Route::Restrict(next), _) => {
                    let restriction = values::bytes(value.clone())?;
                    self.route(bundle, next, split::restricted(value, restriction), stamp)?;
                }
                (Route::Size(next), _) => self.route(bundle, next, split::sized(value), stamp)?,
                (&Route::Step(node), Some(bundle)) => {
                    let datum = values::datum(value)?;
                    // Where the watermark passes a window's end and its expiry at once, Flink fires for
                    // both. A window's first pane is never empty.
                    if matches!(&datum, Datum::Group(_, all) if all.is_empty() && stamp.pane.is_first)
                    {
                        continue;
                    }
                    let copies = std::iter::repeat_n(datum, stamp.windows.len());
                    for (window, datum) in stamp.windows.iter().zip(copies) {
                        bundle.push(
                            node,
                            values::context(stamp.timestamp, window, stamp.pane),
                            datum,
                        )?;
                    }
                }
                (Route::Step(_), None) => {}
                (&Route::Read(node), Some(bundle)) => self.read(bundle, node, value, stamp)?,
                (Route::Read(_), None) => {
                    return Err(unexpected("a read that is fused with its splitting"));
                }
            }
        }
        Ok(())
    }

    fn read(&self, bundle: &Bundle<'_>, node: usize, value: Value, stamp: &Stamp) -> Result<()> {
        let [restricted, _size] = values::parts(value)?;
        let [element, state] = values::parts(restricted)?;
        let [restriction, _estimator] = values::parts(state)?;
        let element = Restricted::new(&self.at.stage.nodes[node], element, stamp.clone());
        let claims = Arc::<Claims>::default();
        self.at
            .progress
            .set_reading(Some((element.clone(), claims.clone())));
        let residual = bundle.read(node, &values::bytes(restriction)?, &claims);
        self.at.progress.set_reading(None);
        if let Some(rest) = residual? {
            let rest = element.with(rest.restriction, Some(values::millis(rest.watermark)))?;
            self.residuals.borrow_mut().push(split::at_once(rest));
        }
        Ok(())
    }

    fn write(&self, output: usize, value: &Value) -> Result<()> {
        let mut buffers = self.buffers.borrow_mut();
        self.at.stage.outputs[output]
            .1
            .encode(value, &mut buffers[output])
            .map_err(mismatch)?;
        let is_full = buffers[output].len() >= CHUNK_BYTES;
        drop(buffers);
        if is_full { self.flush(false) } else { Ok(()) }
    }

    fn flush(&self, is_last: bool) -> Result<()> {
        let mut chunks = Vec::new();
        for ((port, _), buffer) in self
            .at
            .stage
            .outputs
            .iter()
            .zip(self.buffers.borrow_mut().iter_mut())
        {
            let chunk = |bytes, is_last| Chunk {
                port: port.clone(),
                bytes,
                is_last,
            };
            chunks.extend((!buffer.is_empty()).then(|| chunk(std::mem::take(buffer), false)));
            chunks.extend(is_last.then(|| chunk(Vec::new(), true)));
        }
        self.at.plane.send(self.at.id, chunks)
    }

    fn store(&self) -> Result<&Store> {
        self.at
            .store
            .ok_or_else(|| unexpected("no endpoint for state"))
    }

    fn get(&self, key: &state_key::Type, coder: &Coder) -> Result<Vec<Vec<u8>>> {
        let all = decode_all(coder, &self.store()?.get(self.at.id, key)?)?;
        all.into_iter().map(values::bytes).collect()
    }

    fn state_key(&self, node: usize, key: &[u8], window: Interval) -> Result<state_key::Type> {
        let node = &self.at.stage.nodes[node];
        Ok(state_key::Type::BagUserState(state_key::BagUserState {
            transform_id: node.id.clone(),
            user_state_id: STATE.into(),
            window: encoded(&node.input[1], &Value::Window(values::window(window)))?,
            key: encoded(&Coder::Bytes, &Value::Bytes(key.into()))?,
        }))
    }
}

impl Channel for Running<'_> {
    fn output(&self, node: usize, context: Context, datum: Datum) -> Result<()> {
        self.route(
            None,
            &self.at.stage.nodes[node].routes,
            values::value(datum),
            &values::stamp(context),
        )
    }

    fn side_input(&self, node: usize, side: usize, window: Interval) -> Result<Vec<Vec<u8>>> {
        let node = &self.at.stage.nodes[node];
        let [coder, window_coder] = &node.sides[side];
        let key = state_key::Type::IterableSideInput(state_key::IterableSideInput {
            transform_id: node.id.clone(),
            side_input_id: side_id(side),
            window: encoded(window_coder, &Value::Window(values::window(window)))?,
        });
        self.get(&key, coder)
    }

    fn read_state(&self, node: usize, key: &[u8], window: Interval) -> Result<Option<Vec<u8>>> {
        Ok(self
            .get(&self.state_key(node, key, window)?, &Coder::Bytes)?
            .pop())
    }

    fn write_state(
        &self,
        node: usize,
        key: &[u8],
        window: Interval,
        state: Option<Vec<u8>>,
    ) -> Result<()> {
        let (key, store, mut writes) = (
            self.state_key(node, key, window)?,
            self.store()?,
            self.writes.borrow_mut(),
        );
        writes.push(store.ask(self.at.id, &key, Request::Clear(beam::StateClearRequest {}))?);
        if let Some(state) = state {
            let data = encoded(&Coder::Bytes, &Value::Bytes(state))?;
            writes.push(store.ask(
                self.at.id,
                &key,
                Request::Append(beam::StateAppendRequest { data }),
            )?);
        }
        Ok(())
    }

    fn set_alarm(
        &self,
        node: usize,
        alarm: Alarm,
        key: &[u8],
        window: Interval,
        to: Option<Setting>,
    ) -> Result<()> {
        let port = (self.at.stage.nodes[node].id.clone(), Some(family(alarm)));
        let output = self.at.stage.outputs.iter().position(|it| it.0 == port);
        let setting = |it: Setting| {
            (
                values::timer_millis(it.due),
                values::millis(it.hold),
                values::pane(Pane::default()),
            )
        };
        let timer = Timer {
            key: Value::Bytes(key.into()),
            tag: Vec::new(),
            windows: vec![values::window(window)],
            setting: to.map(setting),
        };
        self.write(
            output.ok_or_else(|| unexpected("no timer family"))?,
            &Value::Timer(timer.into()),
        )
    }
}
