//! A request of any class, and its reply.

use std::fmt::{self, Display};
use std::time::Duration;

use ibmad_engine::field::{IB_SA_COMPMASK_F, IB_SA_MKEY_F};
use ibmad_engine::proto::transaction;
use ibmad_engine::wire::{self, Class, Mad, method, rmpp};

use crate::port::{PortOptions, milliseconds};
use crate::{Address, Attribute, Error, ErrorKind, Path, Query, Record, Result};

/// A request, for [`Port::call`](crate::Port::call) or a [`Queue`](crate::Queue).
///
/// ```no_run
/// use ibmad::{Port, PortInfo, Request, Route};
///
/// let switch: Route = "0,1".parse()?;
/// let reply = Port::open_default()?.call(Request::get::<PortInfo>(&switch).modifier(7))?;
/// println!("port 7 is {}", reply.parse::<PortInfo>()?.state);
/// # Ok::<(), ibmad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Request {
    pub(crate) to: Address,
    pub(crate) class: Class,
    pub(crate) method: u8,
    pub(crate) attribute: u16,
    pub(crate) modifier: u32,
    pub(crate) data: Vec<u8>,
    /// The SA's component mask.
    mask: u64,
    oui: u32,
    /// This is 0 where the queue's or the port's timeout holds.
    timeout_ms: i32,
    pub(crate) is_tried_once: bool,
}

impl Request {
    /// Makes a request of any class, without data.
    ///
    /// For subnet management, the address decides between class 0x01 and the directed class 0x81.
    pub fn new(to: impl Into<Address>, class: u8, method: u8, attribute: u16) -> Self {
        let to = to.into();
        let class = match (Class(class), &to) {
            (class, Address::Route(_)) if class.is_smp() => Class::DIRECTED_SMP,
            (class, Address::Lid(_)) if class.is_smp() => Class::SMP,
            (class, _) => class,
        };
        let data = Vec::new();
        Self {
            to,
            class,
            method,
            attribute,
            modifier: 0,
            data,
            mask: 0,
            oui: 0,
            timeout_ms: 0,
            is_tried_once: false,
        }
    }

    /// Makes a Get of an attribute.
    pub fn get<A: Attribute>(to: impl Into<Address>) -> Self {
        Self::new(to, A::CLASS, method::GET, A::ID)
    }

    /// Asks the SA for all the records that match a query. The timeout must cover the whole table.
    pub fn table<R: Record>(sa: Path, query: &Query<R>) -> Self {
        Self { method: method::GET_TABLE, ..Self::record(sa, query) }
    }

    /// Asks the SA for the one record that matches a query. It refuses if none or several match.
    pub fn record<R: Record>(sa: Path, query: &Query<R>) -> Self {
        let request = Self::new(sa, Class::SA.0, method::GET, R::ID);
        Self { mask: query.mask, ..request.data(&*query.record) }
    }

    /// Sets the attribute modifier, which is 0 by default.
    pub fn modifier(self, modifier: u32) -> Self {
        Self { modifier, ..self }
    }

    /// Sets the data that follows the class's headers. It may exceed one MAD in a class with RMPP.
    pub fn data(self, data: impl Into<Vec<u8>>) -> Self {
        Self { data: data.into(), ..self }
    }

    /// Sets the vendor's OUI, which the classes 0x30 to 0x4f need.
    pub fn oui(self, oui: u32) -> Self {
        Self { oui, ..self }
    }

    /// Sets the timeout of each try, in place of the queue's or the port's.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: milliseconds(timeout), ..self }
    }

    pub(crate) fn try_once(self) -> Self {
        Self { is_tried_once: true, ..self }
    }

    /// Returns why the request cannot be sent as it stands, if there is a reason.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        match &self.to {
            Address::Route(_) if !self.class.is_smp() => Some("only an SMP can take a route"),
            Address::Lid(path) if path.lid == 0 => Some("no port has LID 0"),
            Address::Lid(path) if path.sl > 15 => Some("a service level is at most 15"),
            _ if self.class.is_smp() && self.data.len() > Class::SMP.data_size() => {
                Some("an SMP holds at most 64 bytes")
            }
            _ => (self.oui >> 24 != 0).then_some("an OUI has 24 bits"),
        }
    }

    /// Returns the headers, and the bytes that go between them and `self.data`.
    pub(crate) fn to_engine(&self, options: &PortOptions) -> (wire::Request, Vec<u8>) {
        let headers = wire::Request {
            key: if self.class.is_smp() { options.m_key } else { 0 },
            mask: self.mask,
            oui: self.oui,
            timeout_ms: self.timeout_ms,
            ..wire::Request::new(self.class, self.method, self.attribute.into(), self.modifier)
        };
        if self.class != Class::SA {
            return (headers, Vec::new());
        }
        // The engine's headers have no place for the SM_Key, so the SA's own header goes as data.
        let (start, mut mad) = (rmpp::BYTES.end, Mad::ZERO);
        IB_SA_MKEY_F.set64(&mut mad, options.sm_key);
        IB_SA_COMPMASK_F.set64(&mut mad, self.mask);
        (wire::Request { data_offset: start, ..headers }, mad[start..headers.data_offset].to_vec())
    }
}

