//! Reads single values. Bools and numbers follow Go exactly, since Go programs read the same text.

use std::time::Duration;

use crate::{duration, pullsubscription::is_dns_name};

const QUOTED_CHARS: usize = 100;

/// Someone's text for a message: quoted, escaped and of bounded length.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Reads a YAML document. An error is one line, which names the field or the place.
pub(super) fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    let document: serde_json::Value =
        serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())?;
    // Said apart, since serde would quote the whole of a file that is something else altogether.
    if !document.is_object() && !document.is_null() {
        return Err("it is not a YAML mapping".to_owned());
    }
    serde_path_to_error::deserialize(document).map_err(|error| error.to_string())
}

/// The name of a Lease: a DNS subdomain.
pub(super) fn object_name(text: &str) -> Result<(), String> {
    if is_dns_name(text) {
        return Ok(());
    }
    Err(format!(
        "{} must be 1 to 253 lower-case letters, digits and inner '-' or '.'",
        quoted(text)
    ))
}

/// The name of a namespace: a DNS label.
pub(super) fn namespace(text: &str) -> Result<(), String> {
    if text.len() <= 63 && !text.contains('.') && is_dns_name(text) {
        return Ok(());
    }
    Err(format!(
        "{} must be 1 to 63 lower-case letters, digits and inner '-'",
        quoted(text)
    ))
}

/// Go's `time.ParseDuration`. A negative duration is valid, and acts as zero.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let parsed = duration::parse(text).map_err(|error| {
        // The message quotes its input in full.
        error
            .to_string()
            .replacen(&format!("{text:?}"), &quoted(text), 1)
    })?;
    Ok(duration::to_std(parsed).unwrap_or_default())
}

/// Go's `strconv.ParseBool`.
pub(super) fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(format!("{} is not true or false", quoted(text))),
    }
}

/// Go's `strconv.ParseInt(text, 0, 32)`.
pub(super) fn int32(text: &str) -> Result<i32, String> {
    let malformed = || format!("{} is not a whole number", quoted(text));
    let (sign, unsigned) = split_sign(text);
    let unsigned = without_underscores(unsigned).ok_or_else(malformed)?;
    let (radix, digits) = match radix_prefix(&unsigned) {
        Some(prefixed) => prefixed,
        None if unsigned.starts_with('0') => (8, &*unsigned),
        None => (10, &*unsigned),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err(malformed());
    }
    i32::from_str_radix(&format!("{sign}{digits}"), radix)
        .map_err(|_| format!("{} does not fit in 32 bits", quoted(text)))
}

/// Go's `strconv.ParseFloat(text, 32)`.
pub(super) fn float32(text: &str) -> Result<f32, String> {
    let malformed = || format!("{} is not a number", quoted(text));
    let (sign, unsigned) = split_sign(text);
    let unsigned = without_underscores(unsigned).ok_or_else(malformed)?;
    let magnitude = match (&*unsigned, radix_prefix(&unsigned)) {
        ("nan", _) if sign.is_empty() => Some(f32::NAN),
        ("inf" | "infinity", _) => Some(f32::INFINITY),
        (_, Some((16, digits))) => hexadecimal_float(digits),
        _ if unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
            unsigned.parse().ok()
        }
        _ => None,
    };
    let magnitude = magnitude.ok_or_else(malformed)?;
    if magnitude.is_infinite() && !unsigned.starts_with("inf") {
        return Err(format!("{} does not fit in 32 bits", quoted(text)));
    }
    Ok(if sign == "-" { -magnitude } else { magnitude })
}

/// The part of `0x1.8p3` after its prefix.
fn hexadecimal_float(text: &str) -> Option<f32> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = whole.chars().chain(fraction.chars()).peekable();
    digits.peek()?;
    let value = digits.try_fold(0.0, |sum, c| Some(sum * 16.0 + f64::from(c.to_digit(16)?)))?;
    let exponent = f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    Some((value.log2() + exponent).exp2() as f32)
}

fn split_sign(text: &str) -> (&str, &str) {
    text.split_at(text.starts_with(['+', '-']).into())
}

fn radix_prefix(lower_case: &str) -> Option<(u32, &str)> {
    [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, lower_case.strip_prefix(prefix)?)))
}

/// The number in lower case, if each underscore stands between digits or after a radix prefix.
fn without_underscores(number: &str) -> Option<String> {
    let number = number.to_ascii_lowercase();
    let prefix = radix_prefix(&number);
    let radix = prefix.map_or(10, |(radix, _)| radix.max(10));
    let is_digit = |c: char| c.is_digit(radix);
    let well_placed = number.match_indices('_').all(|(at, _)| {
        let after_prefix = prefix.is_some() && at == 2;
        (after_prefix || number[..at].ends_with(is_digit)) && number[at + 1..].starts_with(is_digit)
    });
    well_placed.then(|| number.replace('_', ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_follow_go() {
        let good = [
            ("30", 30),
            ("+7", 7),
            ("-0x20", -32),
            ("010", 8),
            ("0o17", 15),
            ("0B11", 3),
            ("0", 0),
            ("1_000", 1000),
            ("0x_f", 15),
            ("0_7", 7),
            ("-2147483648", i32::MIN),
        ];
        for (text, value) in good {
            assert_eq!(int32(text), Ok(value), "{text}");
        }
        for text in [
            "",
            "-",
            "1.5",
            "08",
            "0x",
            "_1",
            "1_",
            "1__0",
            "+-1",
            "0x-1",
            " 1",
            "1e2",
            "2147483648",
            "٣",
        ] {
            assert!(int32(text).is_err(), "{text}");
        }
    }

    #[test]
    fn fractions_follow_go() {
        let good = [
            ("0.5", 0.5),
            (".5", 0.5),
            ("5.", 5.0),
            ("1E2", 100.0),
            ("-1", -1.0),
            ("1_0.5", 10.5),
            ("0x1.8p3", 12.0),
            ("0x0p9999", 0.0),
            ("1e-99", 0.0),
            ("-Inf", f32::NEG_INFINITY),
        ];
        for (text, value) in good {
            assert_eq!(float32(text), Ok(value), "{text}");
        }
        assert!(float32("NaN").is_ok_and(f32::is_nan));
        for text in [
            "", ".", "fast", "1e39", "1e", "0x10", "0xp1", "0b1", "+nan", "--1", "1_.5", "1 ",
        ] {
            assert!(float32(text).is_err(), "{text}");
        }
    }
}
