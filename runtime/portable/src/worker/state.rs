//! The state API, through which a worker reads side inputs, and reads and writes state.

use crate::grpc::{Connection, client, hung_up, next, refused};
use beam_model_rs::v1::beam_fn_state_client::BeamFnStateClient;
use beam_model_rs::v1::{
    self as beam, StateRequest, StateResponse, state_key, state_request, state_response,
};
use beamcell::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;

/// By the request's id. Or else why the stream has ended.
type Waiting = Mutex<Result<HashMap<String, oneshot::Sender<StateResponse>>>>;

pub(super) struct Store {
    requests: mpsc::UnboundedSender<StateRequest>,
    waiting: Arc<Waiting>,
    next_id: AtomicU64,
}

pub(super) struct Pending(oneshot::Receiver<StateResponse>, Arc<Waiting>);

impl Pending {
    pub fn wait(self) -> Result<Option<state_response::Response>> {
        let ended = |_| {
            self.1
                .lock()
                .as_ref()
                .err()
                .cloned()
                .unwrap_or_else(hung_up)
        };
        let answer = self.0.blocking_recv().map_err(ended)?;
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
) -> Result<Infallible> {
    let mut service = client!(BeamFnStateClient<_>, connection);
    let mut stream = service
        .state(UnboundedReceiverStream::new(queue))
        .await
        .map_err(refused)?
        .into_inner();
    loop {
        let answer = next(&mut stream).await?;
        let asker = waiting
            .lock()
            .as_mut()
            .ok()
            .and_then(|all| all.remove(&answer.id));
        asker.map(|asker| asker.send(answer));
    }
}

impl Store {
    pub fn open(connection: Connection) -> Store {
        let ((requests, queue), waiting) = (
            mpsc::unbounded_channel(),
            Arc::new(Mutex::new(Ok(HashMap::new()))),
        );
        let shared = waiting.clone();
        tokio::spawn(async move {
            let Err(why) = receive(connection, queue, &shared).await;
            *shared.lock() = Err(why);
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
            .map_err(|error| error.clone())?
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
            .map(|()| Pending(answer, self.waiting.clone()))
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
