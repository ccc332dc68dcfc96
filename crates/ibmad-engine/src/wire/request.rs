//! The headers of a MAD that is to be sent.

use super::header::DirectedRoute;
use super::{BaseVersion, Class, MAD_SIZE, Sink, method};
use crate::address::{DrPath, PERMISSIVE_LID, or_permissive};
use crate::error::{Error, Result};
use crate::field::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub base_version: BaseVersion,
    pub class: Class,
    pub method: u8,
    pub status: u16,
    /// The transaction ID, where 0 asks for a new one.
    pub tid: u64,
    pub attribute: u32,
    pub modifier: u32,
    /// Bytes 24..32: the M_Key, CC_Key or a vendor's key.
    pub key: u64,
    /// The component mask, in SA.
    pub mask: u64,
    /// The OUI, which is sent only in vendor range 2.
    pub oui: u32,
    pub data_offset: usize,
    /// The timeout of each try. With 0, the port's timeout counts.
    pub timeout_ms: i32,
}

impl Request {
    #[inline]
    pub fn new(class: Class, method: u8, attribute: u32, modifier: u32) -> Self {
        let data_offset = class.data_area(attribute).start;
        Self {
            base_version: BaseVersion::InfiniBand,
            class,
            method,
            status: 0,
            tid: 0,
            attribute,
            modifier,
            key: 0,
            mask: 0,
            oui: 0,
            data_offset,
            timeout_ms: 0,
        }
    }

    /// Says whether this asks for a table, which comes by RMPP.
    pub fn is_for_table(&self) -> bool {
        self.class.has_rmpp() && method::is_for_table(self.method)
    }

    /// Writes the headers and leaves every other byte. Only a directed SMP uses `path`.
    #[inline(always)]
    pub fn emit_headers(&self, mad: &mut impl Sink, path: &DrPath) -> Result<()> {
        if self.class == Class::DIRECTED_SMP {
            self.emit_directed_route(mad, path)?;
        } else {
            mad.put_field(IB_MAD_STATUS_F, self.status);
        }
        let class_version = self.base_version.class_version(self.class);
        mad.put(0, &[self.base_version as u8, self.class.0, class_version, self.method]);
        mad.put_field(IB_MAD_TRID_F, self.tid);
        mad.put_field(IB_MAD_ATTRID_F, self.attribute);
        mad.put_field(IB_MAD_ATTRMOD_F, self.modifier);
        mad.put_field(IB_MAD_MKEY_F, self.key);
        if self.base_version.has_sa_header(self.class) {
            mad.put_field(IB_SA_COMPMASK_F, self.mask);
        }
        Ok(())
    }

    #[inline]
    fn emit_directed_route(&self, mad: &mut impl Sink, path: &DrPath) -> Result<()> {
        let returning = self.method & method::RESPONSE != 0;
        match self.base_version {
            BaseVersion::InfiniBand if returning => emit_path(mad, path, &IB_DRSMP_RPATH_F)?,
            BaseVersion::InfiniBand => emit_path(mad, path, &IB_DRSMP_PATH_F)?,
            BaseVersion::OmniPath => emit_omni_path_route(mad, path)?,
        }
        mad.put_field(
            IB_MAD_STATUS_F,
            u32::from(returning) << 15 | u32::from(self.status & 0x7fff),
        );
        mad.put_field(IB_DRSMP_HOPPTR_F, if returning { path.hop_count as u32 + 1 } else { 0 });
        Ok(())
    }

    /// Writes the OUI. This must come after the data is written, which a low data offset lays over
    /// the OUI's bytes.
    #[inline]
    pub fn emit_oui(&self, mad: &mut impl Sink) {
        if self.class.is_vendor_range2() {
            mad.put_field(IB_VEND2_OUI_F, self.oui);
        }
    }

    /// Writes the headers and the data, which must fit behind the data offset.
    #[inline(always)]
    pub fn emit(&self, mad: &mut [u8; MAD_SIZE], path: &DrPath, data: &[u8]) -> Result<()> {
        self.emit_headers(mad, path)?;
        let area = mad.get_mut(self.data_offset..).and_then(|area| area.get_mut(..data.len()));
        area.ok_or(Error::Invalid)?.copy_from_slice(data);
        self.emit_oui(mad);
        Ok(())
    }
}

#[inline]
pub(super) fn emit_path(mad: &mut impl Sink, path: &DrPath, direction: &Field) -> Result<()> {
    mad.put_field(IB_DRSMP_HOPCNT_F, path.hops()? as u32);
    mad.put_field(IB_DRSMP_DRSLID_F, or_permissive(path.source_lid));
    mad.put_field(IB_DRSMP_DRDLID_F, or_permissive(path.destination_lid));
    mad.put(direction.span().start, &path.ports);
    Ok(())
}

/// Writes an Omni-Path directed route. Its LIDs have 32 bits, all of which are set in the
/// permissive LID.
fn emit_omni_path_route(mad: &mut impl Sink, path: &DrPath) -> Result<()> {
    let at = DirectedRoute::of(BaseVersion::OmniPath);
    mad.put_field(IB_DRSMP_HOPCNT_F, path.hops()? as u32);
    for (low, lid) in [(at.source_lid, path.source_lid), (at.destination_lid, path.destination_lid)]
    {
        let wide = if or_permissive(lid) == PERMISSIVE_LID { u32::MAX } else { lid.into() };
        mad.put(low - 2, &wide.to_be_bytes());
    }
    mad.put(at.path, &path.ports);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directed_get_has_these_bytes() {
        let mut path = DrPath::LOCAL;
        path.parse(b"0,1,7", 0, 0).unwrap();
        let request = Request {
            tid: 9,
            key: 0xab,
            ..Request::new(Class::DIRECTED_SMP, method::GET, 0x15, 3)
        };
        let mut mad = [0; MAD_SIZE];
        request.emit(&mut mad, &path, &[0xee]).unwrap();
        assert_eq!(mad[..16], [1, 0x81, 1, 1, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 9]);
        assert_eq!(mad[16..24], [0, 0x15, 0, 0, 0, 0, 0, 3]);
        assert_eq!(mad[31..37], [0xab, 0xff, 0xff, 0xff, 0xff, 0]);
        assert_eq!((mad[64], &mad[128..132]), (0xee, &[0, 1, 7, 0][..]));
    }

    #[test]
    fn an_omni_path_directed_get_has_these_bytes() {
        let mut path = DrPath::LOCAL;
        path.parse(b"0,1,7", 0, 0x1234).unwrap();
        let request = Request::new(Class::DIRECTED_SMP, method::GET, 0x15, 0);
        let mut mad = crate::wire::Mad::ZERO;
        let request = Request { base_version: BaseVersion::OmniPath, ..request };
        request.emit(&mut mad.0, &path, &[]).unwrap();
        assert_eq!(mad[..8], [0x80, 0x81, 0x80, 1, 0, 0, 0, 2]);
        assert_eq!(mad[32..44], [0xff, 0xff, 0xff, 0xff, 0, 0, 0x12, 0x34, 0, 1, 7, 0]);
        assert_eq!(mad.directed_path(), Some(path));
    }

    #[test]
    fn data_past_the_mad_is_refused() {
        let request = Request::new(Class::SA, method::GET, 1, 0);
        let emit = |size| request.emit(&mut [0; MAD_SIZE], &DrPath::LOCAL, &vec![0; size]);
        assert_eq!((emit(200), emit(201)), (Ok(()), Err(Error::Invalid)));
    }
}
