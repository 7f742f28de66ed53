//! Reads the Events of a child, for the causes that the kubelet and KEDA give nowhere else.

use std::cmp::Reverse;

use k8s_openapi::api::core::v1::Event;
use kube::Api;
use kube::api::ListParams;

use super::cache::version;
use super::pass::Pass;
use crate::telemetry::logging::chain;

impl Pass<'_> {
    /// The messages of the Events with this reason about `name`, newest first. They only add
    /// detail, so a failure to read them is logged and gives none.
    pub(super) async fn event_messages(&self, name: &str, reason: &str) -> Vec<String> {
        let api = Api::<Event>::namespaced(self.run.context.client(), self.namespace);
        let about = format!("involvedObject.name={name},reason={reason}");
        let mut events = match api.list(&ListParams::default().fields(&about)).await {
            Ok(list) => list.items,
            Err(error) => {
                tracing::warn!(error = chain(&error), about, "cannot read Events");
                Vec::new()
            }
        };
        events.sort_by_key(|event| Reverse(version(&event.metadata)));
        events.into_iter().filter_map(|it| it.message).collect()
    }
}
