//! Google Cloud's APIs, with no knowledge of Tidegate's rules.

mod connection;
mod credentials;
mod metadata;

pub use connection::{Connection, IAM_EMULATOR_HOST, PUBSUB_EMULATOR_HOST};
pub use metadata::{MetadataError, metadata_project};
