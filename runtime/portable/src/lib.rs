//! Beam runners.

mod rest;

pub fn register() {
    rest::register();
}
