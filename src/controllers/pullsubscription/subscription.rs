//! Makes, adopts and updates the Pub/Sub subscription. It discards a backlog only when told to.

use google_cloud_gax::error::rpc::Code;
use google_cloud_pubsub::model::Subscription;
use kube::ResourceExt;
use serde_json::json;

use super::pass::{Checked, Pass, Stop};
use super::status::{Finding, SUBSCRIBED};
use crate::gcp::admin::CallError;
use crate::manager::EventType;
use crate::pullsubscription::build::names::{Origin, owns_subscription};
use crate::pullsubscription::build::subscription::{self, can_expire, same_topic};
use crate::pullsubscription::{Validated, given, is_project};
use crate::telemetry::logging::chain;

const FAILED: &str = "SubscriptionReconcileFailed";
/// The annotation by which a user gives up the backlog of a subscription that lost its topic.
const RECREATE: &str = "tidegate.dev/recreate-subscription";
const DELETED_TOPIC: &str = "_deleted-topic_";

/// The subscription that the adapter pulls from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Attached {
    pub id: String,
    /// Whether it would expire with no adapter running.
    pub needs_replica: bool,
    /// `None` once no new message can reach it.
    pub topic: Option<String>,
    pub filter: String,
}

/// Why there is no working subscription, and what to do about it.
struct Problem(String);

impl From<CallError> for Problem {
    fn from(error: CallError) -> Self {
        Self(match error.is(Code::PermissionDenied) {
            true => format!(
                "{error}. Give those credentials roles/pubsub.editor on the projects of the subscription and the topic"
            ),
            false => error.to_string(),
        })
    }
}

