//! The data plane: one stream, on which the elements and timers of all bundles come and go.

use crate::grpc::{Connection, client, hung_up, next, refused, unexpected};
use beam_model_rs::v1::Elements;
use beam_model_rs::v1::beam_fn_data_client::BeamFnDataClient;
use beam_model_rs::v1::elements::{Data, Timers};
use beamcell::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::convert::Infallible;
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

type Inbox = (Sender<Chunk>, Option<Receiver<Chunk>>);
/// By instruction, since data may come before its bundle starts. Or else why the stream has ended.
type Inboxes = Mutex<Result<HashMap<String, Inbox>>>;

pub(super) struct Plane {
    outgoing: Sender<Elements>,
    inboxes: Arc<Inboxes>,
}

fn inbox<T>(inboxes: &Inboxes, instruction: &str, take: impl FnOnce(&mut Inbox) -> T) -> Result<T> {
    let open = || {
        let (sender, receiver) = channel(QUEUE);
        (sender, Some(receiver))
    };
    let mut inboxes = inboxes.lock();
    let all = inboxes.as_mut().map_err(|error| error.clone())?;
    Ok(take(all.entry(instruction.into()).or_insert_with(open)))
}

async fn receive(
    connection: Connection,
    outgoing: Receiver<Elements>,
    inboxes: &Inboxes,
) -> Result<Infallible> {
    let mut service = client!(BeamFnDataClient<_>, connection);
    let mut stream = service
        .data(ReceiverStream::new(outgoing))
        .await
        .map_err(refused)?
        .into_inner();
    loop {
        let Elements { data, timers } = next(&mut stream).await?;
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
            let sender = inbox(inboxes, &instruction, |it| it.0.clone())?;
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
            (channel(QUEUE), Arc::new(Mutex::new(Ok(HashMap::new()))));
        let shared = inboxes.clone();
        tokio::spawn(async move {
            let Err(why) = receive(connection, queue, &shared).await;
            *shared.lock() = Err(why);
        });
        Plane { outgoing, inboxes }
    }

    pub fn listen(&self, instruction: &str) -> Result<Receiver<Chunk>> {
        inbox(&self.inboxes, instruction, |it| it.1.take())?
            .ok_or_else(|| unexpected("an instruction twice"))
    }

    pub fn end(&self) -> Error {
        self.inboxes
            .lock()
            .as_ref()
            .err()
            .cloned()
            .unwrap_or_else(hung_up)
    }

    /// For a bundle that has had all its input.
    pub fn forget(&self, instruction: &str) {
        if let Ok(all) = &mut *self.inboxes.lock() {
            all.remove(instruction);
        }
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
        self.outgoing
            .blocking_send(elements)
            .map_err(|_| self.end())
    }
}
