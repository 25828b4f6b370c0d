//! Rust functions and `CombineFn`s that queries call.

use crate::batch::{Elements, elements_of};
use crate::coder::{Decoder, Encoder};
use crate::columns::{Column, Columns, Values, columns};
use crate::engine::failure::{self, Stop};
use crate::schema::DataType;
use crate::{CombineFn, Element, Error, Result, io};
use std::sync::Arc;

/// What [`function`] and [`aggregate`] make. A query calls it by the name of its variable, or by the one
/// that [`SqlQuery::function`](super::SqlQuery::function) gives it.
#[derive(Clone)]
pub struct SqlFunction {
    /// Each stands for a tuple: that of the arguments, and one that holds just the result.
    arguments: Arc<dyn Elements>,
    result: Arc<dyn Elements>,
    body: Body,
}

type Call = dyn Fn(&mut dyn Elements) -> Box<dyn Elements> + Send + Sync;

#[derive(Clone)]
enum Body {
    Scalar(Arc<Call>),
    Aggregate(Arc<dyn Fn() -> Box<dyn Combining> + Send + Sync>),
}

impl std::fmt::Debug for SqlFunction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SqlFunction")
    }
}

/// A function or closure of one to six elements.
#[diagnostic::on_unimplemented(
    note = "its parameters need types, and owned ones: `|text: String, n: Option<i64>| ..`"
)]
pub trait Arguments<A, R>: Send + Sync + 'static {
    #[doc(hidden)]
    fn call_with(&self, arguments: A) -> R;
}

macro_rules! arguments {
    ($(($($type:ident $index:tt),*))*) => {$(
        impl<Z, R, $($type),*> Arguments<($($type,)*), R> for Z
        where
            Z: Fn($($type),*) -> R + Send + Sync + 'static,
        {
            fn call_with(&self, arguments: ($($type,)*)) -> R {
                self($(arguments.$index),*)
            }
        }
    )*};
}

arguments!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5));

/// Makes a function callable from SQL. Where it is given a NULL for a parameter that is no `Option`, it
/// is not called, and the result is NULL.
///
/// ```
/// # use beamcell::prelude::*;
/// let initials = sql::function(|name: String| name.replace(char::is_lowercase, ""));
/// ```
pub fn function<A: Element, R: Element>(f: impl Arguments<A, R>) -> SqlFunction {
    let call = move |arguments: &mut dyn Elements| {
        let mut results = elements_of::<(R,)>();
        let arguments = arguments.typed_mut::<A>().drain(..);
        (results.typed_mut()).extend(arguments.map(|it| (f.call_with(it),)));
        results
    };
    SqlFunction {
        arguments: elements_of::<A>().into(),
        result: elements_of::<(R,)>().into(),
        body: Body::Scalar(Arc::new(call)),
    }
}

/// Makes a [`CombineFn`] an aggregate function. An input that is a tuple or a struct is given as several
/// arguments. Rows with a NULL that the input cannot hold are left out.
///
/// ```
/// # use beamcell::prelude::*;
/// struct Product;
///
/// impl CombineFn for Product {
///     type Input = f64;
///     type Accumulator = f64;
///     type Output = f64;
///
///     fn create(&self) -> f64 { 1.0 }
///     fn add(&self, all: &mut f64, x: f64) { *all *= x }
///     fn merge(&self, all: &mut f64, more: f64) { *all *= more }
///     fn extract(&self, all: f64) -> f64 { all }
/// }
///
/// let product = sql::aggregate(Product);
/// # Ok::<(), beamcell::Error>(())
/// ```
pub fn aggregate<C: CombineFn<Input: Element>>(combine: C) -> SqlFunction {
    let combine = Arc::new(combine);
    let start = move || -> Box<dyn Combining> { Box::new((combine.clone(), combine.create())) };
    SqlFunction {
        arguments: elements_of::<(C::Input,)>().into(),
        result: elements_of::<(Option<C::Output>,)>().into(),
        body: Body::Aggregate(Arc::new(start)),
    }
}

trait Combining: Send + Sync {
    fn add(&mut self, inputs: &mut dyn Elements);
    fn merge(&mut self, from: &mut Decoder<'_>) -> Result<()>;
    fn encode(&self, out: &mut Encoder) -> Result<()>;
    fn extract(&self) -> Box<dyn Elements>;
}

impl<C: CombineFn> Combining for (Arc<C>, C::Accumulator) {
    fn add(&mut self, inputs: &mut dyn Elements) {
        for (input,) in inputs.typed_mut::<(C::Input,)>().drain(..) {
            self.0.add(&mut self.1, input);
        }
    }

    fn merge(&mut self, from: &mut Decoder<'_>) -> Result<()> {
        (self.0).merge(&mut self.1, serde::Deserialize::deserialize(from)?);
        Ok(())
    }

