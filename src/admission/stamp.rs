//! Turns a stamping decision into label operations. Only top-level labels are ever patched.

use std::time::Duration;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation};
use serde_json::json;

use super::owners::Owners;
use super::review::{Object, OwnerReference, Request};
use super::rules::Outcome;
use crate::labels::stamping::{Child, Decision, decide};
use crate::labels::{CONTROLLER, Mode, Stamp};

/// Adds to `outcome` the operations or the warning that this write needs. It never denies.
pub(super) async fn stamp(
    request: &Request<'_>,
    mode: Mode,
    owners: &Owners,
    patience: Duration,
    outcome: &mut Outcome,
) {
    let Some(object) = &request.object else {
        return;
    };
    let Some(owner) = controller_of(object) else {
        return;
    };
    let new = child(object, mode);
    let old = request.old_object.as_ref().map(|old| child(old, mode));
    let stamp = match decide(mode, new, old) {
        Decision::Leave => return,
        Decision::Foreign { key, value } => {
            let warning = format!("not stamped: the label {key} already holds {value:?}");
            return outcome.verdict.warn(warning);
        }
        Decision::Restore { counter } => Stamp {
            mode,
            uid: owner.uid.to_string(),
            value: counter.to_owned(),
        },
        Decision::Stamp { over_previous } => {
            match owners
                .stamp(request.namespace(), owner, mode, patience)
                .await
            {
                Ok(stamp) => stamp,
                Err(failure) => {
                    let (kind, name) = (&*owner.kind, &*owner.name);
                    let warning = format!("not stamped: its owner, {kind} {name:?}, {failure}");
                    outcome.verdict.warn(warning);
                    // Left in place, it would let the previous owner's controller delete this.
                    if over_previous {
                        let labels = [(CONTROLLER, new.controller), (mode.key(), new.counter)];
                        let present = labels.into_iter().filter(|(_, value)| value.is_some());
                        outcome.patch.extend(present.map(|(key, _)| {
                            PatchOperation::Remove(RemoveOperation { path: path(key) })
                        }));
                    }
                    return;
                }
            }
        }
    };
    let add = |path, value| PatchOperation::Add(AddOperation { path, value });
    // `add` replaces whatever is at its path, so the whole map goes in only where there is none.
    if object.metadata.labels.is_none() {
        let labels = PointerBuf::from_tokens(["metadata", "labels"]);
        outcome.patch.push(add(labels, json!(stamp.labels())));
    } else {
        outcome.patch.extend([
            add(path(CONTROLLER), stamp.uid.into()),
            add(path(mode.key()), stamp.value.into()),
        ]);
    }
}

fn path(label: &str) -> PointerBuf {
    PointerBuf::from_tokens(["metadata", "labels", label])
}

fn controller_of<'r, 'a>(object: &'r Object<'a>) -> Option<&'r OwnerReference<'a>> {
    let mut owners = object.metadata.owner_references.iter().flatten();
    owners.find(|owner| owner.controller == Some(true))
}

fn child<'r>(object: &'r Object, mode: Mode) -> Child<'r> {
    let labels = object.metadata.labels.as_ref();
    Child {
        owner: controller_of(object).map(|owner| &*owner.uid),
        controller: labels.and_then(|labels| labels.controller.as_deref()),
        counter: labels.and_then(|labels| match mode {
            Mode::Generation => labels.generation.as_deref(),
            Mode::Version => labels.version.as_deref(),
        }),
    }
}
