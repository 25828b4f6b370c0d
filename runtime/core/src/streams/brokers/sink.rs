//! Sends a collection to a broker: a live stream as it comes, and anything else once the run has
//! succeeded.

use super::Publisher;
use crate::batch::{Batch, elements_of};
use crate::cache::StoredBuilder;
use crate::engine::emitter::Outlet;
use crate::engine::holding::{Holding, Since};
use crate::engine::operator::{Operator, Order, ParDo, Sink, SinkInput, Transaction};
use crate::graph::{self, Composite, Transform};
use crate::{Element, PCollection, Result, Timestamp};
use parking_lot::Mutex;
use std::sync::Arc;

type Connect<M> = dyn Fn() -> Result<Box<dyn Publisher<M>>> + Send + Sync;

pub(super) struct BrokerSink<M>(Box<Connect<M>>);

impl<M: Element> BrokerSink<M> {
    #[track_caller]
    pub fn add<T: Element + Into<M>>(
        input: PCollection<T>,
        label: String,
        connect: impl Fn() -> Result<Box<dyn Publisher<M>>> + Send + Sync + 'static,
    ) {
        let _folded = Composite::open(&label);
        let messages: PCollection<M> = input.map(Into::into);
        let sink = Transform::Write(Arc::new(BrokerSink(Box::new(connect))));
        graph::add(&label, &[messages.node], elements_of::<()>(), sink);
    }
}

impl<M: Element> Sink for BrokerSink<M> {
    fn destination(&self) -> Option<String> {
        None
    }

    fn begin(&self, _: SinkInput) -> Result<Arc<dyn Transaction>> {
        Ok(Arc::new(Outbox {
            publisher: Mutex::new(self.0()?),
            waiting: StoredBuilder::new(elements_of::<M>().into()),
        }))
    }
}

struct Outbox<M> {
    publisher: Mutex<Box<dyn Publisher<M>>>,
    waiting: StoredBuilder,
}

impl<M: Element> Transaction for Outbox<M> {
    fn advance(&self, _: Timestamp) -> Result<()> {
        self.commit()
    }

    fn holding(&self, _: Since) -> Holding {
        Holding::default()
    }

    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        /// Each publishing waits for the broker, so small batches go together.
        const AT_ONCE: usize = 50_000;
        let (mut publisher, mut messages) = (self.publisher.lock(), Vec::<M>::new());
        self.waiting.finish().drain(|batch| {
            messages.append(batch.elements.typed_mut());
            match messages.len() >= AT_ONCE {
                true => publisher.publish(std::mem::take(&mut messages)),
                false => Ok(()),
            }
        })?;
        match messages.is_empty() {
            true => Ok(()),
            false => publisher.publish(messages),
        }
    }
}

impl<M: Element> ParDo for Outbox<M> {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Posting(self, (0, 0))))
    }
}

struct Posting<M>(Arc<Outbox<M>>, Order);

impl<M: Element> Operator for Posting<M> {
    fn start_bundle(&mut self, order: Order) -> Result<()> {
        self.1 = order;
        Ok(())
    }

    fn process(&mut self, input: &mut Batch, _: Outlet<'_>) -> Result<()> {
        let mut messages = input.new_empty();
        std::mem::swap(&mut messages.elements, &mut input.elements);
        self.0.waiting.add(self.1, messages, true).map(drop)
    }
}
