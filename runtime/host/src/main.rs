//! The process that runs cells. All of it is in the shared library, except the allocator.

// With its `override` feature, mimalloc replaces `malloc` for the whole process. A
// `#[global_allocator]` would not reach the shared standard library.
use mimalloc as _;

fn main() -> std::io::Result<()> {
    beamcell_notebook::serve()
}
