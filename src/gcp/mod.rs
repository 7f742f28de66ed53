//! Google Cloud's APIs, with no knowledge of Tidegate's rules.

pub mod admin;
mod connection;
mod credentials;
pub mod iam;
mod metadata;
pub mod subscriptions;

pub use connection::Connection;
pub use metadata::{MetadataError, metadata_project};
