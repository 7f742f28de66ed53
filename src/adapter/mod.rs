//! The receive adapter: streams a subscription to its sink as CloudEvents.
