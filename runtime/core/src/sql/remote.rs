//! The pieces of a query on a runner, which decides when their panes fire.

use super::Frames;
use super::extension::{Budget, Groups, Held, Op, Rowwise, Start, Whole};
use super::steps::{map_rows, perform};
use crate::batch::{Batch, Elements};
use crate::cache::{Stored, StoredBuilder};
use crate::engine::emitter::Outlet;
use crate::engine::side_input::ViewFn;
use crate::portable::{Datum, Task, bucket, each_batch, fired, keeps_keys_apart, pack, unpack};
use crate::windows::firing::Script;
use crate::windows::shape::Shape;
use crate::{Interval, Result, options};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Each of the runner's elements is a frame with its own schema, so they must not be too many.
const BUCKETS: u64 = 64;

/// A side input of frames, as a piece holds a table.
pub(crate) fn held() -> ViewFn {
    Arc::new(|elements: &mut dyn Elements, _| {
        let stored = StoredBuilder::new(Arc::<Frames>::default());
        for (place, frame) in Frames::of_mut(elements).0.drain(..).enumerate() {
            stored.add((0, place), Batch::new(Box::new(Frames(vec![frame]))), true)?;
        }
        Ok(Arc::new(stored.finish()))
    })
}

fn tables(out: &Outlet<'_>) -> Result<Vec<Held>> {
    let views = out
        .downstream
        .views(out.step, Interval::GLOBAL)?
        .into_iter();
    Ok(views
        .map(|it| Held(it.downcast::<Stored>().expect("the view is `held`")))
        .collect())
}

/// Runs once, on one worker, with its inputs as side inputs.
pub(crate) fn whole(whole: Arc<dyn Whole>) -> Task {
    each_batch(move || {
        let whole = whole.clone();
        Ok(move |_: &mut Batch, out: &mut Outlet<'_>| {
            whole.run(
                tables(out)?,
                &Budget::of(&options::settings()),
                &mut |frame| {
                    if let Some(frame) = frame {
                        *out.batch = Frames::batch(frame);
                        out.send();
                    }
                    Ok(())
                },
            )
        })
    })
}

/// A join with a table, which each worker gets as a side input.
pub(crate) fn lookup(start: Start<dyn Rowwise>) -> Task {
    each_batch(move || {
        let (mut piece, mut has_table) = (start()?, false);
        Ok(move |input: &mut Batch, out: &mut Outlet<'_>| {
            if !std::mem::replace(&mut has_table, true) {
                let Held(table) = tables(out)?.remove(0);
                table.for_each(0..table.len(), |rows, _| {
                    map_rows(&mut *piece, rows, out.batch)
                })?;
            }
            map_rows(&mut *piece, input, out.batch)
        })
    })
}

/// Gives the runner rows under their keys, or buckets of those.
pub(crate) fn before(start: Start<dyn Groups>, input: &Shape) -> Task {
    let one_by_one = keeps_keys_apart(input);
    each_batch(move || {
        let mut groups = start()?;
        Ok(move |input: &mut Batch, out: &mut Outlet<'_>| {
            for (side, frame, stamps) in Frames::each(input) {
                let mut parts = BTreeMap::<_, Vec<u32>>::new();
                for (row, id) in (0..).zip(groups.key_ids(frame)?) {
                    let (key, window) = (groups.key_bytes(id), stamps.window(row as usize));
                    let part = match one_by_one {
                        true => (row, window, [&[0], key].concat()),
                        false => (0, window, bucket(key, BUCKETS)),
                    };
                    parts.entry(part).or_default().push(row);
                }
                groups.retain_keys(&[]);
                for ((.., key), rows) in parts {
                    let mut part = Batch::new(Box::new(Frames(vec![(side, frame.take(&rows)?)])));
                    part.stamps
                        .times
                        .extend(one_by_one.then(|| stamps.time(rows[0] as usize)));
                    let value = pack(&part, 0..rows.len())?;
                    out.emit_datum(stamps.context(rows[0] as usize), Datum::Pair(key, value));
                }
            }
            Ok(())
        })
    })
}

/// Fires each key of each of the runner's panes.
pub(crate) fn after(start: Start<dyn Groups>, input: Shape) -> Task {
    each_batch(move || {
        let (mut groups, shape) = (start()?, input.clone());
        Ok(move |input: &mut Batch, out: &mut Outlet<'_>| {
            for (_, values, context) in input.drain_data() {
                let (mut rows, mut keys) = (Batch::new(Box::<Frames>::default()), 0);
                let mut times = Vec::new();
                for value in values {
                    unpack(&value, context, &mut rows)?;
                    for (side, frame, _) in Frames::each(&rows) {
                        let ids = groups.key_ids(frame)?;
                        keys = ids.iter().fold(keys, |keys, id| keys.max(id + 1));
                        let ops = ids.into_iter().map(|id| Op::Take(Some(id))).collect();
                        let script = Script {
                            ops,
                            ..Script::default()
                        };
                        perform(&mut *groups, script, Some((side, frame)), out.batch)?;
                    }
                    times.append(&mut rows.stamps.times);
                    rows.truncate(0);
                }
                let script = Script {
                    ops: (0..keys)
                        .map(|key| Op::Fire {
                            key,
                            slot: key,
                            keep: false,
                        })
                        .collect(),
                    contexts: vec![fired(context, &shape, times); keys as usize],
                };
                perform(&mut *groups, script, None, out.batch)?;
                groups.retain_keys(&[]);
            }
            Ok(())
        })
    })
}
