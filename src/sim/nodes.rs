//! The nodes that answer requests of one MAD, and the requests that tests send them.

use fastrand::Rng;

use crate::address::PortId;
use crate::error::{Error, Result};
use crate::field::*;
use crate::retry::{BACKSTOP, Patience};
use crate::time::{MILLISECOND, Micros};
use crate::wire::{Class, MAX_REDIRECTS, Mad, Request, method, response, status};

/// A LID's hundreds say how its node behaves.
pub const HEALTHY: u16 = 100;
pub const DEAD: u16 = 200;
pub const OFTEN_BUSY: u16 = 300;
pub const REDIRECTING: u16 = 400;
pub const LOOPING: u16 = 500;
pub const REFUSING: u16 = 600;

pub fn answer(lid: u16, request: &Mad, rng: &mut Rng) -> Option<Mad> {
    let status = match lid / 100 * 100 {
        DEAD => return None,
        OFTEN_BUSY if rng.bool() => status::BUSY,
        REDIRECTING | LOOPING => status::REDIRECT,
        REFUSING => status::UNSUPPORTED_ATTRIBUTE,
        _ => 0,
    };
    let mut reply = request.clone();
    response::turn_round(&mut reply, status);
    let data = &mut reply[request.data_area()];
    data[..4].copy_from_slice(&(!request.modifier()).to_be_bytes());
    IB_CPI_REDIRECT_LID_F
        .set(data, (if lid >= LOOPING { lid } else { HEALTHY + lid % 100 }).into());
    IB_CPI_REDIRECT_QP_F.set(data, 1);
    Some(reply)
}

/// A request whose reply can be told from every other by its number.
pub fn request(class: Class, lid: u16, number: u32) -> (Request, PortId) {
    (Request::new(class, method::GET, 0x12, number), PortId { qp: 1, ..PortId::at(lid) })
}

pub fn any_request(rng: &mut Rng, number: u32) -> (Request, PortId) {
    let kind = match rng.u8(..20) {
        kind @ 1..=5 => HEALTHY + 100 * u16::from(kind),
        _ => HEALTHY,
    };
    request(rng.choice([Class::SMP, Class::PERFORMANCE]).unwrap(), kind + rng.u16(..12), number)
}

pub fn any_patience(rng: &mut Rng) -> Patience {
    Patience { timeout_ms: rng.choice([1, 20, 100, 1000]).unwrap(), tries: rng.u32(1..5) }
}

/// Checks that a request ended as its node allows, within its deadline, and with its own data.
pub fn check(lid: u16, number: u32, outcome: Result<&[u8]>, took: Micros, patience: Patience) {
    let kind = lid / 100 * 100;
    match outcome {
        Ok(data) => {
            assert!(matches!(kind, HEALTHY | OFTEN_BUSY | REDIRECTING), "LID {lid} answered");
            assert_eq!(data[..4], (!number).to_be_bytes(), "another request's reply");
        }
        Err(Error::Status(status::BUSY)) => assert_eq!(kind, OFTEN_BUSY),
        Err(Error::Status(_)) => assert_eq!(kind, REFUSING),
        // Duplicates of one redirect count as further ones.
        Err(Error::RedirectLoop) => assert!(matches!(kind, LOOPING | REDIRECTING)),
        Err(error) => assert!(error.is_timeout() || error == Error::Unreachable, "{error:?}"),
    }
    let addresses = if matches!(kind, REDIRECTING | LOOPING) { MAX_REDIRECTS + 1 } else { 1 };
    let pause = if kind == OFTEN_BUSY { patience.timeout() } else { 0 };
    let one_try = patience.timeout() + pause + 2 * BACKSTOP + 2 * MILLISECOND;
    assert!(
        took <= u64::from(addresses) * u64::from(patience.tries) * one_try,
        "{took} µs at LID {lid}"
    );
}
