//! Says from the network's trace alone how each request must end: with which bytes or error, by
//! when, and after how many sends. It uses no constant or function of the engine.

mod order;
mod replay;
mod request;
mod rules;
mod transfer;

pub use order::Order;
pub use request::Watched;
pub use rules::{Caller, Limits};
pub use transfer::Transfer;

/// An error names the rule that was broken.
type Verdict = Result<(), String>;

fn require(holds: bool, fault: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(fault()) }
}
