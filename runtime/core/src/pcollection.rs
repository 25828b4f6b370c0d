//! Handles to collections. The transforms are in `transforms`.

use crate::graph::{GRAPH, NodeId, Transform};
use crate::{Pipeline, Query, Result};
use std::fmt;
use std::marker::PhantomData;

/// A handle to an immutable collection of `T`. Nothing is computed until a result is asked for.
///
/// Its methods are the transforms and the sinks. A transform leaves it as it is, and gives a new
/// collection. The handle is `Copy`, so any number of steps can read it.
pub struct PCollection<T> {
    pub(crate) node: NodeId,
    element: PhantomData<fn() -> T>,
}

/// A handle to a collection of any element type.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct AnyCollection(pub(crate) NodeId);

impl<T> Clone for PCollection<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for PCollection<T> {}

impl<T> fmt::Debug for PCollection<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::display::short_type_name(
            std::any::type_name::<Self>(),
        ))
    }
}

impl<T> PCollection<T> {
    pub(crate) fn new(node: NodeId) -> Self {
        PCollection {
            node,
            element: PhantomData,
        }
    }

    /// Names the step that made this collection, for the graph and for errors.
    pub fn named(self, name: impl AsRef<str>) -> Self {
        self.erased().rename(name.as_ref());
        self
    }

    /// The pipeline that it belongs to.
    #[track_caller]
    pub fn pipeline(self) -> Pipeline {
        self.erased().pipeline()
    }

    /// Whether it is unbounded.
    pub fn is_stream(self) -> bool {
        self.erased().is_stream()
    }

    /// The same handle without its element type, to keep beside handles of other types.
    pub fn erased(self) -> AnyCollection {
        AnyCollection(self.node)
    }

    /// The builder behind [`show!`](crate::show) and `collect!`: `counts.query().n(5).show()?`.
    pub fn query(self) -> Query {
        Query::default().and("", &self)
    }

    /// Computes the collection, and gives the figures that the steps up to it reported.
    pub fn metrics(self) -> Result<crate::Metrics> {
        self.query().metrics()
    }

    /// Computes the collection, and gives its elements. Refuses a stale one.
    pub fn to_vec(self) -> Result<Vec<T>>
    where
        T: 'static,
    {
        self.to_vec_with(std::convert::identity)
    }

    /// Like [`to_vec`](Self::to_vec), with options: `words.to_vec_with(|it| it.n(5))`.
    pub fn to_vec_with(self, options: impl FnOnce(Query) -> Query) -> Result<Vec<T>>
    where
        T: 'static,
    {
        let mut elements = Vec::new();
        options(self.query()).elements()?.swap(&mut elements);
        Ok(elements)
    }
}

impl AnyCollection {
    fn is_stream(self) -> bool {
        let graph = GRAPH.lock();
        let mut steps = graph.ancestors([self.0]).into_iter();
        steps.any(|node| matches!(node.transform, Transform::Stream(..)))
    }

    fn rename(self, name: &str) {
        GRAPH.lock().rename(self.0, name);
    }

    /// The pipeline that it belongs to.
    #[track_caller]
    pub fn pipeline(self) -> Pipeline {
        let pipeline = GRAPH.lock().pipeline(self.0);
        crate::display::or_fail(pipeline)
    }

    /// The typed handle. A wrong `T` makes the steps that are built on it fail.
    #[doc(hidden)]
    pub fn assume<T>(self) -> PCollection<T> {
        PCollection::new(self.0)
    }
}

/// One collection or several: a tuple, array, `Vec`, `Option` or map of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a collection",
    note = "to see another value, make it the last expression of the cell"
)]
pub trait Collections {
    /// Adds each collection, with its place in `name`, such as `name[0]`.
    fn list(&self, name: &str, out: &mut Vec<(String, AnyCollection)>);
}

impl Collections for AnyCollection {
    fn list(&self, name: &str, out: &mut Vec<(String, AnyCollection)>) {
        out.push((name.to_owned(), *self));
    }
}

impl<T> Collections for PCollection<T> {
    fn list(&self, name: &str, out: &mut Vec<(String, AnyCollection)>) {
        self.erased().list(name, out);
    }
}

impl<C: Collections + ?Sized> Collections for &C {
    fn list(&self, name: &str, out: &mut Vec<(String, AnyCollection)>) {
        (**self).list(name, out);
    }
}

impl<C: Collections> Collections for Option<C> {
    fn list(&self, name: &str, out: &mut Vec<(String, AnyCollection)>) {
        self.iter().for_each(|inner| inner.list(name, out));
    }
}

macro_rules! indexed {
    ($([$($generics:tt)*] $type:ty, |$this:ident| $entries:expr;)*) => {$(
        impl<C: Collections, $($generics)*> Collections for $type {
            fn list(&self, name: &str, out: &mut Vec<(String, AnyCollection)>) {
                let $this = self;
                for (index, inner) in $entries {
                    inner.list(&format!("{name}[{index:?}]"), out);
                }
            }
        }
    )*};
}

indexed! {
    [] [C], |all| all.iter().enumerate();
    [] Vec<C>, |all| all.iter().enumerate();
    [const N: usize] [C; N], |all| all.iter().enumerate();
    [K: fmt::Debug, S] std::collections::HashMap<K, C, S>, |all| all;
    [K: fmt::Debug] std::collections::BTreeMap<K, C>, |all| all;
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),*))*) => {$(
        impl<$($type: Collections),*> Collections for ($($type,)*) {
            fn list(&self, name: &str, out: &mut Vec<(String, AnyCollection)>) {
                $(self.$index.list(&format!("{name}.{}", $index), out);)*
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
