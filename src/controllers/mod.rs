//! Tidegate's own controllers.
