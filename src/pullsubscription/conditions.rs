//! The types of a PullSubscription's conditions, which the controller writes and `status` reads.

/// Sums up the others.
pub const READY: &str = "Ready";
/// The Workload Identity binding is in place.
pub const IDENTITY: &str = "WorkloadIdentityConfigured";
/// The sink has an address.
pub const SINK: &str = "SinkProvided";
/// The transformer has an address.
pub const TRANSFORMER: &str = "TransformerProvided";
/// The Pub/Sub subscription exists.
pub const SUBSCRIBED: &str = "Subscribed";
/// The adapter runs, or is rightly at zero.
pub const DEPLOYED: &str = "Deployed";
/// KEDA can scale the adapter.
pub const SCALED: &str = "ScaledObjectReady";
/// A published message wakes the adapter at once.
pub const FAST_WAKE: &str = "FastWake";

/// The reason that a Deployment gives while its first pod starts, which `Deployed` and `Ready` repeat.
pub const STARTING: &str = "MinimumReplicasUnavailable";
