//! Steps with several outputs. Each is one step that tags its elements, and one that picks each tag.

use super::element_wise::FORK;
use crate::graph::Composite;
use crate::{Element, Emitter, PCollection};
use serde::{Deserialize, Serialize};
use std::fmt::Display;

/// Takes the outputs of [`fork`](PCollection::fork).
pub struct Outputs<'a, 'b, A, B>(&'a mut Emitter<'b, Result<A, B>>);

impl<A: 'static, B: 'static> Outputs<'_, '_, A, B> {
    /// Adds an element to the first collection.
    pub fn first(&mut self, element: A) {
        self.0.emit(Ok(element));
    }

    /// Adds an element to the second collection.
    pub fn second(&mut self, element: B) {
        self.0.emit(Err(element));
    }
}

/// An element that a step returned an error for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeadLetter<T> {
    /// The step's input.
    pub element: T,
    /// The error's message.
    pub error: String,
}

impl<T> PCollection<T> {
    /// A step with two outputs of any types. It runs once for both. For more, fork one again.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let (small, names) = Pipeline::new().create([1, 20]).fork(|x, out| match x {
    ///     0..10 => out.first(x),
    ///     _ => out.second(format!("#{x}")),
    /// });
    /// assert_eq!((small.to_vec()?, names.to_vec()?), (vec![1], vec!["#20".to_string()]));
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn fork<A, B, F>(self, f: F) -> (PCollection<A>, PCollection<B>)
    where
        T: 'static,
        A: Element,
        B: Element,
        F: Fn(T, &mut Outputs<A, B>) + Send + Sync + 'static,
    {
        self.fork_as("fork", f)
    }

    #[track_caller]
    #[inline]
    fn fork_as<A, B, F>(self, label: &str, f: F) -> (PCollection<A>, PCollection<B>)
    where
        T: 'static,
        A: Element,
        B: Element,
        F: Fn(T, &mut Outputs<A, B>) + Send + Sync + 'static,
    {
        let tagged = self.per_element(label, FORK, move |element, out| {
            f(element, &mut Outputs(out))
        });
        let first = tagged.flat_map(Result::ok).named("first output");
        (first, tagged.flat_map(Result::err).named("second output"))
    }

    /// Gives the closure's results, and apart from them the elements that it returned an error for.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let texts = Pipeline::new().create(["1", "x"].map(String::from));
    /// let (numbers, failed) = texts.try_map(|text| text.parse::<i32>());
    /// assert_eq!((numbers.to_vec()?, &*failed.to_vec()?[0].element), (vec![1], "x"));
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn try_map<U, E, F>(self, f: F) -> (PCollection<U>, PCollection<DeadLetter<T>>)
    where
        T: Element,
        U: Element,
        E: Display,
        F: Fn(&T) -> Result<U, E> + Send + Sync + 'static,
    {
        self.fork_as("try_map", move |element, out| match f(&element) {
            Ok(output) => out.first(output),
            Err(error) => out.second(DeadLetter {
                error: error.to_string(),
                element,
            }),
        })
    }

    /// Divides the elements among `N` collections, by the position that the closure gives.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let [even, odd] = Pipeline::new().create(0..4).partition(|x| x % 2);
    /// assert_eq!((even.to_vec()?, odd.to_vec()?), (vec![0, 2], vec![1, 3]));
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn partition<const N: usize, F>(self, position_of: F) -> [PCollection<T>; N]
    where
        T: Element,
        F: Fn(&T) -> usize + Send + Sync + 'static,
    {
        let tagged = self.per_element("partition", FORK, move |element, out| {
            let position = position_of(&element);
            if position >= N {
                super::fail(format!("there is no partition {position} among {N}"));
            }
            out.emit((position, element));
        });
        let mut parts = [self; N];
        for (index, part) in parts.iter_mut().enumerate() {
            let picked =
                tagged.flat_map(move |(position, element)| (position == index).then_some(element));
            *part = picked.named(format!("partition {index}"));
        }
        parts
    }

    /// Builds several steps as one, which the graph shows folded under `name`.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let total = Pipeline::new().create([1, 2]).apply("sum of squares", |xs| xs.map(|x| x * x).sum_globally());
    /// assert_eq!(total.to_vec()?, [5]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    pub fn apply<R>(self, name: &str, build: impl FnOnce(Self) -> R) -> R {
        let _folded = Composite::of_user(name);
        build(self)
    }
}
