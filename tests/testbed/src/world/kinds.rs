//! The kinds that the tests handle, and definitions for those that the cluster lacks.

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

use crate::Cluster;

/// A group, a version and a kind whose plural is regular.
#[derive(Clone, Copy, Debug)]
pub struct Kind(pub &'static str, pub &'static str, pub &'static str);

/// Tidegate's own kind.
pub const PULL: Kind = Kind("internal.events.cloud.google.com", "v1", "PullSubscription");
/// A Deployment.
pub const DEPLOYMENT: Kind = Kind("apps", "v1", "Deployment");
/// KEDA's ScaledObject.
pub const SCALED_OBJECT: Kind = Kind("keda.sh", "v1alpha1", "ScaledObject");
/// KEDA's TriggerAuthentication.
pub const AUTHENTICATION: Kind = Kind("keda.sh", "v1alpha1", "TriggerAuthentication");
/// A ConfigMap.
pub const CONFIG_MAP: Kind = Kind("", "v1", "ConfigMap");
/// A Namespace.
pub const NAMESPACES: Kind = Kind("", "v1", "Namespace");
/// A ServiceAccount.
pub const ACCOUNT: Kind = Kind("", "v1", "ServiceAccount");
/// An Event, in its older form.
pub const EVENT: Kind = Kind("", "v1", "Event");
/// A Pod.
pub const POD: Kind = Kind("", "v1", "Pod");

impl Kind {
    /// The kind as kube knows it.
    pub fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(self.0, self.1, self.2))
    }

    /// Its objects in `namespace`; with `""`, in all or in none.
    pub fn api(self, cluster: &Cluster, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(cluster.client.clone(), &self.resource()),
            _ => Api::namespaced_with(cluster.client.clone(), namespace, &self.resource()),
        }
    }

    /// `fields` as an object of this kind.
    pub fn object(self, name: &str, mut fields: Value) -> DynamicObject {
        fields["apiVersion"] = self.resource().api_version.into();
        fields["kind"] = self.2.into();
        fields["metadata"]["name"] = name.into();
        serde_json::from_value(fields).unwrap()
    }

    /// A CRD that admits any fields.
    pub fn definition(self) -> Value {
        let plural = self.resource().plural;
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{}", self.0)},
            "spec": {
                "group": self.0,
                "scope": "Namespaced",
                "names": {"kind": self.2, "plural": plural},
                "versions": [{
                    "name": self.1,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                }],
            },
        })
    }

    /// Installs the real CRD if the test data has it as `file`, or else one that admits anything.
    pub async fn install(self, cluster: &Cluster, file: Option<&str>) {
        let definition = match file.and_then(crate::shared_data) {
            Some(file) => std::fs::read_to_string(file).unwrap(),
            None => self.definition().to_string(),
        };
        cluster.apply(&definition).unwrap();
        cluster
            .api(&self.resource().api_version, self.2, "default")
            .await;
    }
}

/// Installs the CRDs of KEDA's that Tidegate writes to, and no operator.
pub async fn install_keda(cluster: &Cluster) {
    for kind in [AUTHENTICATION, SCALED_OBJECT] {
        let file = format!("keda/keda.sh_{}.yaml", kind.resource().plural);
        kind.install(cluster, Some(&file)).await;
    }
}

/// The fields of a PullSubscription of the KEDA class.
pub fn pull_subscription(topic: &str) -> Value {
    json!({
        "metadata": {"annotations": {"autoscaling.knative.dev/class": "keda.autoscaling.knative.dev"}},
        "spec": {"topic": topic, "sink": {"uri": "http://sink.example/"}},
    })
}

/// The condition of this type, or null.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|it| it["type"] == type_)
        .unwrap_or(&Value::Null)
}
