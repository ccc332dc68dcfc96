//! Fields by name, for the attributes that have no type in this crate.

use ibmad_engine::field;
use ibmad_engine::proto::class::attributes;
use ibmad_engine::wire::Class;

/// A field of an attribute or an SA record, under the name that the InfiniBand tools print.
///
/// ```
/// let life_time = ibmad::Field::find(0x01, 0x15, "HoqLife").unwrap();
/// let mut port_info = [0; 64];
/// port_info[42] = 18;
/// assert_eq!((life_time.bits(), life_time.get(&port_info)), (5, Some(18)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field(&'static field::Field);

impl Field {
    /// Returns the fields of an attribute of a class. An unknown attribute has none.
    pub fn all(class: u8, attribute: u16) -> impl Iterator<Item = Self> {
        attributes::fields(Class(class), attribute).map(Self)
    }

    /// Finds a field by its name, in any letter case.
    ///
    /// It also finds those that [`Self::all`] leaves out: the counters of RS-FEC, and the fields of
    /// congestion control's logs and tables. A field of an entry is read from that entry's bytes.
    /// The prefixes `RSFEC.`, `Switch.` and `CA.` choose among an attribute's layouts.
    pub fn find(class: u8, attribute: u16, name: &str) -> Option<Self> {
        attributes::find(Class(class), attribute, name.trim().as_bytes()).map(Self)
    }

    /// Returns the field's name.
    pub fn name(self) -> &'static str {
        self.0.label().to_str().unwrap_or_default()
    }

    /// Returns the field's width.
    pub fn bits(self) -> u16 {
        self.0.width
    }

    /// Reads the field from an attribute. Returns none if it has more than 64 bits, or if `data`
    /// ends before it does.
    pub fn get(self, data: &[u8]) -> Option<u64> {
        self.0.number(data).ok()
    }

    /// Returns the bytes that hold the field, which is how to read one of more than 64 bits.
    pub fn bytes(self, data: &[u8]) -> Option<&[u8]> {
        data.get(self.0.span())
    }
}
