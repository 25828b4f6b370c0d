//! How far a bundle has come, and the part of it that a runner can take back for another worker.

use super::stage::Node;
use crate::translate::{MAIN, OUTPUT};
use crate::values::{encoded, proto_time};
use beam_model_rs::v1::process_bundle_split_request::DesiredSplit;
use beam_model_rs::v1::process_bundle_split_response::ChannelSplit;
use beam_model_rs::v1::{BundleApplication, DelayedBundleApplication, ProcessBundleSplitResponse};
use beamcell::Result;
use beamcell::extension::portable::Claims;
use beamcell_coders::{Coder, Stamp, Value};
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Progress {
    place: Mutex<Place>,
}

#[derive(Default)]
struct Place {
    /// How many of the runner's elements have been started.
    started: i64,
    /// The first that the runner has taken back.
    stop: Option<i64>,
    reading: Option<(Restricted, Arc<Claims>)>,
}

/// The element of a splittable step, which can be given any restriction.
#[derive(Clone)]
pub(super) struct Restricted {
    pub transform: String,
    coder: Coder,
    element: Value,
    stamp: Stamp,
}

pub(super) fn restricted(element: Value, restriction: Vec<u8>) -> Value {
    Value::pair(
        element,
        Value::pair(Value::Bytes(restriction), Value::Bytes(Vec::new())),
    )
}

pub(super) fn sized(restricted: Value) -> Value {
    Value::pair(restricted, Value::Double(1.0))
}

impl Restricted {
    pub fn new(node: &Node, element: Value, stamp: Stamp) -> Restricted {
        Restricted {
            transform: node.id.clone(),
            coder: Coder::Windowed(Box::new(node.input.clone())),
            element,
            stamp,
        }
    }

    pub fn with(&self, restriction: Vec<u8>, watermark: Option<i64>) -> Result<BundleApplication> {
        let value = sized(restricted(self.element.clone(), restriction));
        Ok(BundleApplication {
            transform_id: self.transform.clone(),
            input_id: MAIN.into(),
            element: encoded(
                &self.coder,
                &Value::Windowed(value.into(), self.stamp.clone()),
            )?,
            output_watermarks: watermark
                .map(|it| (OUTPUT.into(), proto_time(it)))
                .into_iter()
                .collect(),
            ..Default::default()
        })
    }
}

pub(super) fn at_once(application: BundleApplication) -> DelayedBundleApplication {
    DelayedBundleApplication {
        application: Some(application),
        requested_time_delay: None,
    }
}

impl Progress {
    /// Whether the next element is still this bundle's.
    pub fn claim(&self) -> bool {
        let mut place = self.place.lock();
        let is_ours = place.stop.is_none_or(|stop| place.started < stop);
        place.started += i64::from(is_ours);
        is_ours
    }

    pub fn started(&self) -> i64 {
        self.place.lock().started
    }

    /// Nothing can be taken back from here on.
    pub fn close(&self) {
        let mut place = self.place.lock();
        place.stop = Some(place.started);
    }

    pub fn set_reading(&self, reading: Option<(Restricted, Arc<Claims>)>) {
        self.place.lock().reading = reading;
    }

    /// Gives up whole elements if any are left, and else a part of the one that is being read.
    pub fn split(&self, source: &str, wish: &DesiredSplit) -> Result<ProcessBundleSplitResponse> {
        let (mut place, mut answer) = (self.place.lock(), ProcessBundleSplitResponse::default());
        let (started, fraction) = (place.started, wish.fraction_of_remainder);
        let end = place
            .stop
            .unwrap_or(i64::MAX)
            .min(wish.estimated_input_elements.max(started));
        let is_allowed =
            |at| wish.allowed_split_points.is_empty() || wish.allowed_split_points.contains(&at);
        let wanted = (started + ((end - started) as f64 * fraction) as i64).max(1);
        let mut split = ChannelSplit {
            transform_id: source.into(),
            last_primary_element: started - 2,
            first_residual_element: started,
        };
        if let Some(stop) = (wanted..end).find(|&at| is_allowed(at)) {
            (split.last_primary_element, split.first_residual_element) = (stop - 1, stop);
        } else if let Some((element, claims)) = &place.reading
            && is_allowed(started - 1)
            && is_allowed(started)
            && let Some([kept, given]) = claims.give_up(fraction)
        {
            answer.primary_roots.push(element.with(kept, None)?);
            answer
                .residual_roots
                .push(at_once(element.with(given, None)?));
        } else {
            return Ok(answer);
        }
        place.stop = Some(split.first_residual_element);
        answer.channel_splits.push(split);
        Ok(answer)
    }
}