impl Pass<'_> {
    /// The subscription's project. Once it is in the status it never changes.
    pub(super) async fn resolve_project(&self) -> Result<String, String> {
        let project = given(&self.status.project_id)
            .or(given(&self.object.spec.project))
            .or(self.run.default_project.as_deref());
        let project = match project {
            Some(project) => project,
            None => self.run.metadata_project().await.map_err(|error| {
                format!(
                    "{}. Set spec.project, or the chart's pubsub.project",
                    chain(&error)
                )
            })?,
        };
        match is_project(project) {
            true => Ok(project.to_owned()),
            false => Err(format!("{project:?} is not a project ID or number")),
        }
    }

    /// The same, provided that the namespace may use it and every other that the spec names.
    pub(super) async fn project(&mut self, spec: &Validated<'_>) -> Result<String, Stop> {
        let project = self.resolve_project().await;
        let project = project.map_err(|why| self.fail(SUBSCRIBED, FAILED, why))?;
        let dead_letters = spec
            .delivery
            .dead_letter
            .and_then(|policy| policy.topic.project);
        let used = [Some(project.as_str()), spec.topic.project, dead_letters];
        let is_refused = |it: &&str| !self.run.allowed_projects.allows(self.namespace, it);
        let refused = used.into_iter().flatten().find(is_refused);
        let Some(refused) = refused else {
            return Ok(project);
        };
        let message = format!(
            "namespace {} may not use project {refused}. An admin can add it to the chart's pubsub.allowedProjects",
            self.namespace
        );
        self.set(SUBSCRIBED, Finding::failed("ProjectNotAllowed", message));
        self.memory.subscription_checked = Checked::default();
        Err(Stop::Blocked)
    }

    /// Sets `Subscribed`, and leaves in `memory.attached` what an adapter can pull from.
    pub(super) async fn reconcile_subscription(
        &mut self,
        spec: &Validated<'_>,
        project: &str,
        is_new: bool,
    ) -> Result<(), Stop> {
        let question = self.question(json!(project));
        if self.memory.subscription_checked.answers(question) {
            return Ok(());
        }
        self.memory.subscription_checked = Checked::default();
        let finding = self.subscribe(spec, project, is_new).await;
        let finding = finding.map_err(|Problem(why)| self.fail(SUBSCRIBED, FAILED, why))?;
        self.set(SUBSCRIBED, finding);
        self.memory.subscription_checked = Checked::now(question);
        Ok(())
    }

    async fn subscribe(
        &mut self,
        spec: &Validated<'_>,
        project: &str,
        is_new: bool,
    ) -> Result<Finding, Problem> {
        let (id, live) = self.find(spec, project, is_new).await?;
        let wanted = subscription::wanted(spec, project, &id);
        let owned = spec.subscription.is_none() && owns_subscription(&self.object.metadata, &id);
        let live = match live {
            Some(live) if owned && is_cut_off(&live) && self.wants_recreation() => {
                self.recreate(&wanted).await?
            }
            Some(live) => live,
            None if owned => self.create(&wanted).await?,
            None => {
                self.memory.attached = None;
                return Err(Problem(format!(
                    "{} does not exist. Create it, on {}",
                    wanted.name, wanted.topic
                )));
            }
        };
        if let Err(problem) = check_usable(&live, &wanted) {
            self.memory.attached = None;
            return Err(problem);
        }
        self.status.project_id = Some(project.to_owned());
        self.status.subscription_id = Some(id.clone());
        let needs_replica = !owned && can_expire(&live) && spec.scaling.min_scale == 0;
        self.memory.attached = Some(Attached {
            id,
            needs_replica,
            topic: (!is_cut_off(&live)).then(|| live.topic.clone()),
            filter: live.filter.clone(),
        });
        if is_cut_off(&live) {
            Ok(cut_off(&live, &wanted, owned))
        } else if owned {
            self.update(spec, &live, &wanted).await
        } else {
            Ok(adopted(&live, &wanted, needs_replica))
        }
    }

    /// The ID to use, and the subscription that has it.
    async fn find(
        &self,
        spec: &Validated<'_>,
        project: &str,
        is_new: bool,
    ) -> Result<(String, Option<Subscription>), CallError> {
        let owner = &self.object.metadata;
        let recorded = given(&self.status.subscription_id);
        let own = Origin::of(owner).subscription_id(owner);
        let get = async |id: &str| {
            self.run
                .subscriptions
                .get(&subscription::name(project, id))
                .await
        };
        if let Some(id) = spec.subscription.or(recorded) {
            let live = get(id).await?;
            // A status restored from a backup names the subscription of an earlier uid.
            if live.is_some() || spec.subscription.is_some() || owns_subscription(owner, id) {
                return Ok((id.to_owned(), live));
            }
        } else if !is_new {
            // An earlier pass may have made one under other labels, and stopped before recording it.
            for id in Origin::ALL.map(|origin| origin.subscription_id(owner)) {
                if let Some(live) = get(&id).await? {
                    return Ok((id, Some(live)));
                }
            }
        }
        Ok((own, None))
    }

    async fn create(&mut self, wanted: &Subscription) -> Result<Subscription, Problem> {
        if self.wants_recreation() {
            // Consent is for one backlog, and must not be there for the next.
            let patch = json!({"annotations": {RECREATE: null}});
            let written = self.run.patch_metadata(self.object, patch).await;
            written
                .map_err(|error| Problem(format!("cannot remove {RECREATE}: {}", chain(&error))))?;
        }
        self.memory.attached = None;
        let live = self
            .run
            .subscriptions
            .create(wanted)
            .await
            .map_err(|error| {
                if !error.is(Code::NotFound) {
                    return error.into();
                }
                let dead_letters = wanted.dead_letter_policy.as_ref();
                let dead_letters = dead_letters.map(|it| format!(" and {}", it.dead_letter_topic));
                Problem(format!(
                    "{error}. Tidegate makes no topics: make sure of {}{}",
                    wanted.topic,
                    dead_letters.unwrap_or_default()
                ))
            })?;
        self.status.kept_settings.clear();
        if given(&self.status.subscription_id).is_some() {
            let note = format!("{} was made again, and has no backlog", wanted.name);
            self.event(EventType::Warning, "SubscriptionRecreated", &note)
                .await;
        }
        Ok(live)
    }

    fn wants_recreation(&self) -> bool {
        self.object
            .annotations()
            .get(RECREATE)
            .is_some_and(|it| it == "true")
    }

    async fn recreate(&mut self, wanted: &Subscription) -> Result<Subscription, Problem> {
        if !self.run.subscriptions.topic_exists(&wanted.topic).await? {
            return Err(Problem(format!(
                "{} was deleted, and {RECREATE} waits for it to exist again",
                wanted.topic
            )));
        }
        self.run.subscriptions.delete(&wanted.name).await?;
        self.create(wanted).await
    }

    async fn update(
        &mut self,
        spec: &Validated<'_>,
        live: &Subscription,
        wanted: &Subscription,
    ) -> Result<Finding, Problem> {
        let (pubsub, mut notes) = (&self.run.subscriptions, Vec::new());
        // First, since retention may not be longer than the time to expiry.
        if can_expire(live)
            && let Err(error) = pubsub.update(wanted, &["expiration_policy"]).await
        {
            notes.push(format!("it can still expire when idle: {error}"));
        }
        let update = subscription::update(&self.object.spec, &self.status, wanted, live);
        if !update.mask.is_empty() {
            pubsub.update(wanted, &update.mask).await?;
        }
        if self.status.subscription_settings.is_empty()
            && self.object.status.subscription_id.is_some()
        {
            self.warn_of_converter(spec).await;
        }
        if !update.kept.is_empty() {
            notes.push(format!(
                "kept as set by hand until the spec is edited: {}",
                update.kept.join(", ")
            ));
        }
        (self.status.subscription_settings, self.status.kept_settings) =
            (update.asked, update.kept);
        Ok(match notes.is_empty() {
            true => Finding::TRUE,
            false => Finding::noted("SettingsDiffer", notes.join("; ")),
        })
    }

    /// The original ignored `adapterType` on objects that users wrote.
    async fn warn_of_converter(&self, spec: &Validated<'_>) {
        if let Some(converter) = spec.adapter_type.filter(|it| *it != "pubsub_pull")
            && Origin::of(&self.object.metadata) == Origin::User
        {
            let note = format!(
                "knative-gcp ignored spec.adapterType here: events now come from {converter}, not pubsub_pull"
            );
            self.event(EventType::Warning, "AdapterTypeApplied", &note)
                .await;
        }
    }
}

