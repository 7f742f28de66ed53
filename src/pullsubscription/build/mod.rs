//! The names and manifests of a PullSubscription's children.
