//! The library as a notebook loads it.

// Links `beamcell` from the library that the host has loaded, so that its statics exist once.
use beamcell_notebook as _;

#[unsafe(no_mangle)]
pub extern "C" fn beamcell_register_portable() {
    beamcell_portable::register();
}

// The notebook library has zstd, but does not export its C functions.
#[link(name = "zstd", kind = "static")]
unsafe extern "C" {}
