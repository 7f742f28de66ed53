//! Pub/Sub's admin calls, kept inside its quota.
