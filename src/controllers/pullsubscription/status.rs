//! Conditions, the Ready that sums them up, and the Events that their changes call for. No I/O.

use k8s_openapi::jiff::Timestamp;

pub(super) use crate::pullsubscription::conditions::*;
use crate::pullsubscription::{Condition, PullSubscriptionStatus};

/// The reason of the one False condition that is normal.
pub(super) const NO_TRANSFORMER: &str = "TransformerNil";
pub(super) const AUTHENTICATION: &str = "AuthenticationCheckPending";

const MESSAGE_BYTES: usize = 2048;

/// What Ready needs, with the reason of the Event for each one's failure. Causes come before their
/// effects, so that Ready names the fault to mend first.
const PARTS: [(&str, &str); 6] = [
    (IDENTITY, "WorkloadIdentityReconcileFailed"),
    (SINK, "InvalidSink"),
    (TRANSFORMER, "InvalidTransformer"),
    (SUBSCRIBED, "SubscriptionReconcileFailed"),
    (DEPLOYED, "DataPlaneReconcileFailed"),
    (SCALED, "DataPlaneReconcileFailed"),
];

/// A condition, less its type and time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Finding {
    pub status: &'static str,
    pub reason: Option<String>,
    pub message: Option<String>,
}

impl Finding {
    pub const TRUE: Self = Self {
        status: "True",
        reason: None,
        message: None,
    };

    /// True, with something that the user should know.
    pub fn noted(reason: &str, message: impl Into<String>) -> Self {
        Self::new("True", reason, message.into())
    }

    pub fn failed(reason: &str, message: impl Into<String>) -> Self {
        Self::new("False", reason, message.into())
    }

    pub fn unknown(reason: &str, message: impl Into<String>) -> Self {
        Self::new("Unknown", reason, message.into())
    }

    fn new(status: &'static str, reason: &str, mut message: String) -> Self {
        message.truncate(message.floor_char_boundary(MESSAGE_BYTES));
        Self {
            status,
            reason: Some(reason.to_owned()).filter(|it| !it.is_empty()),
            message: Some(message).filter(|it| !it.is_empty()),
        }
    }
}

/// The reason and the message of a condition.
pub(super) fn words(condition: &Condition) -> (&str, &str) {
    let Condition {
        reason, message, ..
    } = condition;
    (
        reason.as_deref().unwrap_or_default(),
        message.as_deref().unwrap_or_default(),
    )
}

pub(super) fn get<'a>(status: &'a PullSubscriptionStatus, type_: &str) -> Option<&'a Condition> {
    status.conditions.iter().find(|it| it.type_ == type_)
}

/// Sets a condition. Its time moves only if it changes.
pub(super) fn set(status: &mut PullSubscriptionStatus, type_: &str, finding: Finding) {
    let mut new = Condition {
        type_: type_.to_owned(),
        status: finding.status.to_owned(),
        reason: finding.reason,
        message: finding.message,
        severity: matches!(type_, IDENTITY | TRANSFORMER | FAST_WAKE).then(|| "Info".to_owned()),
        last_transition_time: get(status, type_).and_then(|it| it.last_transition_time.clone()),
    };
    if get(status, type_) != Some(&new) {
        new.last_transition_time = Some(format!("{:.0}", Timestamp::now()));
        remove(status, type_);
        status.conditions.push(new);
        status.conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
    }
}

pub(super) fn remove(status: &mut PullSubscriptionStatus, type_: &str) {
    status.conditions.retain(|it| it.type_ != type_);
}

/// `after`, with each condition that is unchanged since `before` as it is in `latest`.
pub(super) fn rebase(
    before: &PullSubscriptionStatus,
    after: &PullSubscriptionStatus,
    latest: &PullSubscriptionStatus,
) -> PullSubscriptionStatus {
    let changed = |it: &&Condition| get(before, &it.type_) != get(after, &it.type_);
    let theirs = latest.conditions.iter().filter(|it| !changed(it));
    let mut conditions: Vec<_> = after
        .conditions
        .iter()
        .filter(changed)
        .chain(theirs)
        .cloned()
        .collect();
    conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
    PullSubscriptionStatus {
        conditions,
        ..after.clone()
    }
}

