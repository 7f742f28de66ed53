//! The right to act, which ends when it is revoked or its deadline passes. No I/O.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// A term of leadership, or one run of a controller inside it. Once over, it never holds again.
#[derive(Clone, Default)]
pub(super) struct Term(Arc<State>);

#[derive(Default)]
struct State {
    parent: Option<Term>,
    deadline: Mutex<Option<Instant>>,
    over: CancellationToken,
}

impl Term {
    /// A term that ends with this one, if not before.
    pub fn child(&self) -> Self {
        Self(Arc::new(State {
            parent: Some(self.clone()),
            deadline: Mutex::default(),
            over: self.0.over.child_token(),
        }))
    }

    /// Whether work may go on. This reads the clock and does not rely on a timer: when a frozen
    /// process resumes, any task may run before the one that would have ended the term.
    pub fn holds(&self) -> bool {
        let deadline = *self.0.deadline.lock();
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.end();
        }
        self.0.parent.as_ref().is_none_or(Term::holds) && !self.0.over.is_cancelled()
    }

    /// Moves the deadline, unless it has passed already.
    pub fn extend(&self, until: Instant) {
        if self.holds() {
            *self.0.deadline.lock() = Some(until);
        }
    }

    pub fn end(&self) {
        self.0.over.cancel();
    }

    pub fn over(&self) -> &CancellationToken {
        &self.0.over
    }

    /// Runs `work`, which takes no further step once the term is over.
    pub async fn run<F: Future>(&self, work: F) -> Option<F::Output> {
        let mut work = pin!(work);
        let fenced = poll_fn(|cx| {
            if self.holds() {
                work.as_mut().poll(cx)
            } else {
                Poll::Pending
            }
        });
        self.0.over.run_until_cancelled(fenced).await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn work_takes_no_step_after_a_deadline_that_no_timer_has_noticed() {
        let term = Term::default();
        let run = term.child();
        let mut steps = 0;
        let work = async {
            steps += 1;
            term.extend(Instant::now());
            tokio::task::yield_now().await;
            steps += 1;
        };
        assert_eq!(run.run(work).await, None);
        assert_eq!(steps, 1);
    }

    #[test]
    fn a_late_renewal_does_not_revive_a_term() {
        let term = Term::default();
        term.extend(Instant::now());
        term.extend(Instant::now() + Duration::from_secs(3600));
        assert!(!term.holds());
    }
}
