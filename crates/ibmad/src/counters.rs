//! Port counters: which of them a port has, how wide each is, and how to read them.

use ibmad_engine::field::*;
use ibmad_engine::proto::class::performance::{
    CLASS_PORT_INFO, PORT_COUNTERS, PORT_COUNTERS_EXTENDED,
};
use ibmad_engine::wire::{Class, method};

use crate::attributes::up_to;
use crate::{Attribute, Path, Port, Reply, Request, Result};

// These are bits of ClassPortInfo's CapabilityMask, with CapabilityMask2 above it (`IB_PM_*` in
// OpenSM's `ib_types.h`). A counter needs any one of the bits that the table below gives it.
const EXTENDED: u32 = 1 << 9;
const EXTENDED_WITHOUT_CASTS: u32 = 1 << 10;
const XMIT_WAIT: u32 = 1 << 12;
const QP1_DROPPED: u32 = 1 << 15;
const EXTENDED_ERRORS: u32 = 1 << (16 + 1);
const ANY_EXTENDED: u32 = EXTENDED | EXTENDED_WITHOUT_CASTS;
const ALWAYS: u32 = 0;

/// Where an attribute has a counter, and which capability that needs.
type Place = (Field, u32);

/// A row is `Counter: its place in PortCountersExtended, its place in PortCounters;`.
macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident: $extended:expr, $basic:expr;)*) => {
        /// A counter of PortCounters or PortCountersExtended.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Counter { $($(#[$doc])* $name),* }

        impl Counter {
            /// All counters, in the order of PortCountersExtended.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }

        static PLACES: [(Place, Option<Place>); Counter::ALL.len()] = [$(($extended, $basic)),*];
    };
}

counters! {
    /// Data sent, in units of 4 bytes.
    XmitData: (IB_PC_EXT_XMT_BYTES_F, ANY_EXTENDED), Some((IB_PC_XMT_BYTES_F, ALWAYS));
    /// Data received, in units of 4 bytes.
    RcvData: (IB_PC_EXT_RCV_BYTES_F, ANY_EXTENDED), Some((IB_PC_RCV_BYTES_F, ALWAYS));
    /// Packets sent.
    XmitPackets: (IB_PC_EXT_XMT_PKTS_F, ANY_EXTENDED), Some((IB_PC_XMT_PKTS_F, ALWAYS));
    /// Packets received.
    RcvPackets: (IB_PC_EXT_RCV_PKTS_F, ANY_EXTENDED), Some((IB_PC_RCV_PKTS_F, ALWAYS));
    /// Unicast packets sent.
    UnicastXmitPackets: (IB_PC_EXT_XMT_UPKTS_F, EXTENDED), None;
    /// Unicast packets received.
    UnicastRcvPackets: (IB_PC_EXT_RCV_UPKTS_F, EXTENDED), None;
    /// Multicast packets sent.
    MulticastXmitPackets: (IB_PC_EXT_XMT_MPKTS_F, EXTENDED), None;
    /// Multicast packets received.
    MulticastRcvPackets: (IB_PC_EXT_RCV_MPKTS_F, EXTENDED), None;
    /// Minor errors on the physical lanes.
    SymbolErrors: (IB_PC_EXT_ERR_SYM_F, EXTENDED_ERRORS), Some((IB_PC_ERR_SYM_F, ALWAYS));
    /// Times that the link recovered from errors by training again.
    LinkErrorRecoveries: (IB_PC_EXT_LINK_RECOVERS_F, EXTENDED_ERRORS), Some((IB_PC_LINK_RECOVERS_F, ALWAYS));
    /// Times that the link failed to recover, and went down.
    LinkDowned: (IB_PC_EXT_LINK_DOWNED_F, EXTENDED_ERRORS), Some((IB_PC_LINK_DOWNED_F, ALWAYS));
    /// Packets received with an error.
    RcvErrors: (IB_PC_EXT_ERR_RCV_F, EXTENDED_ERRORS), Some((IB_PC_ERR_RCV_F, ALWAYS));
    /// Packets received that an earlier switch had marked as bad.
    RcvRemotePhysicalErrors: (IB_PC_EXT_ERR_PHYSRCV_F, EXTENDED_ERRORS), Some((IB_PC_ERR_PHYSRCV_F, ALWAYS));
    /// Packets received that the switch could not forward.
    RcvSwitchRelayErrors: (IB_PC_EXT_ERR_SWITCH_REL_F, EXTENDED_ERRORS), Some((IB_PC_ERR_SWITCH_REL_F, ALWAYS));
    /// Packets dropped because the port was down or congested.
    XmitDiscards: (IB_PC_EXT_XMT_DISCARDS_F, EXTENDED_ERRORS), Some((IB_PC_XMT_DISCARDS_F, ALWAYS));
    /// Packets not sent because of a filter, such as that for partitions.
    XmitConstraintErrors: (IB_PC_EXT_ERR_XMTCONSTR_F, EXTENDED_ERRORS), Some((IB_PC_ERR_XMTCONSTR_F, ALWAYS));
    /// Packets received and dropped because of such a filter.
    RcvConstraintErrors: (IB_PC_EXT_ERR_RCVCONSTR_F, EXTENDED_ERRORS), Some((IB_PC_ERR_RCVCONSTR_F, ALWAYS));
    /// Times that physical errors exceeded the port's threshold.
    LocalLinkIntegrityErrors: (IB_PC_EXT_ERR_LOCALINTEG_F, EXTENDED_ERRORS), Some((IB_PC_ERR_LOCALINTEG_F, ALWAYS));
    /// Times that buffer overruns exceeded the port's threshold.
    ExcessiveBufferOverruns: (IB_PC_EXT_ERR_EXCESS_OVR_F, EXTENDED_ERRORS), Some((IB_PC_ERR_EXCESS_OVR_F, ALWAYS));
    /// SMPs dropped for want of a buffer.
    Vl15Dropped: (IB_PC_EXT_VL15_DROPPED_F, EXTENDED_ERRORS), Some((IB_PC_VL15_DROPPED_F, ALWAYS));
    /// Ticks in which the port had data to send, but could not.
    XmitWait: (IB_PC_EXT_XMT_WAIT_F, EXTENDED_ERRORS), Some((IB_PC_XMT_WAIT_F, XMIT_WAIT));
    /// Management packets other than SMPs that were dropped for want of a buffer.
    Qp1Dropped: (IB_PC_EXT_QP1_DROP_F, EXTENDED_ERRORS), Some((IB_PC_QP1_DROP_F, QP1_DROPPED));
}

