//! Raw bindings to `<taut/c_api.h>`, which documents them. The `taut` crate is the safe way in.

mod bindings;

pub use bindings::*;
