//! Functions that DataFusion lacks: the user's own, and a few of Calcite's.

use crate::arrays::{from_column, sql_type, to_column};
use crate::errors::carried;
use beamcell::columns::Column;
use beamcell::extension::sql::{self, SqlFunction};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{
    DataType, Field, FieldRef, Int32Type, IntervalUnit, IntervalYearMonthType,
};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use datafusion::prelude::SessionContext;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A function that DataFusion tells from others by its name alone.
struct Named<T> {
    name: String,
    signature: Signature,
    body: T,
}

impl<T> fmt::Debug for Named<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl<T> PartialEq for Named<T> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl<T> Eq for Named<T> {}

impl<T> Hash for Named<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl<T> Named<T> {
    fn new(name: &str, body: T) -> Named<T> {
        Named {
            name: name.to_owned(),
            signature: Signature::variadic_any(Volatility::Immutable),
            body,
        }
    }
}

struct Scalar {
    result: Box<dyn Fn(&[DataType]) -> Result<DataType> + Send + Sync>,
    call: Box<Call>,
}

type Call = dyn Fn(&[ColumnarValue], usize) -> Result<ColumnarValue> + Send + Sync;

/// `result` checks the arguments' types and gives the result's. `call` also takes the number of rows.
pub(crate) fn scalar(
    name: &str,
    result: impl Fn(&[DataType]) -> Result<DataType> + Send + Sync + 'static,
    call: impl Fn(&[ColumnarValue], usize) -> Result<ColumnarValue> + Send + Sync + 'static,
) -> ScalarUDF {
    let (result, call) = (Box::new(result), Box::new(call));
    Named::new(name, Scalar { result, call }).into()
}

impl ScalarUDFImpl for Named<Scalar> {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        (self.body.result)(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.body.call)(&call.args, call.number_rows)
    }
}

pub(crate) fn built_in() -> [ScalarUDF; 2] {
    let months = |counts: &[ColumnarValue], rows| {
        let counts = crate::arrays::cast(&counts[0].to_array(rows)?, &DataType::Int32)?;
        let months = counts.as_primitive::<Int32Type>();
        Ok((Arc::new(months.reinterpret_cast::<IntervalYearMonthType>()) as ArrayRef).into())
    };
    let item_type = |types: &[DataType]| match types {
        [DataType::List(item)] => Ok(item.data_type().clone()),
        _ => plan_err!("ELEMENT takes one array"),
    };
    let only_element = |lists: &[ColumnarValue], rows| {
        let lists = lists[0].to_array(rows)?;
        let lists = lists.as_list::<i32>();
        let position = |row| match lists.value_length(row) {
            _ if lists.is_null(row) => Ok(None),
            len @ 2.. => exec_err!("ELEMENT was given an array of {len} elements"),
            len => Ok((len == 1).then(|| lists.value_offsets()[row] as u32)),
        };
        let positions = (0..rows).map(position).collect::<Result<UInt32Array>>()?;
        Ok(take(lists.values(), &positions, None)?.into())
    };
    let interval = |_: &[DataType]| Ok(DataType::Interval(IntervalUnit::YearMonth));
    [
        scalar("months", interval, months),
        scalar("only_element", item_type, only_element),
    ]
}

/// One of the user's, and what it takes and gives.
#[derive(Clone)]
struct Own {
    name: String,
    function: SqlFunction,
    arguments: usize,
    result: DataType,
}

impl Own {
    fn result_for(&self, given: &[DataType]) -> Result<DataType> {
        let Own {
            name, arguments, ..
        } = self;
        match given.len() == *arguments {
            true => Ok(self.result.clone()),
            false => plan_err!(
                "`{name}` takes {arguments} arguments, and has {}",
                given.len()
            ),
        }
    }

    fn blame<T>(&self, outcome: beamcell::Result<T>) -> Result<T> {
        outcome.or_else(|cause| exec_err!("{cause}\n  in the function `{}`", self.name))
    }

    fn call(&self, arguments: &[ColumnarValue], rows: usize) -> Result<ColumnarValue> {
        let arguments = arguments.iter().map(|it| to_column(&it.to_array(rows)?));
        let (results, left_out) =
            self.blame(self.function.call(arguments.collect::<Result<_>>()?))?;
        let results = from_column(results, &self.result)?;
        let (mut left_out, mut next) = (left_out.into_iter().peekable(), 0..);
        let position = |row| {
            left_out
                .next_if_eq(&row)
                .map_or_else(|| next.next(), |_| None)
        };
        let positions: UInt32Array = (0..rows).map(position).collect();
        Ok(take(&results, &positions, None)?.into())
    }
}

pub(crate) fn register(session: &SessionContext, name: &str, function: &SqlFunction) -> Result<()> {
    let signature = function.signature().map_err(carried)?;
    let result = sql_type(&signature.result).or_else(|why| plan_err!("`{name}` gives {why}"))?;
    let own = Own {
        name: name.to_owned(),
        function: function.clone(),
        arguments: signature.arguments,
        result,
    };
    let (name, same) = (name.to_lowercase(), own.clone());
    if signature.is_aggregate {
        session.deregister_udf(&name);
        session.register_udaf(AggregateUDF::from(Named::new(&name, own)));
    } else {
        let result = move |given: &[DataType]| same.result_for(given);
        session.register_udf(scalar(&name, result, move |all, rows| own.call(all, rows)));
    }
    Ok(())
}

impl AggregateUDFImpl for Named<Own> {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.body.result_for(given)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if arguments.is_distinct || !arguments.order_bys.is_empty() {
            return plan_err!("`{}` takes neither DISTINCT nor ORDER BY", self.body.name);
        }
        Ok(Box::new(Combining {
            state: self.body.blame(self.body.function.accumulator())?,
            own: self.body.clone(),
        }))
    }

    fn state_fields(&self, of: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let name = format!("{}[state]", of.name);
        Ok(vec![Arc::new(Field::new(name, DataType::Binary, true))])
    }
}

struct Combining {
    own: Own,
    state: sql::Accumulator,
}

impl fmt::Debug for Combining {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.own.name)
    }
}

impl Accumulator for Combining {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let columns: Vec<Column> = values.iter().map(to_column).collect::<Result<_>>()?;
        self.own.blame(self.state.add(columns))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let mut states = states[0].as_binary::<i32>().iter().flatten();
        states.try_for_each(|state| self.own.blame(self.state.merge(state)))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let state = self.own.blame(self.state.state())?;
        Ok(vec![ScalarValue::Binary(Some(state))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let result = from_column(self.own.blame(self.state.result())?, &self.own.result)?;
        ScalarValue::try_from_array(&result, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