    fn encode(&self, out: &mut Encoder) -> Result<()> {
        serde::Serialize::serialize(&self.1, out)
    }

    fn extract(&self) -> Box<dyn Elements> {
        let mut result = elements_of::<(Option<C::Output>,)>();
        let has_result = self.0.has_result(&self.1);
        let output = has_result.then(|| self.0.extract(self.1.clone()));
        result.typed_mut().push((output,));
        result
    }
}

#[doc(hidden)]
pub struct Signature {
    pub is_aggregate: bool,
    pub arguments: usize,
    /// With no rows.
    pub result: Column,
}

/// Runs the user's code, which may panic.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    failure::catch(work).unwrap_or_else(|stop| match stop {
        Stop::Failed(error) => Err(error),
        _ => Err(Error::Interrupted),
    })
}

fn parts(data_type: DataType) -> Vec<(String, DataType)> {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::Tuple(items) => items.into_iter().map(|it| (String::new(), it)).collect(),
        one => vec![(String::new(), one)],
    }
}

fn only_column(results: &(dyn Elements + 'static), declared: &DataType) -> Result<Column> {
    let mut encoder = Encoder::default();
    results.encode(0..results.len(), &mut encoder)?;
    Ok(columns(&[encoder.into_bytes()], declared)?.remove(0).1)
}

fn has_null(column: &Column, row: usize) -> bool {
    let in_fields = |fields: &Columns| fields.iter().any(|field| has_null(&field.1, row));
    !column.valid[row] || matches!(&column.values, Values::Struct(fields) if in_fields(fields))
}

#[doc(hidden)]
impl SqlFunction {
    pub fn signature(&self) -> Result<Signature> {
        let is_aggregate = matches!(self.body, Body::Aggregate(_));
        let mut arguments = parts(self.arguments.data_type());
        if is_aggregate {
            arguments = parts(arguments.remove(0).1);
        }
        Ok(Signature {
            is_aggregate,
            arguments: arguments.len(),
            result: only_column(&*self.result, &self.result.data_type())?,
        })
    }

    /// Also gives the rows that were left out for a null.
    fn read(&self, arguments: Vec<Column>) -> Result<(Box<dyn Elements>, Vec<usize>)> {
        let len = arguments[0].valid.len();
        let arguments: Columns = arguments
            .into_iter()
            .map(|it| (String::new(), it))
            .collect();
        let (mut elements, mut left_out) = (self.arguments.new_empty(), Vec::new());
        io::decode_rows(&arguments, len, &mut *elements, &mut |row, error| {
            left_out.push(row);
            let is_null = arguments.iter().any(|it| has_null(&it.1, row));
            is_null.then_some(()).ok_or(error)
        })?;
        Ok((elements, left_out))
    }

    /// A scalar function's results, and the rows that it was not called for, which have none.
    pub fn call(&self, arguments: Vec<Column>) -> Result<(Column, Vec<usize>)> {
        let Body::Scalar(call) = &self.body else {
            unreachable!("its signature says what it is");
        };
        guarded(|| {
            let (mut arguments, left_out) = self.read(arguments)?;
            let results = call(&mut *arguments);
            Ok((only_column(&*results, &results.data_type())?, left_out))
        })
    }

    pub fn accumulator(&self) -> Result<Accumulator> {
        let Body::Aggregate(start) = &self.body else {
            unreachable!("its signature says what it is");
        };
        Ok(Accumulator {
            function: self.clone(),
            state: guarded(|| Ok(start()))?,
        })
    }
}

/// An aggregate function's state for one group.
#[doc(hidden)]
pub struct Accumulator {
    function: SqlFunction,
    state: Box<dyn Combining>,
}

impl Accumulator {
    pub fn add(&mut self, mut arguments: Vec<Column>) -> Result<()> {
        if arguments.len() > 1 {
            let input = parts(self.function.arguments.data_type()).remove(0).1;
            let valid = vec![true; arguments[0].valid.len()];
            let fields = parts(input).into_iter().map(|it| it.0).zip(arguments);
            let fields = Values::Struct(fields.collect());
            arguments = vec![Column::from_parts(fields, valid, false)];
        }
        guarded(|| {
            self.state.add(&mut *self.function.read(arguments)?.0);
            Ok(())
        })
    }

    /// Takes what another's [`state`](Self::state) gave.
    pub fn merge(&mut self, state: &[u8]) -> Result<()> {
        guarded(|| self.state.merge(&mut Decoder::new(state)))
    }

    pub fn state(&self) -> Result<Vec<u8>> {
        let mut encoder = Encoder::default();
        guarded(|| self.state.encode(&mut encoder))?;
        Ok(encoder.into_bytes())
    }

    /// One row.
    pub fn result(&self) -> Result<Column> {
        guarded(|| only_column(&*self.state.extract(), &self.function.result.data_type()))
    }
}
