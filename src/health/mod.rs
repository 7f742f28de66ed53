//! The health of workloads.
