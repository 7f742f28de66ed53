//! Tidegate: a Kubernetes admission server and controller for Pub/Sub workloads.
//!
//! Dependencies point one way, from the top of this list to the bottom:
//!
//! - [`cli`], [`serve`]: wiring only.
//! - [`admission`], [`controllers`], [`adapter`]: I/O at the edge, decisions in pure functions.
//! - [`labels`], [`pullsubscription`], [`options`], [`health`]: the rules. Plain data goes in, a
//!   verdict or a manifest comes out.
//! - [`manager`], [`tls`], [`gcp`], [`telemetry`]: services.
//! - [`verdict`], [`suggest`], [`duration`], [`lifecycle`], [`listen`], [`watch`]: small parts that
//!   the rest share.

pub mod adapter;
pub mod admission;
pub mod cli;
pub mod cloudevents;
pub mod controllers;
pub mod duration;
pub mod gcp;
pub mod health;
pub mod labels;
pub mod lifecycle;
pub mod listen;
pub mod manager;
pub mod manifests;
pub mod options;
pub mod pullsubscription;
pub mod serve;
pub mod subresources;
pub mod suggest;
pub mod telemetry;
pub mod tls;
pub mod verdict;
pub mod watch;
