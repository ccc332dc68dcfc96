//! The ways in which people write a directed route.
//!
//! The C library cuts the text at its commas and takes the number that each entry begins with, or
//! else 0. So a route may be pasted with words or brackets around it. That is accepted here too,
//! except where it would lead to another port than the writer meant.

/// The port number in each entry, or none for one that would be misread. There is at least one.
pub fn entries(text: &[u8]) -> impl Iterator<Item = Option<u8>> {
    let text = match text.iter().rposition(|&byte| byte == b',') {
        Some(comma) if trim_start(&text[comma + 1..]).is_empty() => &text[..=comma],
        _ => text,
    };
    text.split_inclusive(|&byte| byte == b',')
        .chain(text.is_empty().then_some(text))
        .enumerate()
        .map(|(index, entry)| match index {
            0 => port_number(entry).or_else(|| is_start_of_route(entry).then_some(0)),
            _ => port_number(entry),
        })
}

/// The decimal number that an entry begins with, unless the rest looks like more of the route:
/// `1.3` and `1 3` lack a comma, and in `3 Return path: 0,` a second route begins.
fn port_number(entry: &[u8]) -> Option<u8> {
    let entry = trim_start(entry);
    let mut words = words(entry.strip_prefix(b"+").unwrap_or(entry));
    let first = words.next().filter(|word| word.gap.is_empty())?;
    let continues = words.clone().next().is_some_and(|next| next.is_next_hop());
    let begins_another = entry.ends_with(b",") && words.last().is_some_and(|it| it.port.is_some());
    first.port.filter(|_| !continues && !begins_another)
}

/// Whether a first entry such as `[0,` or `slid 0; dlid 0; 0,` stands for the 0 that a route begins
/// with. Before a comma that 0 may be left out.
fn is_start_of_route(entry: &[u8]) -> bool {
    let mut pairs = words(entry).zip(words(entry).skip(1));
    if pairs.any(|(word, next)| word.text == b"0" && next.is_next_hop() && next.port != Some(0)) {
        return false;
    }
    match entry.ends_with(b",") {
        true => words(entry).last().is_none_or(|word| word.port == Some(0) || !word.is_decimal()),
        false => words(entry).any(|word| word.text == b"0"),
    }
}

/// Letters, digits and underscores, with what separates them from the word before.
struct Word<'a> {
    gap: &'a [u8],
    text: &'a [u8],
    /// Its value, if it is a decimal port number.
    port: Option<u8>,
}

impl Word<'_> {
    fn is_decimal(&self) -> bool {
        self.text.iter().all(u8::is_ascii_digit)
    }

    /// Whether it could be a hop after the word before, and does not begin a remark.
    fn is_next_hop(&self) -> bool {
        self.port.is_some() && !self.gap.iter().any(|byte| b"#(".contains(byte))
    }
}

fn words(mut rest: &[u8]) -> impl Iterator<Item = Word<'_>> + Clone {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    std::iter::from_fn(move || {
        let (gap, from_word) = rest.split_at(rest.iter().position(is_in_word)?);
        let text;
        (text, rest) = from_word.split_at(from_word.iter().take_while(|it| is_in_word(it)).count());
        Some(Word { gap, text, port: std::str::from_utf8(text).ok()?.parse().ok() })
    })
}

fn trim_start(text: &[u8]) -> &[u8] {
    let valid = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    &text[valid.len() - valid.trim_start().len()..]
}
