//! What an unbounded source is, to its author and to the engine.

use super::brokers::KafkaSettings;
use super::feed::{Feed, Port};
use super::recording::log::SourceInfo;
use crate::batch::{Elements, elements_of};
use crate::coder::Encoder;
use crate::display::{or_fail, short_type_name};
use crate::graph::lineage::combine;
use crate::graph::{self, GRAPH, NodeId, Transform};
use crate::test_stream::Script;
use crate::{DoResult, Element, Error, PCollection, Pipeline};
use serde::Serialize;
use std::any::type_name;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use xxhash_rust::xxh3::xxh3_128;

/// A stream of your own, for [`Pipeline::read_stream`].
///
/// Its recording is found again by its code and by its serialized fields, of which only a hash is kept.
/// Mark a field that does not change the data, such as a password, with `#[serde(skip)]`.
///
/// ```
/// # use beamcell::prelude::*;
/// # let folder = tempfile::tempdir()?;
/// # ib::options().cache_root(folder.path());
/// #[derive(Serialize)]
/// struct Countdown(i64);
///
/// impl UnboundedSource for Countdown {
///     type Output = i64;
///
///     fn read(&self, out: &mut Feed<i64>) -> DoResult {
///         for second in 0..self.0 {
///             out.emit(Timestamp::from_secs(second), self.0 - second)?;
///             out.watermark(Timestamp::from_secs(second + 1))?;
///             out.sleep("1ms")?;
///         }
///         Ok(())
///     }
/// }
///
/// assert_eq!(Pipeline::new().read_stream(Countdown(3)).to_vec()?, [3, 2, 1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait UnboundedSource: Serialize + Send + Sync + 'static {
    /// The stream's elements.
    type Output: Element;

    /// Runs on a thread of its own. When the recording is over, each method of `out` gives an error,
    /// which `?` passes on. To return `Ok` says that the stream is finished, which closes every window.
    fn read(&self, out: &mut Feed<Self::Output>) -> DoResult;

    /// Whether reading takes messages away, so that a recording has the only copy.
    fn consumes(&self) -> bool {
        false
    }
}

/// Where a stream's ticks come from.
#[derive(Clone)]
pub(crate) enum Stream {
    Script(Arc<Script>),
    Live(Arc<Live>),
    /// A file, and which of its sources, if it has several.
    Saved(PathBuf, Option<usize>),
}

type Read = dyn Fn(Port) -> DoResult + Send + Sync;

/// A source that has to be recorded.
pub(crate) struct Live {
    /// Equal for sources that would give the same.
    pub identity: u128,
    pub info: SourceInfo,
    pub read: Box<Read>,
    /// Whether it needs the `connectors` library.
    pub is_broker: bool,
    /// How long a message can be counted on to wait for its acknowledgement, if not for ever.
    pub lease: Option<Duration>,
    /// If it reads Kafka, how.
    pub kafka: Option<KafkaSettings>,
}

impl Live {
    /// A built-in source. `settings` has all that decides its data, and `info.name` may be shown.
    pub fn new<T: Element>(
        info: SourceInfo,
        settings: &str,
        read: impl Fn(&mut Feed<T>) -> DoResult + Send + Sync + 'static,
    ) -> Live {
        let element = short_type_name(type_name::<T>());
        Live {
            identity: xxh3_128(format!("{element} {settings}").as_bytes()),
            info: SourceInfo { element, ..info },
            read: Box::new(move |port| read(&mut Feed::new(port))),
            is_broker: false,
            lease: None,
            kafka: None,
        }
    }

    #[track_caller]
    #[inline(never)]
    pub fn add(self, pipeline: Pipeline, element: Box<dyn Elements>) -> NodeId {
        let label = self.info.name.clone();
        or_fail(crate::cache::refuse_lossy(&*element).map_err(|why| {
            let element = &self.info.element;
            Error::Invalid(format!("a stream of `{element}` cannot be recorded: {why}"))
        }));
        let stream = Stream::Live(Arc::new(self));
        graph::add(&label, &[], element, Transform::Stream(pipeline, stream))
    }
}

/// A hash of the code of a source's type. Outside a notebook, any new build may be other code.
#[inline(never)]
fn code_of(type_name: &str) -> u128 {
    let statements = &GRAPH.lock().statements;
    if statements.is_notebook() {
        let known = statements.source_code.iter();
        return combine(known.filter(|it| type_name.contains(&it.0)).map(|it| it.1));
    }
    let program = std::env::current_exe().and_then(|path| path.metadata()?.modified());
    xxh3_128(format!("{program:?}").as_bytes())
}

impl Pipeline {
    /// The elements of an [`UnboundedSource`].
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # ib::options().cache_root(folder.path());
    /// #[derive(Serialize)]
    /// struct Once;
    ///
    /// impl UnboundedSource for Once {
    ///     type Output = char;
    ///
    ///     fn read(&self, out: &mut Feed<char>) -> DoResult {
    ///         Ok(out.emit(Timestamp::now(), 'a')?)
    ///     }
    /// }
    ///
    /// assert_eq!(Pipeline::new().read_stream(Once).to_vec()?, ['a']);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn read_stream<S>(self, source: S) -> PCollection<S::Output>
    where
        S: UnboundedSource,
    {
        let mut fields = Encoder::default();
        or_fail(source.serialize(&mut fields));
        let info = SourceInfo {
            name: short_type_name(type_name::<S>()),
            consumes: source.consumes(),
            ..SourceInfo::default()
        };
        let (code, fields) = (code_of(type_name::<S>()), xxh3_128(fields.bytes()));
        let settings = format!("{} {code} {fields}", info.name);
        let live = Live::new(info, &settings, move |feed| source.read(feed));
        PCollection::new(live.add(self, elements_of::<S::Output>()))
    }
}
