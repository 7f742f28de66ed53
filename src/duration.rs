//! Durations as Go writes them, such as `1m30s`.

use std::time::Duration;

pub use go_duration::GoDuration;

/// Text that Go's `time.ParseDuration` refuses.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration such as 30s, 1m30s or 168h (units: ns, us, ms, s, m, h)")]
pub struct InvalidDuration(String);

/// Parses a duration as Go does.
pub fn parse(text: &str) -> Result<GoDuration, InvalidDuration> {
    match text {
        // Go lets zero alone go without a unit; the crate does not.
        "0" | "+0" | "-0" => Ok(GoDuration::ZERO),
        _ => text.parse().map_err(|_| InvalidDuration(text.to_owned())),
    }
}

/// The standard type, or `None` for a negative duration.
pub fn to_std(duration: GoDuration) -> Option<Duration> {
    u64::try_from(duration.0).ok().map(Duration::from_nanos)
}

/// The type that prints as Go does. It saturates at 292 years.
pub fn from_std(duration: Duration) -> GoDuration {
    GoDuration(i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX))
}

/// Parses a flag or a variable that cannot be negative.
pub fn parse_unsigned(text: &str) -> Result<Duration, String> {
    let duration = parse(text).map_err(|error| error.to_string())?;
    to_std(duration).ok_or_else(|| format!("{text:?} is negative"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn follows_go() {
        for (text, seconds) in [
            ("0", 0),
            ("-0", 0),
            ("1m30s", 90),
            ("0.5m", 30),
            ("-10s", -10),
        ] {
            assert_eq!(parse(text), Ok(GoDuration(seconds * 1_000_000_000)));
        }
        for text in ["", "30", "7d", "-", "+-5s", "5s0", "1 s", "1S", "2562048h"] {
            assert_eq!(parse(text), Err(InvalidDuration(text.to_owned())));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn reads_back_what_it_prints(nanos: i64) {
            prop_assert_eq!(parse(&GoDuration(nanos).to_string()), Ok(GoDuration(nanos)));
        }
    }
}
