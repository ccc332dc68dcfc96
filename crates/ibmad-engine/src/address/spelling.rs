//! The ways in which people write a directed route.
//!
//! The C library cuts the text at its commas and takes the number that each entry begins with, or
//! else 0. So people can paste a route with words or brackets around it. This module accepts such
//! text too, except where the route would lead to a different port than the writer meant.

/// Yields the port number of each comma-separated entry, or `None` for an entry that the C library
/// would misread. Even an empty text has one entry.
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

/// Returns the decimal number that an entry begins with, or `None` if the rest of the entry looks
/// like more hops. For example, `1.3` and `1 3` lack a comma, and in `3 Return path: 0,` a second
/// route begins.
fn port_number(entry: &[u8]) -> Option<u8> {
    let entry = trim_start(entry);
    let mut words = words(entry.strip_prefix(b"+").unwrap_or(entry));
    let first = words.next().filter(|word| word.gap.is_empty())?;
    let continues = words.clone().next().is_some_and(|next| next.is_next_hop());
    let begins_another = entry.ends_with(b",") && words.last().is_some_and(|it| it.port.is_some());
    first.port.filter(|_| !continues && !begins_another)
}

/// Returns whether a first entry such as `[0,` or `slid 0; dlid 0; 0,` stands for the 0 that every
/// route begins with. If a comma follows, the 0 itself may be left out, as in `,1,12`.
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

/// A run of letters, digits and underscores. `gap` holds the bytes between it and the word before.
struct Word<'a> {
    gap: &'a [u8],
    text: &'a [u8],
    /// The word's value, if the word is a decimal number from 0 to 255.
    port: Option<u8>,
}

impl Word<'_> {
    fn is_decimal(&self) -> bool {
        self.text.iter().all(u8::is_ascii_digit)
    }

    /// Returns whether this word could be a hop that follows the word before it. A number after `#`
    /// or `(` is not a hop, because it begins a remark.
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
