//! The state API, through which a worker reads side inputs, and reads and writes state.

use super::data::hung_up;
use crate::grpc::{Connection, client};
use beam_model_rs::v1::beam_fn_state_client::BeamFnStateClient;
use beam_model_rs::v1::{
    self as beam, StateRequest, StateResponse, state_key, state_request, state_response,
};
use beamcell::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;

/// By the request's id. `None` once the stream has ended.
type Waiting = Mutex<Option<HashMap<String, oneshot::Sender<StateResponse>>>>;

pub(super) struct Store {
    requests: mpsc::UnboundedSender<StateRequest>,
    waiting: Arc<Waiting>,
    next_id: AtomicU64,
}

pub(super) struct Pending(oneshot::Receiver<StateResponse>);

impl Pending {
    pub fn wait(self) -> Result<Option<state_response::Response>> {
        let answer = self.0.blocking_recv().map_err(|_| hung_up())?;
        match answer.error.is_empty() {
            true => Ok(answer.response),
            false => Err(Error::Io(format!(
                "the runner cannot give state: {}",
                answer.error
            ))),
        }
    }
}

async fn receive(
    connection: Connection,
    queue: mpsc::UnboundedReceiver<StateRequest>,
    waiting: &Waiting,
) -> Option<()> {
    let mut service = client!(BeamFnStateClient<_>, connection);
    let mut stream = service
        .state(UnboundedReceiverStream::new(queue))
        .await
        .ok()?
        .into_inner();
    loop {
        let answer = stream.message().await.ok()??;
        let asker = waiting.lock().as_mut()?.remove(&answer.id);
        asker.map(|asker| asker.send(answer));
    }
}

impl Store {
    pub fn open(connection: Connection) -> Store {
        let ((requests, queue), waiting) = (
            mpsc::unbounded_channel(),
            Arc::new(Mutex::new(Some(HashMap::new()))),
        );
        let shared = waiting.clone();
        tokio::spawn(async move {
            receive(connection, queue, &shared).await;
            shared.lock().take();
        });
        Store {
            requests,
            waiting,
            next_id: AtomicU64::new(0),
        }
    }

    /// The runner carries requests out in their order.
    pub fn ask(
        &self,
        instruction: &str,
        key: &state_key::Type,
        request: state_request::Request,
    ) -> Result<Pending> {
        let (id, (sender, answer)) = (
            self.next_id.fetch_add(1, Relaxed).to_string(),
            oneshot::channel(),
        );
        self.waiting
            .lock()
            .as_mut()
            .ok_or_else(hung_up)?
            .insert(id.clone(), sender);
        let request = StateRequest {
            instruction_id: instruction.into(),
            state_key: Some(beam::StateKey {
                r#type: Some(key.clone()),
            }),
            request: Some(request),
            id,
        };
        self.requests
            .send(request)
            .map_err(|_| hung_up())
            .map(|()| Pending(answer))
    }

    /// All its pages.
    pub fn get(&self, instruction: &str, key: &state_key::Type) -> Result<Vec<u8>> {
        let (mut bytes, mut continuation_token) = (Vec::new(), Vec::new());
        loop {
            let request = state_request::Request::Get(beam::StateGetRequest { continuation_token });
            let Some(state_response::Response::Get(page)) =
                self.ask(instruction, key, request)?.wait()?
            else {
                return Ok(bytes);
            };
            bytes.extend(page.data);
            continuation_token = page.continuation_token;
            if continuation_token.is_empty() {
                return Ok(bytes);
            }
        }
    }
}
