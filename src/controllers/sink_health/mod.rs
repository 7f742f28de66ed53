//! Reports the health of a Knative Service sink as the `SinkHealthy` condition, for information.
//!
//! Knative's Services, Revisions and pods are watched only as triggers: their metadata passes
//! through and none of it is kept. Each verdict comes from live reads of one Service.

mod condition;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, future, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, PartialObjectMeta, Patch, PatchParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::controller::{Action, Config, Controller};
use kube::runtime::reflector::{ObjectRef, Store, store::Writer};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::health::{Health, KnativeService, Workload};
use crate::manager::{Context, Outcome, Registration};
use crate::pullsubscription::PullSubscription;
use crate::telemetry::logging::chain;
use condition::Sink;
use verdicts::Verdicts;

const NAME: &str = "sink-health-controller";
const LOOK_FOR_KNATIVE: Duration = Duration::from_secs(10);
const RETRY_UNKNOWN: Duration = Duration::from_secs(30);
/// A rollout is a burst of pod events, which need one verdict between them.
const SETTLE: Duration = Duration::from_millis(500);
/// Low, because the client's rate limit is shared with controllers that matter more.
const CONCURRENCY: u16 = 2;

pub fn registration() -> Registration {
    let about = "Reports the health of Knative Service sinks on PullSubscriptions";
    let start = |context: Context, ()| async move {
        context.spawn_job("waiting for Knative", run(context.clone()));
        Ok(Outcome::Started)
    };
    Registration::new(NAME, about, start).alias("sink-health")
}

async fn run(context: Context) {
    let client = context.client();
    let services = KnativeService.resource();
    while let Err(error) = client.list_api_group_resources(&services.api_version).await {
        tracing::debug!(error = chain(&error), "Knative Serving is not there");
        tokio::time::sleep(LOOK_FOR_KNATIVE).await;
    }

    let resource = ApiResource::erase::<PullSubscription>(&());
    let writer = Writer::new(resource.clone());
    let store = writer.as_reader();
    let objects = watcher(Api::all_with(client.clone(), &resource), Default::default())
        .modify(condition::trim)
        .reflect(writer)
        .applied_objects();
    let verdicts = Arc::new(Verdicts::new(client.clone()));
    let changes = stream::select_all([
        changes(&client, services, None).boxed(),
        changes(
            &client,
            KnativeService::revisions(),
            Some(KnativeService::LABEL),
        )
        .boxed(),
        changes(
            &client,
            ApiResource::erase::<Pod>(&()),
            Some(KnativeService::LABEL),
        )
        .boxed(),
    ]);
    let affected = affected(changes, store.clone(), verdicts.clone());
    let controller = Controller::for_stream_with(objects, store, resource)
        .reconcile_on(affected)
        .with_config(Config::default().concurrency(CONCURRENCY).debounce(SETTLE));
    context.drive(controller, move |object| {
        reconcile(object, client.clone(), verdicts.clone())
    });
}

/// The Service that each change concerns, named by `label` or else by the object itself. `None`
/// stands for every Service, after a time without a watch.
fn changes(
    client: &Client,
    resource: ApiResource,
    label: Option<&'static str>,
) -> impl Stream<Item = Option<Sink>> + Send + use<> {
    let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client.clone(), &resource);
    let config = watcher::Config {
        label_selector: label.map(str::to_owned),
        ..Default::default()
    };
    let sink_of = move |metadata: ObjectMeta| {
        let name = label.map_or(metadata.name, |label| metadata.labels?.remove(label))?;
        Some(Sink {
            namespace: metadata.namespace?,
            name,
        })
    };
    watcher(api, config)
        .default_backoff()
        .filter_map(move |event| {
            future::ready(match event {
                Ok(Event::Apply(object) | Event::Delete(object)) => {
                    sink_of(object.metadata).map(Some)
                }
                Ok(Event::InitDone) => Some(None),
                Ok(Event::Init | Event::InitApply(_)) => None,
                Err(error) => {
                    if !is_uninstalled(&error) {
                        tracing::warn!(
                            controller = NAME,
                            resource.plural,
                            error = chain(&error),
                            "cannot watch"
                        );
                    }
                    None
                }
            })
        })
}

fn is_uninstalled(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    matches!(
        error,
        InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status))
            if status.code == 404
    )
}

fn affected(
    changes: impl Stream<Item = Option<Sink>> + Send,
    store: Store<DynamicObject>,
    verdicts: Arc<Verdicts>,
) -> impl Stream<Item = ObjectRef<DynamicObject>> + Send {
    let resource = ApiResource::erase::<PullSubscription>(&());
    changes.flat_map(move |changed| {
        let concerns = |sink: &Sink| changed.as_ref().is_none_or(|changed| changed == sink);
        verdicts.forget(concerns);
        let objects =
            store.state_filter(|object| Sink::of(object).is_some_and(|sink| concerns(&sink)));
        let resource = resource.clone();
        stream::iter(objects)
            .map(move |object| ObjectRef::from_obj_with(&*object, resource.clone()))
    })
}

async fn reconcile(
    object: Arc<DynamicObject>,
    client: Client,
    verdicts: Arc<Verdicts>,
) -> kube::Result<Action> {
    let status = match Sink::of(&object) {
        Some(sink) => Some(verdicts.of(sink).await),
        None => None,
    };
    let stored = condition::stored(&object);
    let wanted = status
        .as_ref()
        .map(|status| condition::from(&status.report, stored.as_ref()));
    if wanted != stored {
        let resource = ApiResource::erase::<PullSubscription>(&());
        // Conditions are a map by type, so this sets or removes ours and touches no other.
        let patch = Patch::Apply(json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "status": {"conditions": wanted.as_slice()},
        }));
        let api =
            crate::subresources::api(&client, object.metadata.namespace.as_deref(), &resource);
        match api
            .patch_status(
                &object.name_any(),
                &PatchParams::apply(NAME).force(),
                &patch,
            )
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => {
                return Ok(Action::await_change());
            }
            result => drop(result?),
        }
    }
    let again = status.and_then(|status| match status.report.health {
        // A watch tells when a missing Service appears, but not when a failed read would succeed.
        Health::Unknown if status.report.reason != "NotFound" => Some(RETRY_UNKNOWN),
        _ => status.time_left(),
    });
    Ok(again.map_or_else(Action::await_change, Action::requeue))
}