impl Counter {
    /// Returns the name that `perfquery` prints, such as `SymbolErrorCounter`.
    pub fn name(self) -> &'static str {
        let ((field, _), _) = &PLACES[self as usize];
        field.label().to_str().unwrap_or_default()
    }
}

/// The two attributes that hold counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum CounterSet {
    Extended,
    Basic,
}

/// Which counters a node has, as the ClassPortInfo of its performance agent says.
///
/// The default is what to assume of an agent that refuses ClassPortInfo: it is asked for 64-bit
/// traffic counters, and for the error counters of PortCounters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterCapabilities(u32);

impl Default for CounterCapabilities {
    fn default() -> Self {
        Self(EXTENDED)
    }
}

impl Attribute for CounterCapabilities {
    const CLASS: u8 = Class::PERFORMANCE.0;
    const ID: u16 = CLASS_PORT_INFO as u16;

    fn parse(data: &[u8]) -> Result<Self> {
        let data = up_to(data, IB_CPI_CAPMASK2_F, "ClassPortInfo")?;
        Ok(Self(IB_CPI_CAPMASK2_F.get(data) << 16 | IB_CPI_CAPMASK_F.get(data)))
    }
}

impl CounterCapabilities {
    /// Returns how many bits the widest form of a counter has, or none if the node lacks it.
    pub fn width(&self, counter: Counter) -> Option<u8> {
        let sets = [CounterSet::Extended, CounterSet::Basic];
        sets.into_iter().find_map(|set| self.field(set, counter)).map(|field| field.width as u8)
    }

    fn field(self, set: CounterSet, counter: Counter) -> Option<&'static Field> {
        let (field, needed) = match (set, &PLACES[counter as usize]) {
            (CounterSet::Extended, (place, _)) => Some(place).filter(|_| self.has(ANY_EXTENDED))?,
            (CounterSet::Basic, (_, place)) => place.as_ref()?,
        };
        self.has(*needed).then_some(field)
    }

    fn has(self, any_of: u32) -> bool {
        any_of == ALWAYS || self.0 & any_of != 0
    }
}

/// The value of one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// The value, as the port gave it.
    pub value: u64,
    /// The counter's width, from 4 to 64.
    pub bits: u8,
}

