//! What a collection can hold.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::hash::Hash;

/// A value that a collection can hold. Every type with these traits is one.
pub trait Element: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Element for T {}

/// An element that can be grouped on.
pub trait Key: Element + Eq + Hash {}

impl<T: Element + Eq + Hash> Key for T {}
