//! The PullSubscription: its type, its rules, and the children it asks for. No I/O.

pub mod annotations;
pub mod auth;
pub mod build;
pub mod conditions;
pub mod crd;
pub mod defaults;
mod destination;
mod ids;
mod spec;
mod status;
mod update;
mod validate;

pub use destination::Target;
pub use ids::{Topic, is_dns_name, is_project};
pub use spec::*;
pub use status::*;
pub use update::judge;
pub use validate::{DeadLetter, DeletionPolicy, SecretKey, Validated, ValidatedDelivery, validate};

/// The API group, kept from knative-gcp so that its objects are taken over in place.
pub const GROUP: &str = "internal.events.cloud.google.com";
/// The kind.
pub const KIND: &str = "PullSubscription";
/// The resource with its group: the name of the CRD, and of the finalizer.
pub const RESOURCE: &str = "pullsubscriptions.internal.events.cloud.google.com";
