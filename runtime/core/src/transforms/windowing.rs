//! Timestamps and windows, from the user's side.

use crate::batch::Batch;
use crate::engine::emitter::Outlet;
use crate::engine::failure::{Stop, stop};
use crate::graph::{self, Transform};
use crate::windows::{IntoDuration, micros};
use crate::{Context, Element, Error, PCollection, Timestamp, Window};

impl<T> PCollection<T> {
    /// Gives each element an event time, which element-wise steps pass on to their outputs. On a
    /// stream, moving a time back is an error: the watermark has promised that there is no such element.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let timed = Pipeline::new().create([5]).with_timestamps(|&s| Timestamp::from_secs(s));
    /// assert_eq!(timed.reify_timestamps().to_vec()?, [(Timestamp::from_secs(5), 5)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn with_timestamps<F>(self, time_of: F) -> PCollection<T>
    where
        T: Element,
        F: Fn(&T) -> Timestamp + Send + Sync + 'static,
    {
        self.with_skewed_timestamps(time_of, std::time::Duration::ZERO)
    }

    /// Like [`with_timestamps`](Self::with_timestamps), but on a stream a time may move back by up to
    /// `skew`. That can make the element late.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let stream = Pipeline::new().test_stream(TestStream::new().element(Timestamp::from_secs(9), 5));
    /// let timed = stream.with_skewed_timestamps(|&s| Timestamp::from_secs(s), "10s");
    /// assert_eq!(timed.reify_timestamps().to_vec()?, [(Timestamp::from_secs(5), 5)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn with_skewed_timestamps<F>(self, time_of: F, skew: impl IntoDuration) -> PCollection<T>
    where
        T: Element,
        F: Fn(&T) -> Timestamp + Send + Sync + 'static,
    {
        let skew = micros(skew);
        self.per_batch(
            "with_timestamps",
            super::element_wise::KEEPS,
            move |input, out| {
                out.batch
                    .stamps
                    .times
                    .extend(input.elements.typed::<T>().iter().map(&time_of));
                send_with_new_times(input, out, skew);
            },
        )
    }

    /// Divides the collection in event time. The groupings after it work on each window apart.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let timed = Pipeline::new().create([1, 2, 61]).with_timestamps(|&s| Timestamp::from_secs(s));
    /// let mut sums = timed.window_into(Window::fixed("1m")).sum_globally().to_vec()?;
    /// sums.sort();
    /// assert_eq!(sums, [3, 61]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn window_into(self, window: Window) -> PCollection<T> {
        let label = format!("window_into {:?}", window.assigner);
        PCollection::new(graph::add_same(
            &label,
            &[self.node],
            Transform::WindowInto(window),
        ))
    }

    /// Pairs each element with its event time.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let stream = Pipeline::new().test_stream(TestStream::new().element(Timestamp::from_secs(9), 'a'));
    /// assert_eq!(stream.reify_timestamps().to_vec()?, [(Timestamp::from_secs(9), 'a')]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn reify_timestamps(self) -> PCollection<(Timestamp, T)>
    where
        T: Element,
    {
        self.flat_map_into(|element, out| out.emit((out.timestamp(), element)))
            .named("reify_timestamps")
    }

    /// Pairs each element with its event time, window and pane.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let timed = Pipeline::new().create([5]).with_timestamps(|&s| Timestamp::from_secs(s));
    /// let (context, _) = timed.window_into(Window::fixed("4s")).reify_windows().to_vec()?[0];
    /// assert_eq!(context.window.start, Timestamp::from_secs(4));
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn reify_windows(self) -> PCollection<(Context, T)>
    where
        T: Element,
    {
        self.flat_map_into(|element, out| out.emit((out.context(), element)))
            .named("reify_windows")
    }
}

#[inline(never)]
fn send_with_new_times(input: &mut Batch, mut out: Outlet<'_>, skew: i64) {
    std::mem::swap(&mut input.stamps.times, &mut out.batch.stamps.times);
    let mut moves = out.batch.stamps.times.iter().zip(&input.stamps.times);
    if out.downstream.is_stream(out.step)
        && let Some((old, new)) = moves.find(|(old, new)| **new < old.plus_micros(-skew))
    {
        stop(Stop::Failed(Error::Step(format!(
            "a stream's timestamp moves back, from {old} to {new}; \
             use `.event_time(|it| .., \"30s\")`, which moves the watermark too, or declare a \
             skew with `with_skewed_timestamps`"
        ))));
    }
    std::mem::swap(&mut input.elements, &mut out.batch.elements);
    out.send_in_place_of(input);
}