impl Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let class = if self.class.is_smp() { Class::SMP } else { self.class };
        match self.method {
            method::GET => out.write_str("Get of ")?,
            method::SET => out.write_str("Set of ")?,
            method::GET_TABLE => out.write_str("GetTable of ")?,
            other => write!(out, "method {other:#04x} of ")?,
        }
        match attribute_name(class, self.attribute) {
            Some(name) => out.write_str(name)?,
            None => write!(out, "attribute {:#06x} in class {:#04x}", self.attribute, class.0)?,
        }
        if self.modifier != 0 {
            write!(out, " with modifier {}", self.modifier)?;
        }
        write!(out, " at {}", self.to)
    }
}

/// Names the attributes that this crate asks for by itself.
fn attribute_name(class: Class, attribute: u16) -> Option<&'static str> {
    Some(match (class, attribute) {
        (Class::SMP, 0x10) => "NodeDescription",
        (Class::SMP, 0x11) => "NodeInfo",
        (Class::SMP, 0x12) => "SwitchInfo",
        (Class::SMP, 0x15) => "PortInfo",
        (Class::SMP, 0xff90) => "ExtendedPortInfo",
        (Class::SA, 0x01) => "the SA's ClassPortInfo",
        (Class::SA, 0x11) => "NodeRecord",
        (Class::SA, 0x12) => "PortInfoRecord",
        (Class::SA, 0x14) => "SwitchInfoRecord",
        (Class::SA, 0x20) => "LinkRecord",
        (Class::SA, 0x35) => "PathRecord",
        (Class::PERFORMANCE, 0x01) => "the performance agent's ClassPortInfo",
        (Class::PERFORMANCE, 0x12) => "PortCounters",
        (Class::PERFORMANCE, 0x1d) => "PortCountersExtended",
        _ => return None,
    })
}

/// A successful reply. A table is always whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    data: Vec<u8>,
    record_size: usize,
    record_count: usize,
}

impl Reply {
    pub(crate) fn from_engine(reply: transaction::Reply, request: &Request) -> Self {
        let transaction::Reply { data, record_size, record_count } = reply;
        // An SA need not state the distance between records when it answers with just one.
        match record_size == 0 && !method::is_for_table(request.method) {
            true => Self { record_size: data.len(), record_count: 1, data },
            false => Self { data, record_size, record_count },
        }
    }

    /// Returns the bytes that follow the class's headers.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// Reads the data as the attribute that was asked for.
    pub fn parse<A: Attribute>(&self) -> Result<A> {
        A::parse(&self.data)
    }

    /// Reads the data as the SA records that were asked for.
    pub fn records<R: Record>(&self) -> Result<Vec<R>> {
        self.data.chunks(self.record_size.max(1)).take(self.record_count).map(R::parse).collect()
    }

    pub(crate) fn record<R: Record>(&self) -> Result<R> {
        let record = self.records()?.into_iter().next();
        record.ok_or_else(|| Error::new(ErrorKind::Malformed, "the SA's reply has no record"))
    }

    #[cfg(test)]
    pub(crate) fn with_data(data: &[u8]) -> Self {
        Self { data: data.to_vec(), record_size: 0, record_count: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LinkRecord;

    #[test]
    fn without_a_record_size_a_get_has_one_record_and_a_table_has_none() {
        let (sa, all) = (Path::new(1), Query::<LinkRecord>::all());
        let counts = [Request::record(sa, &all), Request::table(sa, &all)].map(|request| {
            let padded = transaction::Reply { data: vec![0; 200], ..Default::default() };
            Reply::from_engine(padded, &request).records::<LinkRecord>().unwrap().len()
        });
        assert_eq!(counts, [1, 0]);
    }

    #[test]
    fn data_of_any_length_is_parsed_or_refused() {
        use crate::*;
        fn shortest<T>(parse: fn(&[u8]) -> Result<T>) -> usize {
            (0..200).filter(|&size| parse(&vec![0xff; size]).is_err()).count()
        }
        let attributes = [
            shortest(NodeInfo::parse),
            shortest(NodeDescription::parse),
            shortest(SwitchInfo::parse),
            shortest(PortInfo::parse),
            shortest(CounterCapabilities::parse),
        ];
        let records = [
            shortest(NodeRecord::parse),
            shortest(PortInfoRecord::parse),
            shortest(SwitchInfoRecord::parse),
            shortest(LinkRecord::parse),
            shortest(PathRecord::parse),
        ];
        assert_eq!((attributes, records), ([40, 64, 17, 64, 8], [108, 68, 21, 6, 54]));
    }
}
