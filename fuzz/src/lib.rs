//! What must hold of each parser on any input, and the inputs to start from. A breach is a panic.

mod attributes;
mod durations;
pub mod json;
mod options;
mod review;

use serde_json::Value;

/// A parser to fuzz.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Target {
    /// The AdmissionReview, through every route and rule.
    Review,
    /// Controller ConfigMaps, and the YAML that the options read.
    Options,
    /// Go's durations.
    Durations,
    /// A message's attributes, as the headers of an event.
    Attributes,
}

impl Target {
    /// Panics if the parser mishandles `input`.
    pub fn check(self, input: &[u8]) {
        match self {
            Self::Review => review::check(input),
            Self::Options => _ = options::check(input),
            Self::Durations => _ = durations::check(input),
            Self::Attributes => _ = attributes::check(input),
        }
    }

    /// Well-formed inputs, most of them made of the tests' cases.
    pub fn seeds(self) -> Vec<String> {
        let values = match self {
            Self::Review => review::seeds(),
            Self::Options => options::seeds(),
            Self::Durations => return durations::SEEDS.map(str::to_owned).into(),
            Self::Attributes => attributes::seeds(),
        };
        values.iter().map(Value::to_string).collect()
    }
}

fn cases(lines: &str) -> impl Iterator<Item = Value> {
    let case = |line| serde_json::from_str(line).expect("a case");
    lines.lines().map(case)
}
