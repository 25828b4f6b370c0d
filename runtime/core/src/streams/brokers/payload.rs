//! Reads messages as text or JSON.

use crate::{Element, Error, PCollection, Result};
use serde::de::DeserializeOwned;

/// A message, or a line of text, so that one can stand in for the other.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a message",
    note = "this is for `KafkaMessage`, `PubSubMessage` and `String`"
)]
pub trait Payload: 'static {
    /// Its bytes.
    fn payload(&self) -> &[u8];

    /// Its bytes as text, or an error if they are not UTF-8.
    fn text(&self) -> Result<&str> {
        std::str::from_utf8(self.payload())
            .map_err(|why| Error::Step(format!("the message is not UTF-8: {why}")))
    }

    /// Its bytes read as JSON, or an error if they are not a `T`.
    fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(self.payload())
            .map_err(|why| Error::Step(format!("the message is not the expected JSON: {why}")))
    }
}

impl Payload for String {
    fn payload(&self) -> &[u8] {
        self.as_bytes()
    }
}

fn or_stop<T>(outcome: Result<T>) -> T {
    use crate::engine::failure::{Stop, stop};
    outcome.unwrap_or_else(|error| stop(Stop::Failed(error)))
}

impl<M> PCollection<M> {
    /// Each message's payload as text. One that is not UTF-8 fails the run;
    /// `try_map(|it| it.text().map(String::from))` sets it aside instead.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let messages = Pipeline::new().create([KafkaMessage::from(b"hi".to_vec())]);
    /// assert_eq!(messages.texts().to_vec()?, ["hi"]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn texts(self) -> PCollection<String>
    where
        M: Payload,
    {
        self.map(|message| or_stop(message.text()).to_owned())
            .named("texts")
    }

    /// Each message's payload, read as JSON. One that is not a `T` fails the run;
    /// `try_map(|it| it.json::<T>())` sets it aside instead.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let lines = Pipeline::new().create(["[1, 2]".to_string()]);
    /// assert_eq!(lines.json::<Vec<i32>>().to_vec()?, [[1, 2]]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn json<T>(self) -> PCollection<T>
    where
        M: Payload,
        T: Element,
    {
        self.map(|message| or_stop(message.json::<T>()))
            .named("json")
    }
}