impl Reading {
    /// Says whether the counter has stopped at its maximum. It then counts nothing until it is
    /// reset.
    pub fn is_saturated(self) -> bool {
        self.value.trailing_ones() >= self.bits.into()
    }
}

/// The counters of one port, each in the widest form that the port has.
///
/// [`Port::counters`] reads one port. For many, drive one `Counters` for each through a queue,
/// since a port takes one or two requests:
///
/// ```no_run
/// use ibmad::{CounterCapabilities, Counters, Path, Port};
///
/// let (port, switch) = (Port::open_default()?, Path::new(2));
/// let capabilities: CounterCapabilities = port.get(&switch.into())?;
/// let mut queue = port.queue()?;
/// for number in 1..=36 {
///     let counters = Counters::new(capabilities);
///     queue.submit(counters.next_request(switch, number).unwrap(), (number, counters));
/// }
/// while let Some(((number, mut counters), outcome)) = queue.next() {
///     counters.record(outcome)?;
///     match counters.next_request(switch, number) {
///         Some(request) => queue.submit(request, (number, counters)),
///         None => println!("{number}: {:?}", counters.get(ibmad::Counter::SymbolErrors)),
///     }
/// }
/// # Ok::<(), ibmad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counters {
    capabilities: CounterCapabilities,
    next: Option<CounterSet>,
    values: [u64; Counter::ALL.len()],
    /// A counter that has not been read has the width 0.
    widths: [u8; Counter::ALL.len()],
}

impl Counters {
    /// Begins a reading of a port whose node has these capabilities.
    pub fn new(capabilities: CounterCapabilities) -> Self {
        let has_extended = capabilities.has(ANY_EXTENDED);
        let next = Some(if has_extended { CounterSet::Extended } else { CounterSet::Basic });
        Self { capabilities, next, values: Default::default(), widths: Default::default() }
    }

    /// Returns the request to send next for this port of the node at `to`, or none once the reading
    /// is complete.
    pub fn next_request(&self, to: Path, port: u8) -> Option<Request> {
        let attribute = match self.next? {
            CounterSet::Extended => PORT_COUNTERS_EXTENDED,
            CounterSet::Basic => PORT_COUNTERS,
        };
        let mut data = [0; IB_PC_PORT_SELECT_F.span().end];
        IB_PC_PORT_SELECT_F.set(&mut data, port.into());
        Some(Request::new(to, Class::PERFORMANCE.0, method::GET, attribute as u16).data(data))
    }

    /// Takes the outcome of the latest request.
    ///
    /// If the node does not support that attribute, the other one has to serve. Any other error is
    /// returned, and the same request stays due. So a busy node's 32-bit counters never stand in
    /// for those of 64 bits, which would look like a reset.
    pub fn record(&mut self, outcome: Result<Reply>) -> Result<()> {
        let Some(set) = self.next else { return outcome.map(drop) };
        let is_first = self.iter().next().is_none();
        let is_whole = match outcome {
            Ok(reply) => {
                self.read(set, reply.data())?;
                self.capabilities.has(EXTENDED_ERRORS)
            }
            Err(error) if !error.is_unsupported() => return Err(error),
            Err(error) if set == CounterSet::Basic && is_first => return Err(error),
            Err(_) => false,
        };
        self.next = (set == CounterSet::Extended && !is_whole).then_some(CounterSet::Basic);
        Ok(())
    }

    /// Returns a counter, or none if the port lacks it or it has not been read.
    pub fn get(&self, counter: Counter) -> Option<Reading> {
        let (value, bits) = (self.values[counter as usize], self.widths[counter as usize]);
        (bits != 0).then_some(Reading { value, bits })
    }

    /// Returns the counters that have been read, in the order of [`Counter::ALL`].
    pub fn iter(&self) -> impl Iterator<Item = (Counter, Reading)> {
        Counter::ALL.iter().filter_map(|&counter| Some((counter, self.get(counter)?)))
    }

    fn read(&mut self, set: CounterSet, data: &[u8]) -> Result<()> {
        for (index, &counter) in Counter::ALL.iter().enumerate() {
            let unread = self.capabilities.field(set, counter).filter(|_| self.widths[index] == 0);
            if let Some(field) = unread {
                let data = up_to(data, *field, "a port's counters")?;
                self.values[index] = field.number(data).unwrap_or_default();
                self.widths[index] = field.width as u8;
            }
        }
        Ok(())
    }
}

