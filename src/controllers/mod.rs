//! Tidegate's own controllers.

mod pruner;
mod pullsubscription;
mod sink_health;

use crate::manager::Registry;

/// The built-in controllers. Another program can register its own beside them.
pub fn registry() -> Registry {
    let mut registry = Registry::new();
    let controllers = [
        pullsubscription::registration(),
        sink_health::registration(),
        pruner::registration(),
    ];
    for controller in controllers {
        registry
            .register(controller)
            .expect("the built-in names and flags are distinct");
    }
    registry
}
