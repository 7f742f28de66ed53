//! The adapter's Deployment.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Plan;
use super::names::{Origin, identity};
use crate::duration::from_std;
use crate::pullsubscription::RESOURCE;

/// The label that ties a Deployment and its pods to a PullSubscription.
pub const ADAPTER_LABEL: &str = "internal.events.cloud.google.com/pullsubscription";
/// The name of the adapter's container.
pub const ADAPTER_CONTAINER: &str = "receive-adapter";
/// The variable that gives the adapter its transformer.
pub const TRANSFORMER_URI: &str = "TRANSFORMER_URI";

const CONTROLLER_LABEL: &str = "internal.events.cloud.google.com/controller";
const CONTROLLER: &str = "cloud-run-events-pubsub-keda-pullsubscription-controller";
const CHANNEL_METRICS_LABEL: &str = "events.cloud.google.com/channel";
const KEY_VOLUME: &str = "google-cloud-key";
const KEY_DIRECTORY: &str = "/var/secrets/google";
/// Annotations that tools read as instructions about the very object that carries them.
const NOT_COPIED: [&str; 3] = [
    "kubectl.kubernetes.io/",
    "deployment.kubernetes.io/",
    "tidegate.dev/",
];

impl Plan<'_> {
    /// The Deployment, without `replicas`, which is KEDA's. A selector cannot change, so pass that
    /// of the live Deployment if there is one.
    pub fn deployment(&self, live_selector: Option<&Value>) -> Value {
        let mut labels = BTreeMap::from([
            (ADAPTER_LABEL.to_owned(), self.name_label()),
            (CONTROLLER_LABEL.to_owned(), CONTROLLER.to_owned()),
        ]);
        let selector = live_selector.cloned();
        let selector = selector.unwrap_or_else(|| json!({"matchLabels": labels}));
        for (key, value) in selector["matchLabels"].as_object().into_iter().flatten() {
            labels.insert(key.clone(), value.as_str().unwrap_or_default().to_owned());
        }
        let annotations: BTreeMap<_, _> = (self.owner.annotations.iter().flatten())
            .filter(|(key, _)| !NOT_COPIED.iter().any(|prefix| key.starts_with(prefix)))
            .collect();
        let mut metadata = self.metadata(labels.clone());
        metadata["annotations"] = json!(annotations);
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {
                "selector": selector,
                "template": {"metadata": {"labels": labels}, "spec": self.pod()},
            },
        })
    }

    /// Meets the `restricted` Pod Security Standard.
    fn pod(&self) -> Value {
        let probe = |path, period| {
            json!({
                "httpGet": {"path": path, "port": "metrics"},
                "periodSeconds": period,
                "timeoutSeconds": 5,
            })
        };
        let mut pod = json!({
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": ADAPTER_CONTAINER,
                "image": self.install.image,
                "args": ["adapter"],
                "env": self.environment(),
                "ports": [{"name": "metrics", "containerPort": 9090, "protocol": "TCP"}],
                "resources": {
                    "requests": {"cpu": "400m", "memory": "50Mi"},
                    "limits": {"cpu": "500m", "memory": "600Mi"},
                },
                "livenessProbe": probe("/healthz", 15),
                "readinessProbe": probe("/readyz", 2),
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
        });
        if let Some(account) = self.spec.service_account {
            pod["serviceAccountName"] = account.into();
            // Left unowned, this old alias would bring the name back once it is removed.
            pod["serviceAccount"] = account.into();
        }
        if let Some(secret) = self.spec.secret {
            let source = json!({"secretName": secret.name, "optional": secret.optional});
            pod["volumes"] = json!([{"name": KEY_VOLUME, "secret": source}]);
            pod["containers"][0]["volumeMounts"] =
                json!([{"name": KEY_VOLUME, "mountPath": KEY_DIRECTORY, "readOnly": true}]);
        }
        pod
    }

    fn environment(&self) -> Vec<Value> {
        let spec = self.spec;
        let [namespace, name, _] = identity(self.owner);
        let annotation = |key: &str| Some(self.owner.annotations.as_ref()?.get(key)?.as_str());
        let topic = match spec.topic.project {
            Some(_) => spec.topic.name(self.project),
            None => spec.topic.id.to_owned(),
        };
        let converter = spec.adapter_type.unwrap_or(match Origin::of(self.owner) {
            Origin::User => "pubsub_pull",
            Origin::Source | Origin::Channel => "",
        });
        let extensions = match spec.extensions.is_empty() {
            true => String::new(),
            false => BASE64_STANDARD.encode(json!(spec.extensions).to_string()),
        };
        let component = match &self.owner.labels {
            Some(labels) if labels.contains_key(CHANNEL_METRICS_LABEL) => "channel",
            _ => "source",
        };
        let auth_type = match spec.service_account {
            Some(_) => "workload-identity-gsa",
            None => "secret",
        };
        let mut variables = Vec::from(
            [
                ("PROJECT_ID", self.project),
                ("PUBSUB_TOPIC_ID", &topic),
                ("PUBSUB_SUBSCRIPTION_ID", self.subscription),
                ("SINK_URI", self.sink),
                (TRANSFORMER_URI, self.transformer.unwrap_or_default()),
                ("ADAPTER_TYPE", converter),
                ("K_CE_EXTENSIONS", &extensions),
                (
                    "K_METRICS_CONFIG",
                    &json!({"component": component}).to_string(),
                ),
                ("K_LOGGING_CONFIG", &self.telemetry.logging),
                ("K_TRACING_CONFIG", &self.telemetry.tracing),
                ("NAME", annotation("metrics-resource-name").unwrap_or(name)),
                ("NAMESPACE", namespace),
                (
                    "RESOURCE_GROUP",
                    annotation("metrics-resource-group").unwrap_or(RESOURCE),
                ),
                ("METRICS_DOMAIN", "cloud.google.com/events"),
                ("K_GCP_AUTH_TYPE", auth_type),
                ("ACK_DEADLINE", &from_std(spec.ack_deadline).to_string()),
                (
                    "DELIVERY_TIMEOUT",
                    &from_std(spec.delivery.timeout).to_string(),
                ),
                (
                    "DELIVERY_CONCURRENCY",
                    &spec.delivery.concurrency.to_string(),
                ),
                ("ORDERED", &spec.ordered.to_string()),
            ]
            .map(|(name, value)| variable(name, value)),
        );
        if let Some(secret) = spec.secret {
            let file = format!("{KEY_DIRECTORY}/{}", secret.key);
            variables.push(variable("GOOGLE_APPLICATION_CREDENTIALS", &file));
        }
        if let Some(host) = &self.install.emulator_host {
            variables.push(variable("PUBSUB_EMULATOR_HOST", host));
        }
        variables
    }
}

/// A variable as the API server stores it, which the adapter receives exactly as `value`.
fn variable(name: &str, value: &str) -> Value {
    if value.is_empty() {
        json!({"name": name})
    } else if value.contains("$(") || value.contains("$$") {
        // The kubelet expands `$(NAME)`, and reads `$$` as `$`.
        json!({"name": name, "value": value.replace('$', "$$")})
    } else {
        json!({"name": name, "value": value})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubelet_expands_nothing_in_a_value() {
        let stored = |value| variable("A", value)["value"].clone();
        assert_eq!(stored("http://a/$(NAME)/$$"), "http://a/$$(NAME)/$$$$");
        assert_eq!(stored("http://a/$metadata"), "http://a/$metadata");
    }
}
