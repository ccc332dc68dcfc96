//! The headers of a MAD that a program builds in a buffer of its own, and sends by itself.

use crate::address::DrPath;
use crate::error::{Error, Result};
use crate::proto::tid;
use crate::wire::{Class, MAD_SIZE, Request, rmpp};

pub struct Headers<'a> {
    pub request: Request,
    path: &'a DrPath,
    rmpp: Option<rmpp::Header>,
}

impl<'a> Headers<'a> {
    /// Draws a TID if the request has none. Fails for a directed SMP with no route that can be sent.
    #[inline]
    pub fn new(
        mut request: Request,
        path: Option<&'a DrPath>,
        rmpp: Option<rmpp::Header>,
    ) -> Result<Self> {
        if request.class == Class::DIRECTED_SMP {
            path.ok_or(Error::Invalid)?.hops()?;
        }
        request.tid = tid::chosen_by_program(request.tid);
        let rmpp = rmpp.filter(|_| !request.class.is_smp());
        Ok(Self { request, path: path.unwrap_or(&DrPath::LOCAL), rmpp })
    }

    /// The headers change nothing past this many bytes. SA's are the longest but for a route.
    #[inline]
    pub fn extent(&self) -> usize {
        if self.request.class == Class::DIRECTED_SMP { MAD_SIZE } else { Class::SA.data_offset() }
    }

    /// Writes what the data may cover, as callers put SA's own header into theirs.
    #[inline]
    pub fn emit_before_data(&self, mad: &mut [u8; MAD_SIZE]) -> Result<()> {
        self.request.emit_headers(mad, self.path)
    }

    #[inline]
    pub fn has_more_after_data(&self) -> bool {
        self.rmpp.is_some() || self.request.class.is_vendor_range2()
    }

    /// Writes what wins over the data: the OUI and the RMPP header.
    pub fn emit_after_data(&self, mad: &mut [u8; MAD_SIZE]) {
        self.request.emit_oui(mad);
        if let Some(header) = self.rmpp {
            header.emit(mad);
        }
    }
}
