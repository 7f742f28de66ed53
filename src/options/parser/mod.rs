//! Turns named strings into [`Options`], and finds every fault in one pass.

mod controllers;
mod election;

use super::{
    Catalogue, Key, Options, RateLimit,
    catalogue::Dialect,
    value::{self, quoted},
};
use crate::verdict::Verdict;

/// An option with its value, as it was written.
pub type Setting<'a> = (Key, &'a str);

/// Where settings were written, which decides how a list is split and how a fault names its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Tidegate's own command line.
    Flags,
    /// The data of a controller ConfigMap.
    ConfigMap,
    /// kubeadm's `extraArgs`, which reach the manager untouched.
    Kubeadm,
}

impl Source {
    pub(super) fn field(self, name: &str) -> String {
        match self {
            Self::Flags => format!("--{name}"),
            Self::ConfigMap => format!("data[{name}]"),
            Self::Kubeadm => format!("controllerManager.extraArgs[{name}]"),
        }
    }
}

/// The result of [`parse`].
#[derive(Debug, Clone)]
pub struct Parsed {
    /// The options, exactly when the verdict has no fault.
    pub options: Option<Options>,
    /// Every fault and warning.
    pub verdict: Verdict,
}

/// Parses and checks a manager's options. An absent one has its default. Repeated `controllers`
/// add up; of other repeats the last counts, though each must parse.
pub fn parse(settings: &[Setting<'_>], catalogue: &Catalogue, source: Source) -> Parsed {
    parse_onto(Verdict::default(), settings, catalogue, source)
}

/// [`parse`], adding to what was found among the keys that are not options.
pub(super) fn parse_onto(
    verdict: Verdict,
    settings: &[Setting<'_>],
    catalogue: &Catalogue,
    source: Source,
) -> Parsed {
    let mut parser = Parser {
        settings,
        catalogue,
        source,
        verdict,
    };
    let options = parser.options().filter(|_| parser.verdict.is_allowed());
    Parsed {
        options,
        verdict: parser.verdict,
    }
}

/// Each method returns `None` only after recording a fault, and reads all of its keys first.
struct Parser<'a> {
    settings: &'a [Setting<'a>],
    catalogue: &'a Catalogue,
    source: Source,
    verdict: Verdict,
}

impl<'a> Parser<'a> {
    fn options(&mut self) -> Option<Options> {
        let controllers = self.controllers();
        let min_resync_period = self.read(Key::MinResyncPeriod, value::duration);
        let controller_start_interval = self.read(Key::ControllerStartInterval, value::duration);
        self.content_type();
        let rate_limit = self.rate_limit();
        let election = self.election();
        let profiling = self.read(Key::Profiling, value::boolean);
        let contention_profiling = self.read(Key::ContentionProfiling, value::boolean);
        let (profiling, contention_profiling) = (profiling?, contention_profiling?);
        if contention_profiling && !profiling && self.is_own() {
            self.warn(Key::ContentionProfiling, "has no effect without profiling");
        }
        Some(Options {
            controllers: controllers?,
            min_resync_period: min_resync_period?,
            controller_start_interval: controller_start_interval?,
            rate_limit: rate_limit?,
            election: election?,
            profiling,
            contention_profiling: contention_profiling && profiling,
        })
    }

    fn content_type(&mut self) {
        let spoken: &[&str] = if self.is_own() {
            &["application/json"]
        } else {
            &[
                "application/json",
                "application/yaml",
                "application/vnd.kubernetes.protobuf",
                "application/cbor",
            ]
        };
        if !self.last(Key::ContentType).is_empty() {
            self.one_of(Key::ContentType, spoken);
        }
    }

    fn rate_limit(&mut self) -> Option<Option<RateLimit>> {
        let qps = self.read(Key::Qps, value::float32);
        let burst = self.read(Key::Burst, value::int32);
        // Zeros ask for client-go's own defaults.
        let (qps, burst) = match (qps?, burst?) {
            (0.0, 0) => (5.0, 10),
            (0.0, burst) => (5.0, burst),
            given => given,
        };
        if qps > 0.0 && burst <= 0 {
            self.fault(
                Key::Burst,
                format!(
                    "must be above 0 unless {} is negative, not {burst}",
                    Key::Qps.name()
                ),
            );
        }
        let limit = RateLimit {
            qps: qps.into(),
            burst: burst.unsigned_abs(),
        };
        Some((qps > 0.0 && qps.is_finite()).then_some(limit))
    }

    fn one_of(&mut self, key: Key, allowed: &[&str]) {
        let value = self.last(key);
        if !allowed.contains(&value) {
            let allowed: Vec<_> = allowed.iter().map(|allowed| quoted(allowed)).collect();
            self.fault(
                key,
                format!("must be {}, not {}", allowed.join(" or "), quoted(value)),
            );
        }
    }

    fn read<T>(&mut self, key: Key, parse: fn(&str) -> Result<T, String>) -> Option<T> {
        let mut last = None;
        for text in self.values(key) {
            last = parse(text).map_err(|cause| self.fault(key, cause)).ok();
        }
        last
    }

    /// The values given for a key, or else its default.
    fn values(&self, key: Key) -> Vec<&'a str> {
        let given = self.settings.iter().filter(|(given, _)| *given == key);
        let default = (!self.is_set(key)).then(|| key.default_in(self.catalogue.dialect));
        given.map(|(_, value)| *value).chain(default).collect()
    }

    fn last(&self, key: Key) -> &'a str {
        self.values(key).pop().unwrap_or_default()
    }

    fn is_set(&self, key: Key) -> bool {
        self.settings.iter().any(|(given, _)| *given == key)
    }

    fn is_own(&self) -> bool {
        self.catalogue.dialect == Dialect::Tidegate
    }

    fn fault(&mut self, key: Key, message: String) {
        self.verdict.deny(self.source.field(key.name()), message);
    }

    fn warn(&mut self, key: Key, message: &str) {
        let field = self.source.field(key.name());
        self.verdict.warn(format!("{field}: {message}"));
    }
}
