//! Durations and sizes as people write them.

/// A time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    Seconds(u64),
    /// Worked out from the project's history.
    Auto,
}

pub fn timeout(text: &str) -> Result<Timeout, String> {
    if text.eq_ignore_ascii_case("auto") {
        Ok(Timeout::Auto)
    } else {
        seconds(text).map(Timeout::Seconds)
    }
}

/// `90`, `30m`, `1h 30m` or `2 days`, rounded up to whole seconds.
pub fn seconds(text: &str) -> Result<u64, String> {
    let spelled = || {
        let span: jiff::Span = text.to_lowercase().parse().ok()?;
        span.total((jiff::Unit::Second, jiff::SpanRelativeTo::days_are_24_hours())).ok()
    };
    positive(text.parse().ok().or_else(spelled))
        .ok_or_else(|| format!("`{text}` is not a duration; write it like 90s, 30m or 2h"))
}

/// `4096`, `512M`, `1.5 GB` or `2GiB`. Every unit is a power of 1024.
pub fn bytes(text: &str) -> Result<u64, String> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = text[number.len()..].to_lowercase();
    let unit = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(&unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit);
    let number = number.trim().parse::<f64>().ok();
    positive(number.zip(power).map(|(number, power)| number * 1024f64.powi(power as i32)))
        .ok_or_else(|| format!("`{text}` is not a size; write it like 512M or 4G"))
}

pub fn count(text: &str) -> Result<u64, String> {
    let count = text.parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| format!("`{text}` is not a whole number above 0"))
}

pub fn port(text: &str) -> Result<u16, String> {
    let port = text.parse().ok().filter(|&port| port > 0);
    port.ok_or_else(|| format!("`{text}` is not a port from 1 to 65535"))
}

/// The upper bound keeps a value exact in JSON, and safe to add to a clock.
fn positive(value: Option<f64>) -> Option<u64> {
    value.filter(|value| *value > 0.0 && *value < 1e15).map(|value| value.ceil() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_and_sizes_as_typed() {
        for (text, expected) in [("90", 90), ("30M", 1800), ("1h 30m", 5400), ("1 day", 86_400)] {
            assert_eq!(seconds(text), Ok(expected), "{text}");
        }
        for (text, expected) in
            [("4096", 4096), ("2k", 2048), ("1.5 GB", 3 << 29), ("1MiB", 1 << 20)]
        {
            assert_eq!(bytes(text), Ok(expected), "{text}");
        }
        for text in ["", "0", "-5", "soon", "1,5", "nan", "inf", "1e99", "4 X"] {
            assert!(seconds(text).is_err() && bytes(text).is_err(), "{text}");
        }
    }
}
