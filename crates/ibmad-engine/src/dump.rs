//! Shows a field with its label, or a whole attribute, as text.

use std::ops::Range;

use crate::field::{Field, LABEL_COLUMN};
use crate::format::{self, OnOddity, Value};
use crate::text::Text;

/// The ranges of field ids that the dump of one attribute shows, in the order of its lines.
pub type FieldRanges = [Range<u16>];

/// Returns how many bytes of an attribute its dump reads.
pub const fn extent(ranges: &FieldRanges) -> usize {
    let (mut extent, mut range) = (0, 0);
    while range < ranges.len() {
        let mut id = ranges[range].start;
        while id < ranges[range].end {
            let end = Field::span_of(id).end;
            if end > extent {
                extent = end;
            }
            id += 1;
        }
        range += 1;
    }
    extent
}

/// Writes `Label:.....value`. If `label` is given, it replaces the field's own label.
#[inline]
pub fn field(text: &mut Text, field: &Field, label: Option<&[u8]>, value: Value, odd: OnOddity) {
    match label {
        None => text.push(field.padded_label()),
        Some(label) => {
            text.push(label);
            text.push(":");
            text.push(&[b'.'; LABEL_COLUMN][..LABEL_COLUMN.saturating_sub(label.len() + 1)]);
        }
    }
    format::value(text, field.format, value, odd);
}

/// Writes a line for each field of an attribute.
///
/// A line is started only if its label fits, and a line that is cut short still ends with a
/// newline. The C library cuts its dumps in the same way, which matters because real tools do run
/// out of room and scripts match their output.
pub fn attribute(text: &mut Text, ranges: &FieldRanges, data: &[u8], odd: OnOddity) {
    for ids in ranges {
        for shown in Field::among(ids.clone()) {
            if text.room() < LABEL_COLUMN {
                return;
            }
            text.within(text.room() - 1, |line| {
                field(line, shown, None, Value::of(shown, data), odd)
            });
            text.push("\n");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::field::*;
    use crate::text::written;

    const LIDS: &FieldRanges =
        &[IB_PORT_LID_F.id..IB_PORT_SMLID_F.id, IB_PORT_SMLID_F.id..IB_PORT_CAPMASK_F.id];

    #[test]
    fn a_cut_dump_ends_its_line_and_starts_no_label_that_cannot_fit() {
        let cut = |size| written(size, |text| attribute(text, LIDS, &[0x11; 20], |_| {}));
        assert_eq!(extent(LIDS), 20);
        assert_eq!(cut(33), "");
        assert_eq!(cut(37), "Lid:.............................43\n");
        assert_eq!(cut(71), "Lid:.............................4369\n");
        assert_eq!(cut(99).lines().count(), 2);
    }
}
