//! The command line, run as a program, and the two controllers that share its rules.

mod agreement;
mod check;
mod controllers;
mod fixtures;
mod knative;
mod manifests;
mod program;
mod proxy;
mod status;
mod stored;
mod subresources;
mod terminal;
