//! The registry of workload kinds, which programs built on this crate extend.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::core::ApiResource;
use serde_json::Value;

use super::{Pod, Report, Unreadable, View, deployment, knative, pullsubscription};

/// The health rule of one namespaced kind.
///
/// ```
/// use kube::core::{ApiResource, GroupVersionKind};
/// use serde_json::Value;
/// use tidegate::health::{Health, Kinds, Pod, Report, Unreadable, View, Workload};
///
/// struct Cache;
///
/// impl Workload for Cache {
///     fn resource(&self) -> ApiResource {
///         ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Cache"))
///     }
///
///     fn pods(&self, cache: &Value, view: &View) -> Result<Vec<Pod>, Unreadable> {
///         let field = |name| cache["metadata"][name].as_str().unwrap_or_default();
///         view.pods(field("namespace"), &format!("example.com/cache={}", field("name")))
///     }
///
///     fn health(&self, cache: &Value, view: &View) -> Result<Report, Unreadable> {
///         Ok(match self.pods(cache, view)?.iter().any(Pod::is_ready) {
///             true => Health::Healthy.because("Serving", "a pod is ready"),
///             false => Health::Progressing.because("Starting", "no pod is ready"),
///         })
///     }
/// }
///
/// let kinds = Kinds::builtin().with(Cache);
/// assert!(kinds.target("example.com", "Cache", "shop", "sessions").is_some());
/// ```
pub trait Workload: Send + Sync {
    /// The kind, and the version in which its objects are given to the other methods.
    fn resource(&self) -> ApiResource;

    /// The pods that do this object's work.
    fn pods(&self, object: &Value, view: &View) -> Result<Vec<Pod>, Unreadable>;

    /// How this object is. An error is reported as Unknown.
    fn health(&self, object: &Value, view: &View) -> Result<Report, Unreadable>;
}

/// Health rules by group and kind.
#[derive(Clone)]
pub struct Kinds(BTreeMap<(String, String), Arc<dyn Workload>>);

/// One object of a kind that has a rule.
#[derive(Clone)]
pub struct Target {
    pub(super) workload: Arc<dyn Workload>,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Target {
    /// The named object, to be judged by `workload`.
    pub fn new(workload: impl Workload + 'static, namespace: &str, name: &str) -> Self {
        Self {
            workload: Arc::new(workload),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl Kinds {
    /// Knative Service, Deployment and PullSubscription.
    pub fn builtin() -> Self {
        Self(BTreeMap::new())
            .with(knative::KnativeService)
            .with(deployment::Deployment)
            .with(pullsubscription::Chain)
    }

    /// Adds a kind, or replaces its rule.
    #[must_use]
    pub fn with(mut self, workload: impl Workload + 'static) -> Self {
        let ApiResource { group, kind, .. } = workload.resource();
        self.0.insert((group, kind), Arc::new(workload));
        self
    }

    /// The kinds that have a rule, by group and kind.
    pub fn resources(&self) -> impl Iterator<Item = ApiResource> {
        self.0.values().map(|workload| workload.resource())
    }

    /// The named object, or `None` if its kind has no rule.
    pub fn target(&self, group: &str, kind: &str, namespace: &str, name: &str) -> Option<Target> {
        Some(Target {
            workload: self.0.get(&(group.to_owned(), kind.to_owned()))?.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }
}
