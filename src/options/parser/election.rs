//! Checks the options of the election and of leader migration.

use std::{ops::RangeInclusive, time::Duration};

use super::Parser;
use crate::options::{
    Election, Key,
    catalogue::Dialect,
    value::{self, quoted},
};

/// What `leaseDurationSeconds` can say.
const STATEABLE: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(i32::MAX as u64);

impl<'a> Parser<'a> {
    pub(super) fn election(&mut self) -> Option<Option<Election>> {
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
        if lease.is_some_and(|lease| !STATEABLE.contains(&lease)) {
            self.fault(
                Key::LeaseDuration,
                format!("{lease_text} must be at least 1s and at most 68 years, since a Lease counts whole seconds in 32 bits"),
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
}
