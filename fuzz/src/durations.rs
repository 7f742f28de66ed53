//! The parser of durations agrees with a second reading of Go's grammar, in exact arithmetic.

use tidegate::duration;

pub const SEEDS: [&str; 8] = [
    "0",
    "1h2m3s",
    "-1.5us",
    "+.5ms",
    "1.µs2μs",
    "9223372036854775807ns",
    "-2562047h47m16.854775808s",
    "0.000000000000300000000001h",
];

pub fn check(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let parsed = duration::parse(text).ok();
    let Some((exact, terms)) = by_the_grammar(text) else {
        assert_eq!(parsed, None, "{text:?} is not a duration");
        return None;
    };
    // Go reads fractions as floats, which may move each term by a nanosecond.
    match parsed {
        Some(parsed) => {
            assert!(
                (i128::from(parsed.0) - exact).abs() <= terms,
                "{text:?} is {exact} ns, not {parsed:?}"
            );
            assert_eq!(
                duration::parse(&parsed.to_string()),
                Ok(parsed),
                "{parsed} reads back"
            );
        }
        None => assert!(
            exact.abs() + terms > i64::MAX.into(),
            "{text:?} is {exact} ns"
        ),
    }
    Some(())
}

/// The nanoseconds, and the number of terms.
fn by_the_grammar(text: &str) -> Option<(i128, i128)> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let mut rest = text.trim_prefix(['+', '-']);
    if rest == "0" {
        return Some((0, 0));
    }
    let (mut total, mut terms) = (0, 0);
    while terms == 0 || !rest.is_empty() {
        let whole = take(&mut rest, |c| c.is_ascii_digit());
        rest = rest.trim_prefix('.');
        let fraction = take(&mut rest, |c| c.is_ascii_digit());
        let unit = unit(take(&mut rest, |c| !c.is_ascii_digit() && c != '.'))?;
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let part = |sum, digit: u8| (sum + i128::from(digit - b'0') * unit) / 10;
        let whole: u64 = format!("0{whole}").parse().ok()?;
        total += i128::from(whole) * unit + fraction.bytes().rfold(0, part);
        terms += 1;
    }
    Some((sign * total, terms))
}

fn take<'a>(rest: &mut &'a str, belongs: fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
    taken
}

fn unit(name: &str) -> Option<i128> {
    Some(match name {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
}
