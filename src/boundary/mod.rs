//! Pointers on the way in, and `errno` on the way out.
//!
//! The argument types here are pointers to C, and `headers.rs` spells them so. Rust cannot make
//! one from a raw pointer: it gets them only as arguments of entry points. So each type's own
//! comment is a promise of the C caller, and its methods are safe. Besides, the caller lets no
//! other thread change an argument during the call.
//!
//! A buffer may be uninitialised, and may be the same for request and reply. No reference to one is
//! made: its bytes are copied in, and results are copied out.

mod entry;
mod handle;
mod held;
mod memory;
mod placed_field;
mod pointers;
mod structs;

pub use entry::{entry, io_entry, port_entry, required};
pub use handle::{ConstHandle, GlobalHandle, Handle, OwnedHandle};
pub use held::{Held, Holdable, Port};
pub use memory::{Bytes, MadBuffer, Region, TextBuffer, UmadPtr, allocate_result, items};
pub use placed_field::PlacedField;
pub use pointers::{ConstStr, GidArgument, In, Ptr, Str};
pub use structs::*;
