//! How a message is cut into segments, and which lengths they state (`send_next_seg` in Linux's
//! `mad_rmpp.c`).

use super::with_header;
use crate::wire::Mad;
use crate::wire::rmpp::{self, Header, flag, kind};

/// How a class divides a full segment's payload.
#[derive(Clone, Copy)]
pub struct SegmentSizes {
    /// The size of the class's own header. Every segment repeats that header, and a stated length
    /// counts it each time.
    pub class_header: usize,
    pub data: usize,
}

impl SegmentSizes {
    pub fn of(mad: &Mad) -> Self {
        let offset = mad.data_offset();
        Self {
            class_header: offset - rmpp::BYTES.end,
            data: mad.base_version().max_mad_size() - offset,
        }
    }

    pub fn payload(self) -> usize {
        self.class_header + self.data
    }

    pub fn count(self, size: usize) -> u32 {
        size.div_ceil(self.data).max(1) as u32
    }

    /// Returns the length that the first segment states for `size` bytes of data.
    fn first_length(self, size: usize) -> usize {
        size + self.count(size) as usize * self.class_header
    }

    /// Returns the size of the data whose first segment states this length.
    pub fn data_size(self, first_length: usize) -> usize {
        first_length.saturating_sub(first_length.div_ceil(self.payload()) * self.class_header)
    }

    /// Says whether a message that the kernel has put together has the size that its first segment
    /// states.
    pub fn first_length_fits(self, first_length: usize, size: usize) -> bool {
        // A length of 0 states nothing, and some senders count the class's header only once.
        [0, self.first_length(size), size + self.class_header].contains(&first_length)
    }
}

/// Returns one segment of `data`: the headers of `pattern` with the segment's RMPP header, and its
/// part of the data.
pub(super) fn segment<'a>(pattern: &Mad, data: &'a [u8], number: u32) -> (Mad, &'a [u8]) {
    let sizes = SegmentSizes::of(pattern);
    let part = data.chunks(sizes.data).nth(number as usize - 1).unwrap_or_default();
    let (flags, length) = match (number == 1, number == sizes.count(data.len())) {
        (true, true) => (flag::FIRST | flag::LAST, sizes.class_header + part.len()),
        (true, false) => (flag::FIRST, sizes.first_length(data.len())),
        (false, true) => (flag::LAST, sizes.class_header + part.len()),
        (false, false) => (0, 0),
    };
    let header = Header::new(kind::DATA, flag::ACTIVE | flags, number, length as u32);
    (with_header(pattern, header), part)
}

/// Returns all the segments that carry `data` with the headers of `pattern`.
pub fn segments<'a>(pattern: &'a Mad, data: &'a [u8]) -> impl Iterator<Item = (Mad, &'a [u8])> {
    (1..=SegmentSizes::of(pattern).count(data.len())).map(|number| segment(pattern, data, number))
}
