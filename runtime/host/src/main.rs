//! The process that runs cells. All of it is in the shared library, except the allocator.

// With its `override` feature, mimalloc replaces `malloc` for the whole process. A global
// allocator alone might not reach the shared standard library, which would keep a heap of its own.
use mimalloc as _;

fn main() -> std::io::Result<()> {
    beamcell_notebook::serve()
}
