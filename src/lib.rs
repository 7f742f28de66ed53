//! Tidegate: a Kubernetes admission server and controller for Pub/Sub workloads.
//!
//! [`cli::main`] runs the program, with any controllers that you add to [`manager::Registry`] and any
//! kinds that you add to [`health::Kinds`]. [`labels`] has the stamps and their selectors.
//! `docs/architecture.md` shows the layers.

pub mod adapter;
pub mod admission;
mod api_client;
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
