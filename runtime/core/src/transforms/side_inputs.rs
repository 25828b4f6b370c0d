//! Steps that look things up in another collection.

use crate::engine::emitter::Outlet;
use crate::engine::failure::{Stop, stop};
use crate::engine::side_input::{Built, ViewFn};
use crate::graph::{self, NodeId, Transform};
use crate::{Element, Emitter, Error, Interval, Key, PCollection, Result};
use std::collections::HashMap;
use std::sync::Arc;

type Pick<V> = Arc<dyn Fn(&[Built]) -> Arc<V> + Send + Sync>;

/// A collection as a value of type `V`, held in memory, for [`map_with`](PCollection::map_with) and
/// the like. An element sees the window of it that the end of its own window is in.
pub struct SideInput<V> {
    views: Vec<(NodeId, ViewFn)>,
    pick: Pick<V>,
}

impl<V> Clone for SideInput<V> {
    fn clone(&self) -> Self {
        SideInput {
            views: self.views.clone(),
            pick: self.pick.clone(),
        }
    }
}

impl<V: Send + Sync + 'static> SideInput<V> {
    fn of<T: 'static>(
        collection: PCollection<T>,
        build: impl Fn(&mut Vec<T>, bool) -> Result<V, String> + Send + Sync + 'static,
    ) -> Self {
        let view_fn: ViewFn = Arc::new(move |elements, changes| {
            let view = build(elements.typed_mut(), changes).map_err(Error::Step)?;
            Ok(Arc::new(view))
        });
        let pick = |built: &[Built]| built[0].clone().downcast().expect("the view has its type");
        SideInput {
            views: vec![(collection.node, view_fn)],
            pick: Arc::new(pick),
        }
    }

    /// Both side inputs, as a pair.
    pub fn and<W: Send + Sync + 'static>(self, other: SideInput<W>) -> SideInput<(Arc<V>, Arc<W>)> {
        let (first, second, count) = (self.pick, other.pick, self.views.len());
        SideInput {
            views: [self.views, other.views].concat(),
            pick: Arc::new(move |built| {
                Arc::new((first(&built[..count]), second(&built[count..])))
            }),
        }
    }
}

fn only<T: Clone>(all: &mut Vec<T>, changes: bool) -> Result<Option<T>, String> {
    match all.len() {
        count if changes => {
            all.drain(..count.saturating_sub(1));
            Ok(all.last().cloned())
        }
        count @ 2.. => Err(format!("a singleton side input has {count} elements")),
        _ => Ok(all.pop()),
    }
}

fn every<T: Clone>(all: &mut Vec<T>, changes: bool) -> Vec<T> {
    match changes {
        true => all.clone(),
        false => std::mem::take(all),
    }
}

impl<T> PCollection<T> {
    /// Its one element, or a stream's latest. None, or several, is an error.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1, 3]);
    /// let total = xs.sum_globally().as_singleton();
    /// assert_eq!(xs.map_with(total, |x, total| total - x).to_vec()?, [3, 1]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    pub fn as_singleton(self) -> SideInput<T>
    where
        T: Element,
    {
        let missing = "a singleton side input is empty; `as_singleton_or` takes a default";
        SideInput::of(self, move |all, changes| {
            only(all, changes)?.ok_or(missing.into())
        })
    }

    /// Like [`as_singleton`](Self::as_singleton), with a value for windows that have none.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1, 3]);
    /// let factor = xs.filter(|&x| x > 5).as_singleton_or(10);
    /// assert_eq!(xs.map_with(factor, |x, factor| x * factor).to_vec()?, [10, 30]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    pub fn as_singleton_or(self, default: T) -> SideInput<T>
    where
        T: Element,
    {
        SideInput::of(self, move |all, changes| {
            Ok(only(all, changes)?.unwrap_or(default.clone()))
        })
    }

    /// All its elements, as a side input.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1, 3]);
    /// assert_eq!(xs.map_with(xs.as_list(), |_, all| all.len()).to_vec()?, [2, 2]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    pub fn as_list(self) -> SideInput<Vec<T>>
    where
        T: Element,
    {
        SideInput::of(self, |all, changes| Ok(every(all, changes)))
    }

