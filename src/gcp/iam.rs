//! Who may act as a Google service account through Workload Identity.
