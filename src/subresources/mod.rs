//! An owner's children by stamp, and the pruning of outdated ones.
//!
//! [`Child`] and [`plan`] decide and do no I/O. [`find`], [`delete`] and [`Discovery`] call the API
//! server. The `subresources` command and the pruner controller share all of it.

mod child;
mod cluster;
mod discovery;
mod guards;

pub use child::{Child, Standing};
pub use cluster::{Deletion, api, delete, find, paged};
pub use discovery::{Discovery, Served, UnknownKind};
pub use guards::{Hold, Plan, Refusal, plan};
