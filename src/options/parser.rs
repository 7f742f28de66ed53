//! Turns named strings into [`Options`], and finds every fault in one pass.

use std::time::Duration;

use super::{
    Catalogue, Election, Key, Options, RateLimit, Release, Selection,
    catalogue::Dialect,
    selection::{Mentions, split_trimmed, split_verbatim},
    value::{self, quoted},
};
use crate::{suggest::nearest, verdict::Verdict};

/// Far above any real list, and low enough that suggesting a name for each item is quick.
const MAX_ITEMS: usize = 256;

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

    fn controllers(&mut self) -> Option<Selection> {
        let key = Key::Controllers;
        let items = self.controller_items()?;
        let mentions = Mentions::read(&items, self.catalogue);
        for name in &mentions.unknown {
            self.unknown_controller(name);
        }
        for name in &mentions.contradicted {
            self.warn(
                key,
                &format!("turns {name} both on and off; the first mention counts"),
            );
        }
        if mentions.only_subtracts() {
            self.warn(
                key,
                "turns nothing on, so no controller runs; add * to keep the others",
            );
        }
        match self.catalogue.dialect {
            Dialect::Katalyst if !self.is_set(key) => {
                self.warn(key, "is not set, so Katalyst runs no controller")
            }
            Dialect::Kubernetes(release) => {
                for name in mentions.first.keys().filter(|name| release.gates(name)) {
                    self.warn(
                        key,
                        &format!(
                            "Kubernetes {release} knows {name} only while its feature gate is on"
                        ),
                    );
                }
            }
            _ => {}
        }
        Some(mentions.select(self.catalogue))
    }

    fn controller_items(&mut self) -> Option<Vec<&'a str>> {
        let key = Key::Controllers;
        let lists = self.values(key);
        let verbatim = lists.iter().flat_map(|list| split_verbatim(list));
        let trimmed = lists.iter().flat_map(|list| split_trimmed(list));
        let items: Vec<_> = match self.source {
            Source::Kubeadm => verbatim.clone().take(MAX_ITEMS + 1).collect(),
            _ => trimmed.clone().take(MAX_ITEMS + 1).collect(),
        };
        if items.len() > MAX_ITEMS {
            self.fault(key, format!("must not list more than {MAX_ITEMS} items"));
            return None;
        }
        if !self.is_own() && !verbatim.eq(trimmed) {
            self.warn(key, "the manager itself trims no spaces and reads only the first line; write the list on one line, with no spaces");
        }
        Some(items)
    }

    /// A release whose controllers are not known may well have the name, and must not be locked
    /// out. A near miss is still refused, but for kubeadm, whose upgrades write its ConfigMap.
    fn unknown_controller(&mut self, name: &str) {
        let message = self.catalogue.unknown(name);
        let plausible = !name.is_empty() && !name.contains([' ', '*']);
        match self.catalogue.dialect {
            Dialect::Kubernetes(release)
                if !release.is_known()
                    && (self.source == Source::Kubeadm
                        || plausible && nearest(name, self.catalogue.names()).is_none()) =>
            {
                let (oldest, newest) = (Release::OLDEST, Release::NEWEST);
                let doubt = format!(
                    "{message} (allowed, as only the controllers of Kubernetes {oldest} to {newest} are known, not those of {release})"
                );
                self.warn(Key::Controllers, &doubt);
            }
            _ => self.fault(Key::Controllers, message),
        }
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

    fn election(&mut self) -> Option<Option<Election>> {
        let elect = self.read(Key::LeaderElect, value::boolean);
        let timings = [Key::LeaseDuration, Key::RenewDeadline, Key::RetryPeriod];
        let [lease, renew, retry] = timings.map(|key| self.read(key, value::duration));
        let migration_config = self.migration_config(elect);
        if elect == Some(false) {
            return Some(None);
        }
        self.check_timings(lease, renew, retry);
        let locks: &[&str] = match self.catalogue.dialect {
            Dialect::Katalyst => &["leases", "endpointsleases", "configmapsleases"],
            _ => &["leases"],
        };
        self.one_of(Key::ResourceLock, locks);
        let name = self.last(Key::ResourceName);
        if let Err(cause) = value::object_name(name) {
            self.fault(Key::ResourceName, cause);
        }
        let namespace = self
            .is_set(Key::ResourceNamespace)
            .then(|| self.last(Key::ResourceNamespace));
        if let Some(Err(cause)) = namespace.map(value::namespace) {
            self.fault(Key::ResourceNamespace, cause);
        }
        Some(Some(Election {
            lease_duration: lease?,
            renew_deadline: renew?,
            retry_period: retry?,
            name: name.to_owned(),
            namespace: namespace.map(str::to_owned),
            migration_config: migration_config.map(Into::into),
        }))
    }

    fn check_timings(
        &mut self,
        lease: Option<Duration>,
        renew: Option<Duration>,
        retry: Option<Duration>,
    ) {
        let [lease_text, renew_text, retry_text] =
            [Key::LeaseDuration, Key::RenewDeadline, Key::RetryPeriod]
                .map(|key| quoted(self.last(key)));
        if lease.is_some_and(|lease| lease < Duration::from_secs(1)) {
            self.fault(
                Key::LeaseDuration,
                format!("{lease_text} must be at least 1s, since a Lease counts whole seconds"),
            );
        }
        if lease
            .zip(renew)
            .is_some_and(|(lease, renew)| lease <= renew)
        {
            self.fault(
                Key::LeaseDuration,
                format!(
                    "{lease_text} must be above {} ({renew_text})",
                    Key::RenewDeadline.name()
                ),
            );
        }
        if renew
            .zip(retry)
            .is_some_and(|(renew, retry)| renew <= retry * 6 / 5)
        {
            self.fault(
                Key::RenewDeadline,
                format!(
                    "{renew_text} must be above 1.2 times {} ({retry_text})",
                    Key::RetryPeriod.name()
                ),
            );
        }
        if retry == Some(Duration::ZERO) {
            self.fault(Key::RetryPeriod, format!("{retry_text} must be above 0"));
        }
    }

    fn migration_config(&mut self, elect: Option<bool>) -> Option<&'a str> {
        let enabled = self.read(Key::EnableLeaderMigration, value::boolean)?;
        let path = Some(self.last(Key::LeaderMigrationConfig)).filter(|path| !path.is_empty());
        let idle = match (enabled, path) {
            (true, _) if elect == Some(false) => {
                Some((Key::EnableLeaderMigration, Key::LeaderElect))
            }
            // Without a file, kube-controller-manager migrates its cloud controllers.
            (true, None) if self.is_own() => {
                Some((Key::EnableLeaderMigration, Key::LeaderMigrationConfig))
            }
            (false, Some(_)) => Some((Key::LeaderMigrationConfig, Key::EnableLeaderMigration)),
            _ => None,
        };
        if let Some((key, needed)) = idle {
            self.warn(key, &format!("has no effect without {}", needed.name()));
        }
        path.filter(|_| enabled)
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
