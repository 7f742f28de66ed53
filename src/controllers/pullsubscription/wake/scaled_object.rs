//! What a ScaledObject asks of the fast path, and the edits that hold and release it. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

pub(super) const FORCE: &str = "autoscaling.keda.sh/force-activation";
pub(super) const PAUSED: &str = "autoscaling.keda.sh/paused";
pub(super) const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
const PAUSED_SCALE_OUT: &str = "autoscaling.keda.sh/paused-scale-out";
/// Marks a forced activation as Tidegate's.
pub(super) const HELD: &str = "tidegate.dev/held";
/// KEDA reads this as it does "true". The capital shows when a user forces activation during a
/// hold, which would otherwise change nothing and be removed with it.
const FORCED_BY_TIDEGATE: &str = "True";

/// Annotations to set, or with `None` to remove. Empty when there is nothing to write.
pub(super) type Edit = BTreeMap<&'static str, Option<&'static str>>;

/// The parts of a ScaledObject that matter here.
#[derive(Clone, Debug, Default)]
pub(super) struct ScaledObject {
    pub annotations: BTreeMap<String, String>,
    pub reaches_zero: bool,
    pub polling_interval: Duration,
}

impl ScaledObject {
    pub fn of(manifest: &Value) -> Self {
        let (annotations, spec) = (&manifest["metadata"]["annotations"], &manifest["spec"]);
        Self {
            annotations: BTreeMap::deserialize(annotations).unwrap_or_default(),
            reaches_zero: spec["minReplicaCount"] == 0,
            polling_interval: Duration::from_secs(spec["pollingInterval"].as_u64().unwrap_or(0)),
        }
    }

    /// Whether KEDA itself would not start a replica.
    pub fn is_paused(&self) -> bool {
        self.annotations.contains_key(PAUSED_REPLICAS)
            || self.is_true(PAUSED)
            || self.is_true(PAUSED_SCALE_OUT)
    }

    pub fn is_forced(&self) -> bool {
        self.is_true(FORCE)
    }

    pub fn is_held(&self) -> bool {
        self.annotations.contains_key(HELD)
    }

    pub fn hold(&self) -> Edit {
        match self.is_forced() || self.is_paused() {
            true => Edit::new(),
            false => [(FORCE, Some(FORCED_BY_TIDEGATE)), (HELD, Some("true"))].into(),
        }
    }

    pub fn release(&self) -> Edit {
        match self.annotations.get(FORCE).map(String::as_str) {
            _ if !self.is_held() => Edit::new(),
            Some(FORCED_BY_TIDEGATE) => [(FORCE, None), (HELD, None)].into(),
            _ => [(HELD, None)].into(),
        }
    }

    /// KEDA takes for true whatever Go does not parse as false.
    fn is_true(&self, key: &str) -> bool {
        let is_false = |value| matches!(value, "0" | "f" | "F" | "false" | "False" | "FALSE");
        self.annotations
            .get(key)
            .is_some_and(|value| !is_false(value))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn annotated(annotations: Value) -> ScaledObject {
        ScaledObject::of(&json!({"metadata": {"annotations": annotations}}))
    }

    #[test]
    fn a_pause_is_read_as_keda_reads_it() {
        for (annotations, paused) in [
            (json!(null), false),
            (json!({PAUSED: "true"}), true),
            (json!({PAUSED: "False"}), false),
            (json!({PAUSED: "no"}), true),
            (json!({PAUSED: "false", PAUSED_REPLICAS: "0"}), true),
            (json!({PAUSED_SCALE_OUT: ""}), true),
            (
                json!({"autoscaling.keda.sh/paused-scale-in": "true"}),
                false,
            ),
        ] {
            let scaled_object = annotated(annotations);
            assert_eq!(scaled_object.is_paused(), paused, "{scaled_object:?}");
            assert_eq!(scaled_object.hold().is_empty(), paused, "{scaled_object:?}");
        }
    }

    #[test]
    fn only_tidegates_own_activation_is_removed() {
        let removed = |annotations| Vec::from_iter(annotated(annotations).release().into_keys());
        assert_eq!(
            removed(json!(ScaledObject::default().hold())),
            [FORCE, HELD]
        );
        assert_eq!(removed(json!({FORCE: "true", HELD: "true"})), [HELD]);
        assert_eq!(removed(json!({FORCE: FORCED_BY_TIDEGATE})), [""; 0]);
        assert!(annotated(json!({FORCE: "true"})).hold().is_empty());
    }
}