/// Whether no new message will ever reach it.
pub(super) fn is_cut_off(live: &Subscription) -> bool {
    live.topic == DELETED_TOPIC || live.detached
}

fn check_usable(live: &Subscription, wanted: &Subscription) -> Result<(), Problem> {
    let pushes = live
        .push_config
        .as_ref()
        .is_some_and(|it| !it.push_endpoint.is_empty());
    let exports = live
        .bigquery_config
        .as_ref()
        .is_some_and(|it| !it.table.is_empty())
        || live
            .cloud_storage_config
            .as_ref()
            .is_some_and(|it| !it.bucket.is_empty());
    if pushes || exports {
        Err(Problem(format!(
            "{} is not a pull subscription",
            wanted.name
        )))
    } else if !is_cut_off(live) && !same_topic(&live.topic, &wanted.topic) {
        Err(Problem(format!(
            "{} is on {}, not on {}",
            wanted.name, live.topic, wanted.topic
        )))
    } else {
        Ok(())
    }
}

fn cut_off(live: &Subscription, wanted: &Subscription, owned: bool) -> Finding {
    let Subscription { name, topic, .. } = wanted;
    let cause = match live.detached {
        true => format!("{name} was detached from {topic}"),
        false => format!("{topic} was deleted, so {name} only drains"),
    };
    let cure = match owned {
        true => format!("set the annotation {RECREATE}: \"true\", which discards the backlog"),
        false => "delete the subscription and create it again".to_owned(),
    };
    Finding::failed(FAILED, format!("{cause}. Once the topic exists, {cure}"))
}

fn adopted(live: &Subscription, wanted: &Subscription, needs_replica: bool) -> Finding {
    let mut message = format!(
        "{} is used as it is, and never changed or deleted",
        wanted.name
    );
    if needs_replica {
        message += ". It can expire when idle, so one replica always runs: set it never to expire, and the adapter scales to zero";
    }
    if live.enable_message_ordering != wanted.enable_message_ordering {
        message += ". Its message ordering differs from spec.ordered, and order needs both";
    }
    Finding::noted("Adopted", message)
}
