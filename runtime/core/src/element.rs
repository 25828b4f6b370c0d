//! What a collection can hold.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::hash::Hash;

/// A value that a collection can hold. Every type with these traits is one.
#[diagnostic::on_unimplemented(
    note = "an element's type needs `#[derive(Clone, Serialize, Deserialize)]`, and has to own its \
            data: `String` rather than `&str`"
)]
pub trait Element: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Element for T {}

/// An element that can be grouped on.
#[diagnostic::on_unimplemented(
    note = "a key's type needs `#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]`",
    note = "a float cannot be a key, or a part of one; round it to an integer"
)]
pub trait Key: Element + Eq + Hash {}

impl<T: Element + Eq + Hash> Key for T {}