    /// [`flat_map_into`](Self::flat_map_into) with a side input.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1, 3]);
    /// let sums = xs.flat_map_with(xs.as_list(), |x, all, out| out.emit_all(all.iter().map(|y| x + y)));
    /// assert_eq!(sums.to_vec()?, [2, 4, 4, 6]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map_with<V, U, F>(self, side: SideInput<V>, f: F) -> PCollection<U>
    where
        T: 'static,
        V: Send + Sync + 'static,
        U: Element,
        F: Fn(T, &V, &mut Emitter<U>) + Send + Sync + 'static,
    {
        let _folded = graph::Composite::open("flat_map_with");
        let (gate, pick) = (
            PCollection::<T>::new(add_gate(self.node, side.views)),
            side.pick,
        );
        gate.per_batch(
            "flat_map_with",
            super::element_wise::OPAQUE,
            move |input, out| {
                let runs = input.runs_of_windows();
                let views: Vec<_> = runs
                    .map(|(window, rows)| (pick(&views_of(&out, window)), rows.len()))
                    .collect();
                let mut out = Emitter::new(out, &input.stamps);
                let mut elements = input.elements.typed_mut::<T>().drain(..);
                for (view, count) in views {
                    for element in elements.by_ref().take(count) {
                        f(element, &view, &mut out);
                        out.next_input();
                    }
                }
                out.finish();
            },
        )
    }

    /// [`map`](Self::map) with a side input.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1.0, 3.0]);
    /// let centred = xs.map_with(xs.mean_globally().as_singleton(), |x, mean| x - mean);
    /// assert_eq!(centred.to_vec()?, [-1.0, 1.0]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn map_with<V, U, F>(self, side: SideInput<V>, f: F) -> PCollection<U>
    where
        T: 'static,
        V: Send + Sync + 'static,
        U: Element,
        F: Fn(T, &V) -> U + Send + Sync + 'static,
    {
        let _folded = graph::Composite::open("map_with");
        self.flat_map_with(side, move |element, view, out| out.emit(f(element, view)))
    }

    /// [`filter`](Self::filter) with a side input.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1, 3]);
    /// let greatest = xs.max_globally().as_singleton();
    /// assert_eq!(xs.filter_with(greatest, |x, greatest| x < greatest).to_vec()?, [1]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn filter_with<V, F>(self, side: SideInput<V>, keep: F) -> PCollection<T>
    where
        T: Element,
        V: Send + Sync + 'static,
        F: Fn(&T, &V) -> bool + Send + Sync + 'static,
    {
        let _folded = graph::Composite::open("filter_with");
        self.flat_map_with(side, move |element, view, out| {
            if keep(&element, view) {
                out.emit(element);
            }
        })
    }

    /// The same elements, after all that comes before has run. The steps after it divide them among
    /// the workers anew, which helps after a step that makes very many elements of few.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let many = Pipeline::new().create([1000]).flat_map(|n| 0..n).reshuffle();
    /// assert_eq!(many.count_globally().to_vec()?, [1000]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn reshuffle(self) -> PCollection<T> {
        PCollection::new(graph::add_same("reshuffle", &[self.node], Transform::Gate))
    }
}

impl<K, V> PCollection<(K, V)> {
    /// A key that occurs twice is an error, except on a stream, where the later value counts.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let p = Pipeline::new();
    /// let prices = p.create([('a', 5)]).as_map();
    /// assert_eq!(p.create(['a']).map_with(prices, |it, prices| prices[&it]).to_vec()?, [5]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    pub fn as_map(self) -> SideInput<HashMap<K, V>>
    where
        K: Key,
        V: Element,
    {
        SideInput::of(self, |all, changes| {
            let (count, map) = (all.len(), HashMap::from_iter(std::mem::take(all)));
            if changes {
                all.extend(map.clone());
            }
            let repeated = "a map side input has a key twice; `as_multimap` keeps every value";
            if map.len() == count || changes {
                Ok(map)
            } else {
                Err(repeated.into())
            }
        })
    }

    /// Each key with all its values, as a side input.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let p = Pipeline::new();
    /// let bids = p.create([('a', 5), ('a', 6)]).as_multimap();
    /// assert_eq!(p.create(['a']).map_with(bids, |it, bids| bids[&it].len()).to_vec()?, [2]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    pub fn as_multimap(self) -> SideInput<HashMap<K, Vec<V>>>
    where
        K: Key,
        V: Element,
    {
        SideInput::of(self, |all, changes| {
            let mut map = HashMap::<K, Vec<V>>::new();
            every(all, changes)
                .into_iter()
                .for_each(|(key, value)| map.entry(key).or_default().push(value));
            Ok(map)
        })
    }
}

#[track_caller]
#[inline(never)]
fn add_gate(main: NodeId, views: Vec<(NodeId, ViewFn)>) -> NodeId {
    let mut inputs = Vec::new();
    for (side, view_fn) in views {
        inputs.push(graph::add_same(
            "side input",
            &[side],
            Transform::View(view_fn),
        ));
    }
    inputs.push(main);
    graph::add_same("wait for side inputs", &inputs, Transform::Gate)
}

#[inline(never)]
fn views_of(out: &Outlet<'_>, window: Interval) -> Vec<Built> {
    let built = out.downstream.views(out.step, window);
    built.unwrap_or_else(|error| stop(Stop::Failed(error)))
}
