//! The ScaledObject, and the TriggerAuthentication with which KEDA reads the backlog.

use serde_json::{Value, json};

use super::Plan;
use crate::labels::{CONTROLLER, GENERATION};

/// The group and version of KEDA's kinds.
pub const KEDA_API_VERSION: &str = "keda.sh/v1alpha1";
/// The label that ties KEDA's objects to a PullSubscription.
pub const SCALER_LABEL: &str = "events.cloud.google.com/ps-name";

impl Plan<'_> {
    /// The TriggerAuthentication, unless the admin named one for the whole cluster.
    pub fn trigger_authentication(&self) -> Option<Value> {
        if self.install.cluster_trigger_authentication.is_some() {
            return None;
        }
        let spec = match self.spec.secret {
            Some(secret) => json!({"secretTargetRef": [{
                "parameter": "GoogleApplicationCredentials",
                "name": secret.name,
                "key": secret.key,
            }]}),
            None => json!({"podIdentity": {"provider": "gcp"}}),
        };
        Some(self.keda_object("TriggerAuthentication", spec))
    }

    /// The ScaledObject.
    pub fn scaled_object(&self) -> Value {
        let scaling = self.spec.scaling;
        let authentication = match &self.install.cluster_trigger_authentication {
            Some(name) => json!({"name": name, "kind": "ClusterTriggerAuthentication"}),
            None => json!({"name": self.workload}),
        };
        let base = self.install.monitoring_url.trim_end_matches('/');
        let server = format!(
            "{base}/v1/projects/{}/location/global/prometheus",
            self.project
        );
        let mut spec = json!({
            "scaleTargetRef": {"name": self.workload},
            "minReplicaCount": self.min_scale,
            "maxReplicaCount": scaling.max_scale,
            // Without it, KEDA stops a new adapter at once.
            "initialCooldownPeriod": scaling.cooldown_period,
            "fallback": {"failureThreshold": 3, "replicas": 1, "behavior": "currentReplicasIfHigher"},
            // KEDA's own name for the HPA would be too long.
            "advanced": {"horizontalPodAutoscalerConfig": {"name": self.workload}},
            "triggers": [{
                "type": "prometheus",
                "name": "backlog",
                "metricType": "AverageValue",
                "authenticationRef": authentication,
                "metadata": {
                    "serverAddress": server,
                    "query": backlog_query(self.project, self.subscription),
                    "threshold": scaling.subscription_size.to_string(),
                    "activationThreshold": "0",
                    "ignoreNullValues": "true",
                },
            }],
        });
        // These govern only the way to and from zero, and KEDA warns of them otherwise.
        if self.min_scale == 0 {
            spec["pollingInterval"] = scaling.polling_interval.into();
            spec["cooldownPeriod"] = scaling.cooldown_period.into();
        }
        let mut object = self.keda_object("ScaledObject", spec);
        // The HPA is the ScaledObject's child, so it must not inherit this stamp.
        object["metadata"]["annotations"] = json!({"scaledobject.keda.sh/hpa-excluded-labels": format!("{CONTROLLER},{GENERATION}")});
        object
    }

    fn keda_object(&self, kind: &str, spec: Value) -> Value {
        let labels = [
            ("deploymentName".to_owned(), self.workload.to_owned()),
            (SCALER_LABEL.to_owned(), self.name_label()),
        ];
        json!({
            "apiVersion": KEDA_API_VERSION,
            "kind": kind,
            "metadata": self.metadata(labels.into()),
            "spec": spec,
        })
    }
}

/// `max` ensures one series, and `last_over_time` carries a known backlog over a gap in the data.
fn backlog_query(project: &str, subscription: &str) -> String {
    // The label holds the project's ID, so a number would match nothing. The URL still scopes it.
    let project = match super::subscription::is_project_number(project) {
        true => String::new(),
        false => format!(r#""project_id"={project:?},"#),
    };
    format!(
        r#"max(last_over_time({{"__name__"="pubsub.googleapis.com/subscription/num_undelivered_messages","monitored_resource"="pubsub_subscription",{project}"subscription_id"={subscription:?}}}[1h]))"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_query_names_a_project_only_by_its_id() {
        let by_id = backlog_query("acme", "orders");
        assert!(by_id.ends_with(r#","project_id"="acme","subscription_id"="orders"}[1h]))"#));
        assert!(!backlog_query("123456", "orders").contains("123456"));
    }
}