impl Port {
    /// Reads the counters of one port of the node at `to`, after asking which of them it has.
    ///
    /// ```no_run
    /// let counters = ibmad::Port::open_default()?.counters(ibmad::Path::new(2), 7)?;
    /// for (counter, reading) in counters.iter().filter(|(_, reading)| reading.is_saturated()) {
    ///     println!("{} has stopped at {}", counter.name(), reading.value);
    /// }
    /// # Ok::<(), ibmad::Error>(())
    /// ```
    pub fn counters(&self, to: Path, port: u8) -> Result<Counters> {
        let mut counters = Counters::new(match self.get(&to.into()) {
            Err(error) if error.is_unsupported() => CounterCapabilities::default(),
            outcome => outcome?,
        });
        while let Some(request) = counters.next_request(to, port) {
            counters.record(self.call(request))?;
        }
        Ok(counters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    fn capabilities(mask: u16, mask2: u8) -> CounterCapabilities {
        let [high, low] = mask.to_be_bytes();
        CounterCapabilities::parse(&[1, 1, high, low, 0, 0, 0, mask2 << 5]).unwrap()
    }

    /// Reads a port whose bytes are all ones, and which refuses an attribute with the given status.
    fn read(
        capabilities: CounterCapabilities,
        refusal: (u16, u16),
    ) -> Result<(Counters, Vec<u16>)> {
        let (mut counters, mut asked) = (Counters::new(capabilities), Vec::new());
        while let Some(request) = counters.next_request(Path::new(1), 7) {
            assert_eq!(request.data, [0, 7]);
            asked.push(request.attribute);
            counters.record(match request.attribute == refusal.0 {
                true => Err(Error::refused(&request, None, refusal.1)),
                false => Ok(Reply::with_data(&[0xff; 192])),
            })?;
        }
        Ok((counters, asked))
    }

    #[test]
    fn the_capabilities_decide_which_counters_there_are_and_how_wide() {
        use Counter::*;
        let shown = [
            XmitData,
            MulticastRcvPackets,
            SymbolErrors,
            LocalLinkIntegrityErrors,
            XmitWait,
            Qp1Dropped,
        ];
        for (mask, mask2, widths, attributes) in [
            (0x0000, 0, [32, 0, 16, 4, 0, 0], &[0x12][..]),
            (0x0000, 2, [32, 0, 16, 4, 0, 0], &[0x12]),
            (0x0400, 0, [64, 0, 16, 4, 0, 0], &[0x1d, 0x12]),
            (0x5a00, 0, [64, 64, 16, 4, 32, 0], &[0x1d, 0x12]),
            (0x9600, 0, [64, 64, 16, 4, 32, 16], &[0x1d, 0x12]),
            (0x1200, 2, [64; 6], &[0x1d]),
        ] {
            let capabilities = capabilities(mask, mask2);
            let (counters, asked) = read(capabilities, (0, 0)).unwrap();
            assert_eq!(shown.map(|it| capabilities.width(it).unwrap_or(0)), widths, "{mask:#x}");
            assert_eq!(asked, attributes);
            for &counter in Counter::ALL {
                assert_eq!(counters.get(counter).map(|it| it.bits), capabilities.width(counter));
            }
            assert!(counters.iter().all(|(_, reading)| reading.is_saturated()));
        }
    }

    #[test]
    fn a_counter_one_below_its_maximum_has_not_stopped() {
        for (bits, value) in [(4, 14), (8, 127), (16, 65534), (32, 65535), (64, u64::MAX - 1)] {
            assert!(!Reading { value, bits }.is_saturated());
        }
    }

    #[test]
    fn narrow_counters_stand_in_for_an_unsupported_attribute_but_not_for_a_busy_node() {
        let (counters, _) = read(capabilities(0x1200, 2), (0x1d, 0x0c)).unwrap();
        assert_eq!(counters.get(Counter::XmitData).unwrap().bits, 32);
        assert_eq!(read(capabilities(0x1200, 2), (0x1d, 1)).unwrap_err().status(), Some(1));
        assert_eq!(read(capabilities(0x0200, 0), (0x12, 0x0c)).unwrap().0.iter().count(), 8);
        assert!(read(capabilities(0, 0), (0x12, 0x0c)).unwrap_err().is_unsupported());
    }

    #[test]
    fn both_forms_of_a_counter_have_one_name() {
        for ((extended, _), basic) in &PLACES {
            assert!(basic.is_none_or(|(basic, _)| basic.label() == extended.label()));
        }
    }
}
