//! The headers of a MAD that a program builds in a buffer of its own, and sends by itself.

use crate::address::DrPath;
use crate::error::{Error, Result};
use crate::wire::{Class, Request, Sink, rmpp};

pub struct Headers<'a> {
    pub request: Request,
    path: &'a DrPath,
    rmpp: Option<rmpp::Header>,
}

impl<'a> Headers<'a> {
    /// Fails for a directed SMP with no route that can be sent.
    #[inline]
    pub fn new(
        request: Request,
        path: Option<&'a DrPath>,
        rmpp: Option<rmpp::Header>,
    ) -> Result<Self> {
        if request.class == Class::DIRECTED_SMP {
            path.ok_or(Error::Invalid)?.hops()?;
        }
        let rmpp = rmpp.filter(|_| !request.class.is_smp());
        Ok(Self { request, path: path.unwrap_or(&DrPath::LOCAL), rmpp })
    }

    /// Writes what the data may cover, as callers put SA's own header into theirs.
    #[inline]
    pub fn emit_before_data(&self, mad: &mut impl Sink) -> Result<()> {
        self.request.emit_headers(mad, self.path)
    }

    /// Writes what wins over the data: the OUI and the RMPP header.
    #[inline]
    pub fn emit_after_data(&self, mad: &mut impl Sink) {
        self.request.emit_oui(mad);
        if let Some(header) = self.rmpp {
            let mut head = [0; rmpp::BYTES.end];
            header.emit(&mut head);
            mad.put(rmpp::BYTES.start, &head[rmpp::BYTES]);
        }
    }
}
