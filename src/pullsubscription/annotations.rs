//! The annotations that the rules read: the autoscaling class and its five numbers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::suggest::did_you_mean;
use crate::verdict::Verdict;

/// The annotation that picks the autoscaler.
pub const CLASS: &str = "autoscaling.knative.dev/class";
/// The only class that Tidegate reconciles.
pub const KEDA_CLASS: &str = "keda.autoscaling.knative.dev";
/// An annotation that, once set, never changes.
pub const CLUSTER_NAME: &str = "cluster-name";

/// One of the five numbers.
pub(super) struct Number {
    pub key: &'static str,
    /// Knative's current spelling, which wins.
    pub hyphenated: Option<&'static str>,
    pub default: i32,
    least: i32,
}

pub(super) const NUMBERS: [Number; 5] = [
    Number {
        key: "autoscaling.knative.dev/minScale",
        hyphenated: Some("autoscaling.knative.dev/min-scale"),
        default: 0,
        least: 0,
    },
    Number {
        key: "autoscaling.knative.dev/maxScale",
        hyphenated: Some("autoscaling.knative.dev/max-scale"),
        default: 1,
        least: 1,
    },
    Number {
        key: "keda.autoscaling.knative.dev/pollingInterval",
        hyphenated: None,
        default: 15,
        least: 5,
    },
    Number {
        key: "keda.autoscaling.knative.dev/cooldownPeriod",
        hyphenated: None,
        default: 120,
        least: 15,
    },
    Number {
        key: "keda.autoscaling.knative.dev/subscriptionSize",
        hyphenated: None,
        default: 100,
        least: 5,
    },
];

fn known_keys() -> impl Iterator<Item = &'static str> {
    let numbers = NUMBERS.iter();
    let numbers = numbers.flat_map(|number| std::iter::once(number.key).chain(number.hyphenated));
    [CLASS, CLUSTER_NAME].into_iter().chain(numbers)
}

/// The path of an annotation, as a fault names it.
pub(super) fn path(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}

/// An object's annotations, less those that no rule reads. Decoding skips those, however large.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations<'a>(Vec<(&'static str, Cow<'a, str>)>);

impl<'a> Annotations<'a> {
    /// Those of an object that has none.
    pub const NONE: &'static Annotations<'static> = &Annotations(Vec::new());

    /// Picks them out of an object's whole map.
    pub fn of(all: &'a BTreeMap<String, String>) -> Self {
        let present = |key| Some((key, Cow::from(all.get(key)?)));
        Self(known_keys().filter_map(present).collect())
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.0.iter().rfind(|(known, _)| *known == key)?;
        Some(value)
    }

    /// Whether the object is Tidegate's to reconcile.
    pub fn has_keda_class(&self) -> bool {
        self.get(CLASS) == Some(KEDA_CLASS)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Annotations<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// serde borrows into a `Cow` only where it is a field marked so.
        #[derive(serde::Deserialize)]
        #[serde(transparent)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Picker;
        impl<'de> Visitor<'de> for Picker {
            type Value = Annotations<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of strings")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let mut picked = Vec::new();
                while let Some(Text(key)) = map.next_key()? {
                    match known_keys().find(|known| *known == key) {
                        Some(key) => picked.push((key, map.next_value::<Text>()?.0)),
                        None => _ = map.next_value::<IgnoredAny>()?,
                    }
                }
                Ok(Annotations(picked))
            }
        }
        deserializer.deserialize_map(Picker)
    }
}

/// How KEDA is to scale the adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scaling {
    /// The fewest replicas.
    pub min_scale: i32,
    /// The most replicas.
    pub max_scale: i32,
    /// Seconds between checks of the backlog.
    pub polling_interval: i32,
    /// Idle seconds before scaling to zero.
    pub cooldown_period: i32,
    /// The backlog that one replica should take.
    pub subscription_size: i32,
}

/// Checks the class and the numbers. A number at fault reads as its default.
pub(super) fn check(annotations: &Annotations, verdict: &mut Verdict) -> Scaling {
    match annotations.get(CLASS) {
        Some(KEDA_CLASS) => {}
        None => verdict.deny(path(CLASS), format!("required; set it to {KEDA_CLASS:?}")),
        Some(other) => verdict.deny(
            path(CLASS),
            match did_you_mean(other, [KEDA_CLASS]) {
                hint if hint.is_empty() => format!("{other:?} must be {KEDA_CLASS:?}"),
                hint => format!("{other:?} is not a supported class{hint}"),
            },
        ),
    }
    let numbers = NUMBERS
        .each_ref()
        .map(|number| number.read(annotations, verdict));
    if let [Some((min_key, min)), Some((max_key, max)), ..] = numbers
        && min > max
    {
        verdict.deny(path(min_key), format!("{min} is above {max_key} ({max})"));
    }
    let value = |index: usize| numbers[index].map_or(NUMBERS[index].default, |(_, value)| value);
    Scaling {
        min_scale: value(0),
        max_scale: value(1),
        polling_interval: value(2),
        cooldown_period: value(3),
        subscription_size: value(4),
    }
}

impl Number {
    /// The value in force and the key that gave it, or `None` if it is at fault.
    fn read(
        &self,
        annotations: &Annotations,
        verdict: &mut Verdict,
    ) -> Option<(&'static str, i32)> {
        let mut parse = |key: &'static str| {
            let text = annotations.get(key)?;
            let value = text.parse().ok().filter(|value| *value >= self.least);
            if value.is_none() {
                let (least, most) = (self.least, i32::MAX);
                let message = format!("{text:?} must be a whole number from {least} to {most}");
                verdict.deny(path(key), message);
            }
            Some((key, value))
        };
        let camel = parse(self.key);
        let hyphenated = self.hyphenated.and_then(parse);
        if let (Some((winner, _)), Some((loser, _))) = (hyphenated, camel) {
            verdict.warn(format!("{winner} is set, so {loser} is ignored"));
        }
        let (key, value) = hyphenated
            .or(camel)
            .unwrap_or((self.key, Some(self.default)));
        Some((key, value?))
    }
}
