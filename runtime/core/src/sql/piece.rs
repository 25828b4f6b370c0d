//! A query's plan, as a tree of the engine's steps.

use super::convert::ToFrames;
use super::extension::{Groups, Import, Origin, Rowwise, Start, Whole};
use super::steps::{Grouped, InOrder, Mapping, Side};
use crate::graph::Transform;
use crate::schema::DataType;
use crate::windows::shape::Shape;
use crate::{Interval, Timestamp, Window};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_128;

/// One of a query's inputs.
#[derive(Clone)]
pub struct Table {
    pub name: String,
    pub origin: Origin,
    /// Whether its elements are in memory, or are text that has to be parsed and would fit there. All their
    /// columns are then worth keeping for later queries.
    pub is_cached: bool,
    pub(super) input: usize,
    pub(super) shape: Shape,
    pub(super) data_type: DataType,
    /// Whether `data_type` was found by looking at every element.
    pub(super) is_observed: bool,
}

impl Table {
    /// Whether it is bounded and in the global window.
    pub fn is_plain(&self) -> bool {
        self.shape.is_plain()
    }

    /// Its rows, with at least these columns. `import` is not needed for another query's result.
    pub fn read(&self, columns: Vec<String>, frame_rows: usize, import: Import) -> Piece {
        let id = xxh3_128(format!("{columns:?}").as_bytes());
        let convert = ToFrames::new(self, columns, frame_rows, import);
        Piece {
            kind: Kind::Table(self.input, id, Arc::new(convert)),
            inputs: Vec::new(),
            shape: self.shape.clone(),
            has_own_window: false,
        }
    }
}

#[derive(Clone)]
pub struct Piece {
    pub(super) kind: Kind,
    pub(super) inputs: Vec<Piece>,
    pub(super) shape: Shape,
    has_own_window: bool,
}

#[derive(Clone)]
pub(super) enum Kind {
    /// Which input it is, and a number that is the same wherever the same columns of it are read.
    Table(usize, u128, Arc<ToFrames>),
    Step(Transform),
}

impl Piece {
    /// It has the shape of its last input.
    fn new(transform: Transform, inputs: Vec<Piece>) -> Piece {
        let last = inputs.last();
        Piece {
            kind: Kind::Step(transform),
            shape: last.map_or(Shape::plain(), |last| last.shape.clone()),
            has_own_window: last.is_some_and(|last| last.has_own_window),
            inputs,
        }
    }

    pub fn whole(inputs: Vec<Piece>, whole: Arc<dyn Whole>) -> Piece {
        Piece::new(Transform::Whole(whole), inputs)
    }

    /// A piece that runs on every worker.
    pub fn map(self, start: Start<dyn Rowwise>) -> Piece {
        Piece::new(Transform::ParDo(Arc::new(Mapping(start))), vec![self])
    }

    /// The same, for one that places rows in these windows. The trigger and lateness stay the input's.
    pub fn window_into(self, window: &Window, start: Start<dyn Rowwise>) -> Piece {
        let mut piece = self.map(start);
        piece.shape.window.assigner = window.assigner.clone();
        piece.shape.window.is_merged = false;
        piece.has_own_window = true;
        piece
    }

    /// A piece with one instance, which takes each round's inputs one after another, in order. So a plain
    /// input comes whole before any that follows it.
    pub fn in_order(inputs: Vec<Piece>, start: Start<dyn Rowwise>) -> Piece {
        let transform = Transform::Stateful(Arc::new(InOrder(start)));
        Piece::new(transform, Piece::with_sides(inputs))
    }

    /// Fails, with the reason, unless the inputs have the same windows.
    pub fn flatten(inputs: Vec<Piece>) -> Result<Piece, String> {
        let shapes: Vec<&Shape> = inputs.iter().map(|input| &input.shape).collect();
        let shape = Shape::of(&Transform::Flatten, &shapes)?;
        let piece = Piece::new(Transform::Flatten, inputs);
        Ok(Piece { shape, ..piece })
    }

    /// Fails, with the reason, unless the inputs can be flattened and then grouped.
    pub fn group(inputs: Vec<Piece>, start: Start<dyn Groups>) -> Result<Piece, String> {
        let input = match <[Piece; 1]>::try_from(Piece::with_sides(inputs)) {
            Ok([only]) => only,
            Err(several) => Piece::flatten(several)?,
        };
        let shape = input.shape.grouped()?;
        let piece = Piece::new(Transform::Stateful(Arc::new(Grouped(start))), vec![input]);
        Ok(Piece { shape, ..piece })
    }

    fn with_sides(inputs: Vec<Piece>) -> Vec<Piece> {
        if inputs.len() == 1 {
            return inputs;
        }
        let marked =
            |(side, input)| Piece::new(Transform::ParDo(Arc::new(Side(side))), vec![input]);
        inputs.into_iter().enumerate().map(marked).collect()
    }

    /// Whether it is a stream with no windows, whose rows never stop coming.
    pub fn is_endless(&self) -> bool {
        self.shape.is_stream && self.shape.window.is_global()
    }

    /// Whether a grouping of it can emit several panes for a window.
    pub fn has_many_panes(&self) -> bool {
        self.shape.has_many_panes()
    }

    /// Whether it is in windows that a grouping has yet to merge.
    pub fn merges(&self) -> bool {
        self.shape.window.merges()
    }

    pub(super) fn own_window(&self) -> Option<Window> {
        self.has_own_window.then(|| self.shape.window.clone())
    }
}

impl Window {
    /// Appends the windows of an element, the earliest first.
    #[doc(hidden)]
    pub fn assign(&self, time: Timestamp, windows: &mut Vec<Interval>) {
        self.assigner.assign(time, windows);
    }
}
