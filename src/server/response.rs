//! What goes on the wire for the program's answer: one MAD, or a transfer.

use crate::error::{Error, Result};
use crate::field::*;
use crate::rmpp::Sender;
use crate::wire::{Class, Mad, method, response, rmpp, status};

pub struct Answer<'a> {
    pub status: u16,
    pub attribute: u16,
    pub modifier: u32,
    pub data: &'a [u8],
    /// In SA, the distance between records.
    pub record_size: usize,
}

pub enum Response {
    Plain(Mad),
    /// The headers of every segment, and the data.
    Transfer(Mad, Vec<u8>),
}

/// The plain response to a request, with no data.
pub fn empty(request: &Mad, status: u16) -> Mad {
    let mut mad = request.clone();
    response::turn_round(&mut mad, status);
    let area = mad.data_area();
    mad[area].fill(0);
    if mad.class().has_rmpp() {
        mad[rmpp::BYTES].fill(0);
    }
    if mad.class() == Class::SA {
        IB_SA_MKEY_F.set64(&mut mad, 0);
        IB_SA_ATTROFFS_F.set(&mut mad, 0);
    }
    mad
}

pub fn to(request: &Mad, answer: &Answer) -> Result<Response> {
    let (class, mut mad) = (request.class(), empty(request, answer.status));
    IB_MAD_ATTRID_F.set(&mut mad, answer.attribute.into());
    IB_MAD_ATTRMOD_F.set(&mut mad, answer.modifier);
    if class == Class::SA {
        let words =
            u16::try_from(answer.record_size / 8).ok().filter(|_| answer.record_size % 8 == 0);
        IB_SA_ATTROFFS_F.set(&mut mad, words.ok_or(Error::Invalid)?.into());
    }

    let (area, size) = (mad.data_area(), answer.data.len());
    if size <= area.len() && !(class.has_rmpp() && method::is_for_table(request.method())) {
        mad[area][..size].copy_from_slice(answer.data);
        return Ok(Response::Plain(mad));
    }
    if class == Class::SA && request.method() == method::GET {
        return Ok(Response::Plain(empty(request, status::TOO_MANY_RECORDS)));
    }
    // TrapRepress has no counterpart that ACKs could carry.
    if !class.has_rmpp() || request.method() == method::TRAP || size > Sender::MAX_SIZE {
        return Err(Error::TooLarge);
    }
    let mut data = Vec::new();
    data.try_reserve_exact(size)?;
    data.extend_from_slice(answer.data);
    Ok(Response::Transfer(mad, data))
}