/// Sets Ready from the others, or to `overriding`.
pub(super) fn sum_up(status: &mut PullSubscriptionStatus, overriding: Option<Finding>) {
    for type_ in [SINK, SUBSCRIBED, DEPLOYED] {
        if get(status, type_).is_none() {
            set(status, type_, Finding::unknown("", ""));
        }
    }
    let parts = || {
        let parts = PARTS.iter().filter_map(|(type_, _)| get(status, type_));
        parts.filter(|part| words(part).0 != NO_TRANSFORMER)
    };
    let first = |truth: &'static str| {
        let part = parts().find(|part| part.status == truth)?;
        let (reason, message) = words(part);
        let reason = if part.type_ == IDENTITY {
            "WorkloadIdentityFailed"
        } else {
            reason
        };
        Some(Finding::new(truth, reason, message.to_owned()))
    };
    let ready = overriding
        .or_else(|| first("False"))
        .or_else(|| first("Unknown"));
    set(status, READY, ready.unwrap_or(Finding::TRUE));
}

/// Whether the object has become Ready, or is Ready at a new generation.
pub(super) fn newly_ready(before: &PullSubscriptionStatus, after: &PullSubscriptionStatus) -> bool {
    let ready = |status| get(status, READY).is_some_and(|it| it.status == "True");
    ready(after) && (!ready(before) || before.observed_generation != after.observed_generation)
}

/// The reason and the note of an Event for each fault that is new.
pub(super) fn new_faults<'a>(
    before: &PullSubscriptionStatus,
    after: &'a PullSubscriptionStatus,
) -> Vec<(&'static str, &'a str)> {
    let fault = |(type_, event): (&str, &'static str)| {
        let (was, now) = (get(before, type_), get(after, type_)?);
        let (reason, message) = words(now);
        let is_fault = match reason {
            NO_TRANSFORMER => false,
            STARTING => was.is_some_and(|was| was.status == "True"),
            AUTHENTICATION => true,
            _ => now.status == "False",
        };
        (is_fault && was != Some(now)).then_some((event, message))
    };
    PARTS.into_iter().filter_map(fault).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_names_the_cause_and_not_its_effect() {
        let mut status = PullSubscriptionStatus::default();
        let mut ready_after = |type_, finding| {
            set(&mut status, type_, finding);
            sum_up(&mut status, None);
            let ready = get(&status, READY).unwrap();
            format!("{} {}", ready.status, words(ready).0)
        };
        assert_eq!(ready_after(SINK, Finding::TRUE), "Unknown ");
        assert_eq!(
            ready_after(SUBSCRIBED, Finding::failed("Cause", "")),
            "False Cause"
        );
        assert_eq!(
            ready_after(DEPLOYED, Finding::failed("Effect", "")),
            "False Cause"
        );
        assert_eq!(ready_after(SUBSCRIBED, Finding::TRUE), "False Effect");
        assert_eq!(ready_after(DEPLOYED, Finding::TRUE), "True ");
        assert_eq!(
            ready_after(TRANSFORMER, Finding::failed(NO_TRANSFORMER, "")),
            "True "
        );
        assert_eq!(
            ready_after(TRANSFORMER, Finding::failed("Gone", "")),
            "False Gone"
        );
    }

    #[test]
    fn a_write_keeps_what_others_did_meanwhile() {
        let with = |types: &[&str]| {
            let mut status = PullSubscriptionStatus::default();
            let named = |type_: &&str| Condition {
                type_: (*type_).to_owned(),
                ..Default::default()
            };
            status.conditions.extend(types.iter().map(named));
            status
        };
        let before = with(&["OursRemoved", "TheirsRemoved"]);
        let after = with(&["OursAdded", "TheirsRemoved"]);
        let latest = with(&["OursRemoved", "TheirsAdded"]);
        assert_eq!(
            rebase(&before, &after, &latest),
            with(&["OursAdded", "TheirsAdded"])
        );
    }

    #[test]
    fn an_unchanged_condition_keeps_its_time_and_makes_no_event() {
        let mut before = PullSubscriptionStatus::default();
        set(&mut before, SINK, Finding::failed("InvalidSink", "gone"));
        assert_eq!(
            new_faults(&Default::default(), &before),
            [("InvalidSink", "gone")]
        );
        before.conditions[0].last_transition_time = Some("2020-01-01T00:00:00Z".into());
        let mut after = before.clone();
        set(&mut after, SINK, Finding::failed("InvalidSink", "gone"));
        assert_eq!((&after, new_faults(&before, &after)), (&before, vec![]));
    }
}
