//! The library has no Rust interface to link with, so its safe core is compiled here once more.

#![allow(dead_code, unused_imports, unused_macros, reason = "most callers are in the C layer")]

#[path = "../../src"]
mod library {
    pub mod fuzz;

    pub(crate) mod address;
    pub(crate) mod counter;
    pub(crate) mod dump;
    pub(crate) mod error;
    pub(crate) mod event;
    pub(crate) mod field;
    pub(crate) mod format;
    pub(crate) mod memory;
    pub(crate) mod proto;
    pub(crate) mod text;
    pub(crate) mod time;
    pub(crate) mod wire;
}

pub use library::*;
