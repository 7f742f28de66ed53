//! The generic options: their names, help and defaults.

use super::catalogue::Dialect;

/// A generic option. Its name is both a flag of `serve` and a key of a controller ConfigMap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "Key::help describes each")]
pub enum Key {
    Controllers,
    MinResyncPeriod,
    ControllerStartInterval,
    ContentType,
    Qps,
    Burst,
    LeaderElect,
    LeaseDuration,
    RenewDeadline,
    RetryPeriod,
    ResourceLock,
    ResourceName,
    ResourceNamespace,
    EnableLeaderMigration,
    LeaderMigrationConfig,
    Profiling,
    ContentionProfiling,
}

/// A row of [`Key::describe`]: the name, the kind of value, Tidegate's default and the help.
struct Description(&'static str, &'static str, &'static str, &'static str);

impl Key {
    /// Every option, in the order of `--help`.
    pub const ALL: [Self; 17] = [
        Self::Controllers,
        Self::MinResyncPeriod,
        Self::ControllerStartInterval,
        Self::ContentType,
        Self::Qps,
        Self::Burst,
        Self::LeaderElect,
        Self::LeaseDuration,
        Self::RenewDeadline,
        Self::RetryPeriod,
        Self::ResourceLock,
        Self::ResourceName,
        Self::ResourceNamespace,
        Self::EnableLeaderMigration,
        Self::LeaderMigrationConfig,
        Self::Profiling,
        Self::ContentionProfiling,
    ];

    #[rustfmt::skip]
    fn describe(self) -> Description {
        match self {
            Self::Controllers => Description("controllers", "LIST", "*",
                "Controllers to run: * for all that are on by default, NAME for one, -NAME to leave one out"),
            Self::MinResyncPeriod => Description("min-resync-period", "DURATION", "12h",
                "Reconcile every object again after a random 1 to 2 times this; 0 for never"),
            Self::ControllerStartInterval => Description("controller-start-interval", "DURATION", "0s",
                "Pause a random 1 to 2 times this before each controller starts"),
            Self::ContentType => Description("kube-api-content-type", "TYPE", "application/json",
                "Encoding of API requests; only JSON is spoken"),
            Self::Qps => Description("kube-api-qps", "NUMBER", "50",
                "API requests a second for all controllers together; negative for no limit"),
            Self::Burst => Description("kube-api-burst", "COUNT", "100",
                "API requests that the controllers may send at once, beyond that rate"),
            Self::LeaderElect => Description("leader-elect", "BOOL", "true",
                "Run controllers only while holding the Lease"),
            Self::LeaseDuration => Description("leader-elect-lease-duration", "DURATION", "15s",
                "How long standbys wait on a Lease that does not change"),
            Self::RenewDeadline => Description("leader-elect-renew-deadline", "DURATION", "10s",
                "How long the leader goes on without renewing the Lease"),
            Self::RetryPeriod => Description("leader-elect-retry-period", "DURATION", "2s",
                "Pause between attempts to take or renew the Lease"),
            Self::ResourceLock => Description("leader-elect-resource-lock", "KIND", "leases",
                "Kind of lock; only leases"),
            Self::ResourceName => Description("leader-elect-resource-name", "NAME", "tidegate",
                "Name of the Lease"),
            Self::ResourceNamespace => Description("leader-elect-resource-namespace", "NAMESPACE", "",
                "Namespace of the Lease, if not Tidegate's own"),
            Self::EnableLeaderMigration => Description("enable-leader-migration", "BOOL", "false",
                "Run the controllers that the migration file lists under a second Lease"),
            Self::LeaderMigrationConfig => Description("leader-migration-config", "PATH", "",
                "The LeaderMigrationConfiguration file"),
            Self::Profiling => Description("profiling", "BOOL", "false",
                "Serve CPU profiles at /debug/pprof/profile on the metrics port"),
            Self::ContentionProfiling => Description("contention-profiling", "BOOL", "false",
                "With --profiling, serve the runtime's scheduling figures at /debug/runtime"),
        }
    }

    /// The option with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|key| key.name() == name)
    }

    /// The flag's name, without its dashes.
    pub fn name(self) -> &'static str {
        self.describe().0
    }

    /// The kind of value, as `--help` shows it.
    pub fn value_name(self) -> &'static str {
        self.describe().1
    }

    /// Whether the flag alone means true.
    pub fn is_switch(self) -> bool {
        self.value_name() == "BOOL"
    }

    /// Tidegate's value when the option is not set.
    pub fn default_value(self) -> &'static str {
        self.describe().2
    }

    /// What the option does, in one line.
    pub fn help(self) -> &'static str {
        self.describe().3
    }

    /// Whether the option shapes the election, and so is read only at start.
    pub fn is_election(self) -> bool {
        (Self::LeaderElect..=Self::LeaderMigrationConfig).contains(&self)
    }

    /// The default of another manager, where it could change a verdict.
    pub(super) fn default_in(self, dialect: Dialect) -> &'static str {
        match (self, dialect) {
            (Self::Controllers, Dialect::Katalyst) => "",
            (Self::Qps, Dialect::Kubernetes(_)) => "20",
            (Self::Burst, Dialect::Kubernetes(_)) => "30",
            _ => self.default_value(),
        }
    }
}
