//! The CustomResourceDefinition, generated from the Rust type. The chart holds a copy.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceConversion, CustomResourceDefinition,
};
use kube::{CustomResourceExt, ResourceExt};

use super::PullSubscription;

/// The CRD as the chart installs it.
pub fn definition() -> CustomResourceDefinition {
    let mut crd = PullSubscription::crd();
    let pair = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
    crd.labels_mut().extend(
        [
            ("events.cloud.google.com/crd-install", "true"),
            ("events.cloud.google.com/release", env!("CARGO_PKG_VERSION")),
        ]
        .map(pair),
    );
    // Deleting the CRD would delete every object, and so every backlog.
    crd.annotations_mut()
        .extend([pair(("helm.sh/resource-policy", "keep"))]);
    crd.spec.conversion = Some(CustomResourceConversion {
        strategy: "None".to_owned(),
        webhook: None,
    });
    crd
}
