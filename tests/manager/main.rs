//! The controller manager and its options, the former on a real control plane.
//!
//! Some tests run `examples/custom_controller.rs`, which a plain `cargo test` builds. To run only
//! these, use `cargo build --example custom_controller && cargo test --test manager`.

mod command_line;
mod configmaps;
mod election;
mod kubeadm;
mod live_options;
mod migration;
mod stage;
mod supervision;
