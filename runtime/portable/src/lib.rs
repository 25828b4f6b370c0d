//! Beam runners.

mod dataflow;
mod rest;

pub fn register() {
    rest::register();
}
