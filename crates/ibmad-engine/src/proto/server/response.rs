//! What goes on the wire for the program's answer: one MAD, or a transfer.

use crate::error::{Error, Result};
use crate::field::*;
use crate::memory::{BoxSpace, try_concat};
use crate::proto::rmpp::Sender;
use crate::wire::{Agent, Class, MAD_SIZE, Mad, Packet, Route, method, response, rmpp, status};

pub struct Answer<'a> {
    pub status: u16,
    pub attribute: u16,
    pub modifier: u32,
    pub data: &'a [u8],
    /// The distance between records, in a class that has the SA's header.
    pub record_size: usize,
}

/// An answer that is ready to send. It has all the memory that sending takes, so that a lack of
/// memory is found while the request is still alive.
pub struct Response {
    /// The answer's one MAD or, for a transfer, the headers of every segment. It has no address
    /// yet.
    pub(super) packet: Packet,
    pub(super) transfer: Option<(Vec<u8>, BoxSpace<Sender>)>,
}

/// Returns the response of one MAD to a request, with no data.
pub fn empty(request: &Mad, status: u16) -> Mad {
    let mut mad = request.clone();
    response::from_request(&mut mad, request.base_version(), status);
    let area = mad.data_area();
    mad[area.start..area.end.min(MAD_SIZE)].fill(0);
    if mad.class().has_rmpp() {
        mad[rmpp::BYTES].fill(0);
    }
    // A client's SM_Key is not echoed. The PA's header has its OUI within that field, so the OUI is
    // put back.
    if mad.has_sa_header() {
        let oui = mad.oui();
        IB_SA_MKEY_F.set64(&mut mad, 0);
        IB_SA_ATTROFFS_F.set(&mut mad, 0);
        IB_VEND2_OUI_F.set(&mut mad, oui);
    }
    mad
}

impl Response {
    pub fn new(request: &Mad, answer: &Answer) -> Result<Self> {
        let (class, mut mad) = (request.class(), empty(request, answer.status));
        IB_MAD_ATTRID_F.set(&mut mad, answer.attribute.into());
        IB_MAD_ATTRMOD_F.set(&mut mad, answer.modifier);
        if mad.has_sa_header() {
            let words =
                u16::try_from(answer.record_size / 8).ok().filter(|_| answer.record_size % 8 == 0);
            IB_SA_ATTROFFS_F.set(&mut mad, words.ok_or(Error::Invalid)?.into());
        }

        let (area, size) = (mad.data_area(), answer.data.len());
        let mut packet = Packet::new(Agent::NONE, Route::default(), mad);
        if size <= area.len() && !(class.has_rmpp() && method::is_for_table(request.method())) {
            packet.set_data(area.start, answer.data)?;
            return Ok(Self { packet, transfer: None });
        }
        // OpenSM answers in the same way when several records match a Get (`osm_sa_respond`).
        if class == Class::SA && request.method() == method::GET {
            packet.mad = empty(request, status::TOO_MANY_RECORDS);
            return Ok(Self { packet, transfer: None });
        }
        // The answer to a Trap cannot be a transfer, since TrapRepress has no reverse method for
        // the ACKs.
        if !class.has_rmpp() || request.method() == method::TRAP || size > Sender::MAX_SIZE {
            return Err(Error::TooLarge);
        }
        Ok(Self { packet, transfer: Some((try_concat(&[answer.data])?, BoxSpace::new()?)) })
    }
}
