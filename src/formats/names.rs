//! Tables of names that are written as one string, with spaces between the entries.

/// Whether `name` is `pattern`, or starts with what stands before its final `*`.
pub fn starts_like(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

/// Whether `name` [`starts_like`] an entry of `table`.
pub fn is_in(table: &str, name: &str) -> bool {
    table.split(' ').any(|entry| starts_like(entry, name))
}

/// Whether one of the space-separated `words` is a whole word of `path`, in any letter case.
pub fn has_word(path: &[u8], words: &str) -> bool {
    let mut found = path.split(|byte| !byte.is_ascii_alphanumeric());
    found.any(|word| words.split(' ').any(|known| known.as_bytes().eq_ignore_ascii_case(word)))
}
