//! The verdict on a write. Updates ratchet: they may keep a fault, but not add or change one.

use super::annotations::{self, Annotations, CLASS, CLUSTER_NAME, KEDA_CLASS};
use super::validate::check;
use super::{PullSubscriptionSpec, given};
use crate::verdict::{Fault, Verdict};

/// The parts of one version of an object that the rules read.
type Version<'a> = (&'a Annotations<'a>, &'a PullSubscriptionSpec);

/// Judges the write of `new`, which replaces `old` if it is an update.
pub fn judge(new: Version, old: Option<Version>) -> Verdict {
    let mut verdict = Verdict::default();
    check(new.0, new.1, &mut verdict);
    let Some(old) = old else {
        return verdict;
    };
    let mut stored = Verdict::default();
    check(old.0, old.1, &mut stored);
    verdict.forgive(&stored.faults);
    // Controllers update objects all day; only the write that causes a warning should hear it.
    verdict.warnings.retain(|it| !stored.warnings.contains(it));
    check_immutable(new, old, &stored.faults, &mut verdict);

    if new.0.get(CLASS).is_none() && old.0.get(CLASS).is_none() && new.1 != old.1 {
        verdict.warn(format!(
            "this edit has no effect until {CLASS} is {KEDA_CLASS}"
        ));
    }
    verdict
}

/// The class needs no check here: any value but the one is a fault, and so is removing it.
fn check_immutable(new: Version, old: Version, stored: &[Fault], verdict: &mut Verdict) {
    type Read = fn(&PullSubscriptionSpec) -> Option<&str>;
    const FIELDS: [(&str, Read); 6] = [
        ("spec.topic", |spec| given(&spec.topic)),
        ("spec.project", |spec| given(&spec.project)),
        ("spec.adapterType", |spec| given(&spec.adapter_type)),
        ("spec.subscription", |spec| given(&spec.subscription)),
        ("spec.filter", |spec| given(&spec.filter)),
        ("spec.ordered", |spec| spec.ordered?.then_some("true")),
    ];
    let objection = |was: Option<&str>| match was {
        Some(was) => format!("is immutable, and was {was:?}"),
        None => "is immutable, and was not set".to_owned(),
    };
    for (field, read) in FIELDS {
        // A value at fault never took effect, so it may be mended.
        if read(new.1) != read(old.1) && !stored.iter().any(|fault| fault.field == field) {
            verdict.deny(field, objection(read(old.1)));
        }
    }
    let was = old.0.get(CLUSTER_NAME).filter(|name| !name.is_empty());
    if was.is_some() && new.0.get(CLUSTER_NAME) != was {
        verdict.deny(annotations::path(CLUSTER_NAME), objection(was));
    }
}
