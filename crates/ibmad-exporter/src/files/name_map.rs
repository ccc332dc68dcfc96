//! A node name map, as the stock tools' `--node-name-map` takes it: a GUID and a name on each line.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::{for_each_line, quoted};
use crate::number::after_hex_prefix;

/// A name is repeated in some 30 series for each of the node's ports.
const MAX_NAME_BYTES: usize = 256;

/// Names by node GUID.
pub type NameMap = HashMap<u64, String>;

pub fn parse(bytes: &[u8]) -> Result<NameMap> {
    let mut names = NameMap::new();
    for_each_line(bytes, |_, line| {
        let (guid, rest) =
            line.split_at(line.find(|c: char| c.is_whitespace() || c == '"').unwrap_or(line.len()));
        let (guid, name) = (parse_guid(guid)?, parse_name(rest.trim())?);
        // The stock tools also keep the first of two names for one GUID.
        names.entry(guid).or_insert_with(|| name.into());
        Ok(())
    })?;
    Ok(names)
}

/// Takes the bases of `strtoull`, as the stock tools do, and the form with colons that sysfs shows.
fn parse_guid(text: &str) -> Result<u64> {
    let value = match after_hex_prefix(text) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None if text.split(':').map(str::len).eq([4; 4]) => {
            u64::from_str_radix(&text.replace(':', ""), 16)
        }
        None if text.len() == 16 && text.starts_with('0') => {
            bail!("the GUID {} could be octal or hexadecimal; write 0x before it", quoted(text))
        }
        None if text.starts_with('0') => u64::from_str_radix(text, 8),
        None => text.parse(),
    };
    value
        .ok()
        .with_context(|| format!("{} is not a GUID, such as 0x0002c90300001234", quoted(text)))
}

fn parse_name(text: &str) -> Result<&str> {
    let name = match text.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let (name, rest) =
                text[1..].split_once(quote).context("the name has no closing quote")?;
            let rest = rest.trim();
            ensure!(
                rest.is_empty() || rest.starts_with('#'),
                "{} follows the name, and is no comment",
                quoted(rest)
            );
            name
        }
        Some('“' | '„' | '‘') => bail!("the name has typographic quotes; use \""),
        _ => {
            let is_comment =
                |&(at, _): &(usize, _)| at == 0 || text[..at].ends_with(char::is_whitespace);
            text[..text.match_indices('#').find(is_comment).map_or(text.len(), |(at, _)| at)].trim()
        }
    };
    ensure!(!name.is_empty(), "no name follows the GUID");
    ensure!(name.len() <= MAX_NAME_BYTES, "the name is longer than {MAX_NAME_BYTES} bytes");
    ensure!(
        !name.contains(char::REPLACEMENT_CHARACTER),
        "the name is not UTF-8; save the file as UTF-8 text"
    );
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_as_people_save_it_equals_the_clean_one() {
        let expected = NameMap::from([(0x2c903000012ab, "leaf#1 é".into()), (8, "spine".into())]);
        for text in [
            "0x0002c903000012ab \"leaf#1 é\"\n0x8 \"spine\"\n",
            "\u{feff}# Names\r\n\r\n  0X0002C903000012AB\t\"leaf#1 é\"  # rack 1\r\n010\t\"spine\"",
            "0002:c903:0000:12ab leaf#1 é # rack 1\r8 spine \r8 \"a second name\"",
            "783964675510955 'leaf#1 é'\n0x8\"spine\"",
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn an_error_names_the_line_and_the_cause() {
        let long = format!("0x1 {}", "n".repeat(257));
        for (line, cause) in [
            (&b"leaf 0x1"[..], "\"leaf\" is not a GUID"),
            (b"0x10000000000000000 a", "is not a GUID"),
            (b"0000000000100002 a", "write 0x before it"),
            (b"0x1 # a", "no name follows"),
            (b"0x1 \"a", "no closing quote"),
            (b"0x1 \"a\" b", "\"b\" follows the name"),
            (b"0x1 \"\xe9\"", "not UTF-8"),
            (b"0\0x\0", "null byte"),
            (long.as_bytes(), "longer than 256"),
        ] {
            let message = format!("{:#}", parse(&[b"# Names\r\n", line].concat()).unwrap_err());
            assert!(message.starts_with("line 2: ") && message.contains(cause), "{message}");
        }
    }
}
