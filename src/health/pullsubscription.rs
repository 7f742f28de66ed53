//! The health of a PullSubscription, as the chain that a message passes along.

use kube::core::{ApiResource, GroupVersionKind, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use super::Health::{Degraded, Healthy, Progressing, Unknown};
use super::deployment::Deployment;
use super::view::text;
use super::{Condition, Part, Pod, Report, Unreadable, View, Workload, catching_up};
use crate::pullsubscription::PullSubscription;
use crate::pullsubscription::annotations::{CLASS, KEDA_CLASS};
use crate::pullsubscription::build::KEDA_API_VERSION;
use crate::pullsubscription::build::names::Origin;
use crate::pullsubscription::conditions::{
    DEPLOYED, FAST_WAKE, IDENTITY, READY, SCALED, SINK, STARTING, SUBSCRIBED, TRANSFORMER,
};

pub struct Chain;

impl Workload for Chain {
    fn resource(&self) -> ApiResource {
        ApiResource::erase::<PullSubscription>(&())
    }

    fn pods(&self, object: &Value, view: &View) -> Result<Vec<Pod>, Unreadable> {
        match child(object, &Deployment.resource(), view)? {
            Some(adapter) => Deployment.pods(adapter, view),
            None => Ok(Vec::new()),
        }
    }

    fn health(&self, object: &Value, view: &View) -> Result<Report, Unreadable> {
        let mut parts = vec![subscription(object), adapter(object, view)];
        let managed = object["metadata"]["annotations"][CLASS] == KEDA_CLASS;
        if managed {
            parts.extend([scaled_object(object, view), wake(object)]);
        }
        if !text(object, "/spec/transformer/uri").is_empty()
            || !text(object, "/spec/transformer/ref/name").is_empty()
        {
            parts.push(destination(object, "transformer", TRANSFORMER, view));
        }
        parts.push(destination(object, "sink", SINK, view));

        let unmanaged = (!managed).then(|| {
            let message =
                format!("nothing keeps its status true until it has {CLASS}: {KEDA_CLASS}");
            Unknown.because("NotTakenOver", message)
        });
        // A status of another generation, good or bad, does not decide.
        Ok(match unmanaged.or_else(|| catching_up(object)) {
            Some(report) => Report { parts, ..report },
            None => ready(object).no_better_than(parts),
        })
    }
}

fn ready(object: &Value) -> Report {
    let mut ready = Condition::judge(object, READY);
    // It is False for this reason while any adapter starts, so the adapter itself decides.
    if ready.reason == STARTING {
        ready.health = Progressing;
    }
    ready
}

/// The object's labels gave the child its name, and may have changed since.
fn child<'a>(
    object: &Value,
    resource: &ApiResource,
    view: &View<'a>,
) -> Result<Option<&'a Value>, Unreadable> {
    let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
    let get = |origin: Origin| {
        view.get(
            resource,
            text(object, "/metadata/namespace"),
            &origin.workload(&metadata),
        )
    };
    let mut origins = std::iter::once(Origin::of(&metadata)).chain(Origin::ALL);
    origins
        .find_map(|origin| get(origin).transpose())
        .transpose()
}

fn name_of<'a>(found: &Result<Option<&'a Value>, Unreadable>) -> &'a str {
    match found {
        Ok(Some(child)) => text(child, "/metadata/name"),
        _ => "",
    }
}

/// The controller knows more causes than a child's own status shows, and their cures.
fn failure(object: &Value, condition: &str) -> Option<Report> {
    let failed =
        Condition::of(object, condition).filter(|it| it.is_false() && it.reason() != STARTING);
    failed.map(|failed| failed.report(Degraded))
}

fn subscription(object: &Value) -> Part {
    Condition::judge(object, SUBSCRIBED)
        .into_part("subscription", text(object, "/status/subscriptionId"))
}

fn adapter(object: &Value, view: &View) -> Part {
    let found = child(object, &Deployment.resource(), view);
    let name = name_of(&found);
    let report = found.and_then(|found| match found {
        Some(deployment) => Deployment.health(deployment, view),
        None => Ok(Progressing.because("AdapterMissing", "its Deployment does not exist")),
    });
    let mut report =
        failure(object, DEPLOYED).unwrap_or_else(|| report.unwrap_or_else(Report::from));
    if Condition::of(object, IDENTITY).is_some() {
        let identity = Condition::judge(object, IDENTITY);
        let account = text(object, "/spec/serviceAccountName");
        report = report.no_better_than(vec![identity.into_part("identity", account)]);
    }
    report.into_part("adapter", name)
}

fn scaled_object(object: &Value, view: &View) -> Part {
    let (group, version) = KEDA_API_VERSION.split_once('/').unwrap_or_default();
    let gvk = GroupVersionKind::gvk(group, version, "ScaledObject");
    let found = child(object, &ApiResource::from_gvk(&gvk), view);
    let name = name_of(&found);
    let report = match found {
        Ok(Some(scaled_object)) => scaling(scaled_object),
        Ok(None) => Progressing.because("ScaledObjectMissing", "it does not exist"),
        Err(error) => error.into(),
    };
    failure(object, SCALED)
        .unwrap_or(report)
        .into_part("scaledobject", name)
}

fn scaling(scaled_object: &Value) -> Report {
    let holds = |kind| Condition::of(scaled_object, kind).filter(|condition| condition.is_true());
    let ready = Condition::judge(scaled_object, "Ready");
    if ready.health == Degraded {
        ready
    } else if let Some(paused) = holds("Paused") {
        // Somebody asked for this, and KEDA does not keep Ready up to date meanwhile.
        Healthy.because(
            "Paused",
            format!("scaling is paused: {}", paused.report(Healthy).message),
        )
    } else if let Some(fallback) = holds("Fallback") {
        // KEDA stays Ready while it cannot read the backlog.
        let cause = fallback.report(Degraded);
        Degraded.because(
            cause.reason,
            format!("the backlog cannot be read: {}", cause.message),
        )
    } else {
        ready
    }
}

/// Without fast wake, KEDA's own poll still wakes the adapter, so it never decides.
fn wake(object: &Value) -> Part {
    let report = match Condition::of(object, FAST_WAKE) {
        Some(_) => Condition::judge(object, FAST_WAKE),
        None => Healthy.because("NotInUse", "fast wake is not in use"),
    };
    Part {
        informational: true,
        ..report.into_part("wake", "")
    }
}

fn destination(object: &Value, role: &str, condition: &str, view: &View) -> Part {
    let resolved = Condition::judge(object, condition);
    let field = |name| text(&object["spec"][role], name);
    let (kind, name) = (field("/ref/kind"), field("/ref/name"));
    let group = field("/ref/apiVersion")
        .split_once('/')
        .map_or("", |(group, _)| group);
    let namespace = match field("/ref/namespace") {
        "" => text(object, "/metadata/namespace"),
        namespace => namespace,
    };
    // A PullSubscription has no address, and one that named itself would be followed for ever.
    let own = (kind != crate::pullsubscription::KIND)
        .then(|| view.health_of(group, kind, namespace, name));
    let report = match own.flatten() {
        Some(own) if own.health >= resolved.health => own,
        _ if resolved.health == Healthy => {
            Healthy.because("Resolved", "it has an address, which was not probed")
        }
        _ => resolved,
    };
    let label = match (object["status"][format!("{role}Uri")].as_str(), name) {
        (Some(uri), _) => uri.to_owned(),
        (None, "") => field("/uri").to_owned(),
        (None, name) => format!("{}/{name}", kind.to_lowercase()),
    };
    report.into_part(role, &label)
}
