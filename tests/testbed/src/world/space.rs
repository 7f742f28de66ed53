//! One namespace, and the PullSubscriptions in it.

use kube::api::{Api, DynamicObject, ListParams, Patch};
use serde_json::{Value, json};

use super::{DEPLOYMENT, EVENT, Kind, PULL, World, condition, pull_subscription};
use crate::{Emulator, eventually, until};

/// One namespace, as the admin handles it.
#[derive(Clone, Copy)]
pub struct Space<'a> {
    /// The world that it is in.
    pub world: &'a World,
    /// Its name, or `""` for the whole cluster.
    pub name: &'static str,
}

impl<'a> Space<'a> {
    /// The full name of its topic.
    pub fn topic(self) -> String {
        format!("projects/acme/topics/{}", self.name)
    }

    /// Publishes one message to its topic.
    pub async fn publish(self, data: &str) {
        self.world
            .emulator
            .publish(&self.topic(), [Emulator::message(data)])
            .await;
    }

    /// Its objects of one kind.
    pub fn api(self, kind: Kind) -> Api<DynamicObject> {
        kind.api(&self.world.cluster, self.name)
    }

    /// Creates an object, and returns it as stored.
    pub async fn create(self, kind: Kind, name: &str, fields: Value) -> Value {
        let created = self
            .api(kind)
            .create(&Default::default(), &kind.object(name, fields))
            .await;
        json!(created.unwrap())
    }

    /// The object, if it exists.
    pub async fn get(self, kind: Kind, name: &str) -> Option<Value> {
        self.api(kind)
            .get_opt(name)
            .await
            .unwrap()
            .map(|it| json!(it))
    }

    /// Every object of one kind.
    pub async fn list(self, kind: Kind) -> Vec<Value> {
        let all = self.api(kind).list(&ListParams::default()).await.unwrap();
        all.iter().map(|it| json!(it)).collect()
    }

    /// Sends a merge patch.
    pub async fn patch(self, kind: Kind, name: &str, patch: Value) {
        self.api(kind)
            .patch(name, &Default::default(), &Patch::Merge(patch))
            .await
            .unwrap();
    }

    /// Merges `status` into the status.
    pub async fn set_status(self, kind: Kind, name: &str, status: Value) {
        let patch = Patch::Merge(json!({"status": status}));
        self.api(kind)
            .patch_status(name, &Default::default(), &patch)
            .await
            .unwrap();
    }

    /// Asks for an object to be deleted.
    pub async fn delete(self, kind: Kind, name: &str) {
        self.api(kind)
            .delete(name, &Default::default())
            .await
            .unwrap();
    }

    /// Waits until the object exists and is `so`.
    pub async fn until(self, kind: Kind, name: &str, so: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} {}/{name}", kind.2, self.name), async || {
            let mut object = self.get(kind, name).await.ok_or("absent")?;
            object["metadata"]["managedFields"].take();
            if so(&object) {
                Ok(object)
            } else {
                Err(object.to_string())
            }
        })
        .await
    }

    /// Waits until the object does not exist.
    pub async fn gone(self, kind: Kind, name: &str) {
        let what = format!("{} {}/{name} to go", kind.2, self.name);
        until(&what, async || self.get(kind, name).await.is_none()).await;
    }

    /// Waits for an Event with this reason whose note has `words`.
    pub async fn event(self, reason: &str, words: &str) {
        let fits =
            |it: &Value| it["reason"] == reason && it["message"].as_str().unwrap().contains(words);
        until(&format!("an Event {reason}"), async || {
            self.list(EVENT).await.iter().any(fits)
        })
        .await;
    }

    /// Creates a PullSubscription on the namespace's topic, with these fields in its spec.
    pub async fn pull(self, name: &str, spec: Value) -> Pull<'a> {
        let mut object = pull_subscription(self.name);
        json_patch::merge(&mut object["spec"], &spec);
        self.handle(&self.create(PULL, name, object).await)
    }

    /// A stored PullSubscription. Its children's names are right unless they had to be shortened.
    pub fn handle(self, object: &Value) -> Pull<'a> {
        let metadata = &object["metadata"];
        let [name, uid] = ["name", "uid"].map(|key| metadata[key].as_str().unwrap().to_owned());
        let prefix = match metadata["labels"].get("events.cloud.google.com/source-name") {
            Some(_) => "cre-src",
            None => "cre-ps",
        };
        let id = format!("{prefix}_{}_{name}_{uid}", self.name);
        Pull {
            space: self,
            workload: format!("{prefix}-{name}-{uid}"),
            subscription: format!("projects/acme/subscriptions/{id}"),
            id,
            name,
            uid,
        }
    }
}

/// A PullSubscription, and the names of its children.
pub struct Pull<'a> {
    /// Its namespace.
    pub space: Space<'a>,
    /// Its name.
    pub name: String,
    /// Its uid.
    pub uid: String,
    /// The name of its Deployment and of KEDA's objects.
    pub workload: String,
    /// The ID of its own subscription.
    pub id: String,
    /// The full name of that subscription.
    pub subscription: String,
}

impl Pull<'_> {
    /// Waits until it is Ready at its current generation.
    pub async fn ready(&self) -> Value {
        self.reports("Ready", "True", &[]).await
    }

    /// Waits until, at the current generation, a condition has `status` and all of `words`.
    pub async fn reports(&self, type_: &str, status: &str, words: &[&str]) -> Value {
        let fits = |object: &Value| {
            let condition = condition(object, type_);
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && condition["status"] == status
                && words
                    .iter()
                    .all(|word| condition.to_string().contains(word))
        };
        self.space.until(PULL, &self.name, fits).await
    }

    /// Merges `spec` into its spec.
    pub async fn edit(&self, spec: Value) {
        self.space
            .patch(PULL, &self.name, json!({"spec": spec}))
            .await;
    }

    /// Sets one annotation.
    pub async fn annotate(&self, key: &str, value: &str) {
        self.space
            .patch(
                PULL,
                &self.name,
                json!({"metadata": {"annotations": {key: value}}}),
            )
            .await;
    }

    /// Waits until the child of this kind is `so`.
    pub async fn child(&self, kind: Kind, so: impl Fn(&Value) -> bool) -> Value {
        self.space.until(kind, &self.workload, so).await
    }

    /// Waits until its Deployment gives the variable `name` this value.
    pub async fn adapter_gets(&self, name: &str, value: &str) -> Value {
        self.child(DEPLOYMENT, |it| variable(it, name) == value)
            .await
    }

    /// Scales the adapter, as KEDA would.
    pub async fn scale(&self, replicas: i32) {
        self.space
            .patch(
                DEPLOYMENT,
                &self.workload,
                json!({"spec": {"replicas": replicas}}),
            )
            .await;
    }

    /// Its own subscription, as the emulator has it.
    pub async fn live(&self) -> Option<Value> {
        self.space.world.emulator.get(&self.subscription).await
    }

    /// Deletes it, and waits until it is gone.
    pub async fn delete(&self) {
        self.space.delete(PULL, &self.name).await;
        self.space.gone(PULL, &self.name).await;
    }
}

/// A variable of a Deployment's adapter, or `""`.
pub fn variable<'a>(deployment: &'a Value, name: &str) -> &'a str {
    let variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"].as_array();
    let found = variables
        .into_iter()
        .flatten()
        .find(|it| it["name"] == name);
    found
        .and_then(|it| it["value"].as_str())
        .unwrap_or_default()
}
