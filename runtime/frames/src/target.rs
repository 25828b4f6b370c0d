//! Empty. To ask Cargo for this has it build the library.
