//! Beam runners.
