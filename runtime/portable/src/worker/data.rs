//! The data plane: one stream, on which the elements and timers of all bundles come and go.

use crate::grpc::{Connection, client};
use beam_model_rs::v1::Elements;
use beam_model_rs::v1::beam_fn_data_client::BeamFnDataClient;
use beam_model_rs::v1::elements::{Data, Timers};
use beamcell::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio_stream::wrappers::ReceiverStream;

/// How many chunks wait in each direction.
const QUEUE: usize = 32;

/// A transform's elements, or its timers of one family.
pub(super) type Port = (String, Option<String>);

pub(super) struct Chunk {
    pub port: Port,
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

/// By instruction. Data may come before its bundle starts. `None` once the stream has ended.
type Inboxes = Mutex<Option<HashMap<String, (Sender<Chunk>, Option<Receiver<Chunk>>)>>>;

pub(super) struct Plane {
    outgoing: Sender<Elements>,
    inboxes: Arc<Inboxes>,
}

pub(super) fn hung_up() -> Error {
    Error::Io("the runner hung up".into())
}

fn inbox<T>(
    inboxes: &Inboxes,
    instruction: &str,
    take: impl FnOnce(&mut (Sender<Chunk>, Option<Receiver<Chunk>>)) -> Option<T>,
) -> Option<T> {
    let open = || {
        let (sender, receiver) = channel(QUEUE);
        (sender, Some(receiver))
    };
    take(
        inboxes
            .lock()
            .as_mut()?
            .entry(instruction.into())
            .or_insert_with(open),
    )
}

async fn receive(
    connection: Connection,
    outgoing: Receiver<Elements>,
    inboxes: &Inboxes,
) -> Option<()> {
    let mut service = client!(BeamFnDataClient<_>, connection);
    let mut stream = service
        .data(ReceiverStream::new(outgoing))
        .await
        .ok()?
        .into_inner();
    loop {
        let Elements { data, timers } = stream.message().await.ok()??;
        let data = data.into_iter().map(|it| {
            (
                it.instruction_id,
                (it.transform_id, None),
                it.data,
                it.is_last,
            )
        });
        let timers = timers.into_iter().map(|it| {
            (
                it.instruction_id,
                (it.transform_id, Some(it.timer_family_id)),
                it.timers,
                it.is_last,
            )
        });
        for (instruction, port, bytes, is_last) in data.chain(timers) {
            let sender = inbox(inboxes, &instruction, |it| Some(it.0.clone()))?;
            // The rest of a bundle that has failed is dropped.
            let _ = sender
                .send(Chunk {
                    port,
                    bytes,
                    is_last,
                })
                .await;
        }
    }
}

impl Plane {
    pub fn open(connection: Connection) -> Plane {
        let ((outgoing, queue), inboxes) =
            (channel(QUEUE), Arc::new(Mutex::new(Some(HashMap::new()))));
        let shared = inboxes.clone();
        tokio::spawn(async move {
            receive(connection, queue, &shared).await;
            shared.lock().take();
        });
        Plane { outgoing, inboxes }
    }

    pub fn listen(&self, instruction: &str) -> Result<Receiver<Chunk>> {
        inbox(&self.inboxes, instruction, |it| it.1.take()).ok_or_else(hung_up)
    }

    /// For a bundle that has had all its input.
    pub fn forget(&self, instruction: &str) {
        self.inboxes
            .lock()
            .as_mut()
            .map(|it| it.remove(instruction));
    }

    pub fn send(&self, instruction: &str, chunks: Vec<Chunk>) -> Result<()> {
        let mut elements = Elements::default();
        for Chunk {
            port: (transform_id, family),
            bytes,
            is_last,
        } in chunks
        {
            let instruction_id = instruction.to_owned();
            match family {
                None => elements.data.push(Data {
                    instruction_id,
                    transform_id,
                    data: bytes,
                    is_last,
                }),
                Some(timer_family_id) => elements.timers.push(Timers {
                    instruction_id,
                    transform_id,
                    timer_family_id,
                    timers: bytes,
                    is_last,
                }),
            }
        }
        self.outgoing.blocking_send(elements).map_err(|_| hung_up())
    }
}
