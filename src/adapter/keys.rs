//! The queues of ordering keys. A key has one for as long as a task is working through it.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;

pub(super) struct Keys<T>(Mutex<HashMap<String, VecDeque<T>>>);

impl<T> Default for Keys<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Keys<T> {
    /// Queues `item` if `key` is busy. Otherwise gives it back, and the caller now works `key`.
    pub fn join(&self, key: &str, item: T) -> Option<T> {
        let mut keys = self.0.lock();
        if let Some(queue) = keys.get_mut(key) {
            queue.push_back(item);
            return None;
        }
        keys.insert(key.to_owned(), VecDeque::new());
        Some(item)
    }

    /// The next item of `key`. With none left, the caller no longer works it.
    pub fn next(&self, key: &str) -> Option<T> {
        let mut keys = self.0.lock();
        let next = keys.get_mut(key).and_then(VecDeque::pop_front);
        if next.is_none() {
            keys.remove(key);
        }
        next
    }

    /// Everything that waits on `key`, which the caller goes on working.
    pub fn take_waiting(&self, key: &str) -> VecDeque<T> {
        let mut keys = self.0.lock();
        keys.get_mut(key).map_or_default(std::mem::take)
    }
}
