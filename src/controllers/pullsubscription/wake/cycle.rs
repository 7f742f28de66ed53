//! The listen, hold, lift, serve, purge cycle of one PullSubscription. It takes the time, what the
//! watches show and the answers to its calls, and says which calls to start. No I/O.
//!
//! A wake message is never acked. Only a purge discards it, once an available adapter has
//! overlapped it. So the cycle can be cut off at any point: the next leader hears the same message.

use std::time::{Duration, Instant};

use crate::manager::backoff;

/// A purge spares messages younger than this, which the adapter may not have seen yet.
pub(super) const OVERLAP: Duration = Duration::from_secs(10);
/// The hold ends once nothing has been heard for this long after a purge.
pub(super) const QUIET: Duration = Duration::from_secs(10);
/// A stream that has not failed in this time is working.
pub(super) const STEADY: Duration = Duration::from_secs(15);
/// Longer than [`OVERLAP`], so that the first purge takes the message that began the round.
const SHORTEST_ROUND: Duration = Duration::from_secs(15);
/// The time that the watches are given to show a write.
const SETTLE: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(250);
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// Failures in a row, about 8 s of them, after which one that might pass is reported.
const TOLERATED: u32 = 5;

/// What the watches show of the ScaledObject and the Deployment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct View {
    pub paused: bool,
    /// Whether activation is forced, by anybody.
    pub forced: bool,
    /// Whether the ScaledObject has Tidegate's mark.
    pub held: bool,
    pub at_zero: bool,
    /// Whether an adapter is pulling.
    pub serving: bool,
    pub polling_interval: Duration,
}

/// Something to do outside. At most one of each is under way at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    /// Wait for a message on the wake subscription.
    Listen,
    /// Force the ScaledObject active.
    Hold,
    /// Take the Deployment from 0 replicas to 1.
    Lift,
    /// Discard the wake messages older than [`OVERLAP`].
    Purge,
    /// Undo the hold.
    Release,
}

impl Call {
    pub const ALL: [Self; 5] = [
        Self::Listen,
        Self::Hold,
        Self::Lift,
        Self::Purge,
        Self::Release,
    ];
}

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Failure {
    pub cause: String,
    /// Whether it will go on until somebody changes something.
    pub lasting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Idle,
    Paused,
    /// Waits until an adapter has been available for a whole round.
    Serving {
        since: Option<Instant>,
        renewed: bool,
    },
    Purging,
    /// Listens, with the hold still in place.
    Probing {
        until: Instant,
    },
}

const WOKEN: Phase = Phase::Serving {
    since: None,
    renewed: false,
};

#[derive(Debug)]
pub(super) struct Cycle {
    phase: Phase,
    /// Whether a message has been heard since the last purge. Another would say nothing new.
    heard: bool,
    view: View,
    attempts: [Attempts; Call::ALL.len()],
}

impl Cycle {
    /// A new wake subscription has missed what was published before it, so it starts with a hold.
    pub fn new(view: View, is_new_subscription: bool) -> Self {
        Self {
            phase: if is_new_subscription || view.held {
                WOKEN
            } else {
                Phase::Idle
            },
            heard: false,
            view,
            attempts: Default::default(),
        }
    }

    /// Returns the calls to start. Call it after each answer, at each change of the view, and at
    /// the [`Self::deadline`].
    pub fn advance(&mut self, now: Instant, view: View) -> Vec<Call> {
        if self.is_holding() && view.at_zero && !self.view.at_zero {
            // This may be KEDA obeying a pause that the other watch has yet to show.
            self.attempts[Call::Lift as usize].not_before = Some(now + SETTLE);
        }
        self.view = view;
        self.phase = self.next_phase(now);
        if self.steady_at().is_some_and(|steady| steady <= now) {
            self.attempts[Call::Listen as usize].forgive();
        }
        let mut calls = Vec::new();
        for call in Call::ALL {
            let wanted = self.wants(call);
            let attempts = &mut self.attempts[call as usize];
            if wanted && attempts.start(now) {
                calls.push(call);
            } else if !wanted && (call != Call::Purge || !self.is_holding()) {
                // A purge is retried a round later, so its failures count for the whole hold.
                self.attempts[call as usize].give_up(now);
            }
        }
        calls
    }

    /// Takes the answer to a call. A [`Call::Listen`] succeeds when it hears a message.
    pub fn answer(&mut self, now: Instant, call: Call, answer: Result<(), Failure>) {
        match (call, self.phase) {
            (Call::Listen, phase) if answer.is_ok() => {
                self.heard = true;
                self.phase = match phase {
                    Phase::Idle => WOKEN,
                    Phase::Probing { .. } => Phase::Serving {
                        since: None,
                        renewed: true,
                    },
                    phase => phase,
                };
            }
            // What a failed purge leaves is heard again. If nothing can be heard either, the hold
            // must still end, or a missing permission would keep the adapter up for good.
            (Call::Purge, Phase::Purging) => {
                self.heard = false;
                self.phase = Phase::Probing { until: now + QUIET };
            }
            _ => {}
        }
        self.attempts[call as usize].end(now, answer);
    }

    /// When to [`Self::advance`] if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        let wanted = Call::ALL.into_iter().filter(|call| self.wants(*call));
        let retries = wanted.filter_map(|call| self.attempts[call as usize].due());
        retries
            .chain(self.phase_ends())
            .chain(self.steady_at())
            .min()
    }

    /// A call that keeps failing, and why.
    pub fn fault(&self) -> Option<(Call, &str)> {
        let fault = |call| Some((call, self.attempts[call as usize].fault.as_deref()?));
        Call::ALL.into_iter().find_map(fault)
    }

    pub fn is_holding(&self) -> bool {
        !matches!(self.phase, Phase::Idle | Phase::Paused)
    }

    fn next_phase(&self, now: Instant) -> Phase {
        let is_over = self.phase_ends().is_some_and(|end| end <= now);
        match self.phase {
            _ if self.view.paused => Phase::Paused,
            // A pause can outlast the wake subscription's retention.
            Phase::Paused => Phase::Serving {
                since: self.view.serving.then_some(now),
                renewed: false,
            },
            Phase::Serving { .. } if is_over && self.view.serving => Phase::Purging,
            Phase::Serving { since, renewed } => Phase::Serving {
                since: self.view.serving.then(|| since.unwrap_or(now)),
                renewed,
            },
            Phase::Probing { .. } if is_over => Phase::Idle,
            phase => phase,
        }
    }

    fn phase_ends(&self) -> Option<Instant> {
        match self.phase {
            Phase::Serving { since, renewed } => {
                // KEDA must poll during the hold, since its cooldown runs from that poll.
                let round = SHORTEST_ROUND.max(2 * self.view.polling_interval);
                // Each purge counts against the admin quota, so a busy topic gets fewer.
                Some(since? + if renewed { 2 * round } else { round })
            }
            Phase::Probing { until } => Some(until),
            _ => None,
        }
    }

    fn wants(&self, call: Call) -> bool {
        match call {
            Call::Listen => !self.heard && self.phase != Phase::Paused,
            Call::Hold => self.is_holding() && !self.view.forced,
            Call::Lift => self.is_holding() && self.view.at_zero,
            Call::Purge => self.phase == Phase::Purging,
            Call::Release => !self.is_holding() && self.view.held,
        }
    }

    /// Pub/Sub does not confirm a stream, so one that follows a failure proves itself by lasting.
    fn steady_at(&self) -> Option<Instant> {
        let listening = &self.attempts[Call::Listen as usize];
        let started = listening.started.filter(|_| listening.failures > 0);
        started.map(|started| started + STEADY)
    }
}

/// The tries of one call.
#[derive(Debug, Default)]
struct Attempts {
    /// When the one that is under way began.
    started: Option<Instant>,
    not_before: Option<Instant>,
    failures: u32,
    fault: Option<String>,
}

impl Attempts {
    fn start(&mut self, now: Instant) -> bool {
        let is_free = self.started.is_none() && self.not_before.is_none_or(|time| time <= now);
        if is_free {
            self.started = Some(now);
        }
        is_free
    }

    fn end(&mut self, now: Instant, answer: Result<(), Failure>) {
        self.started = None;
        let Err(failure) = answer else {
            self.not_before = Some(now + SETTLE);
            return self.forgive();
        };
        self.failures = self.failures.saturating_add(1);
        self.not_before = Some(now + backoff(FIRST_RETRY, LONGEST_RETRY, self.failures));
        if failure.lasting || self.failures > TOLERATED {
            self.fault = Some(failure.cause);
        }
    }

    fn due(&self) -> Option<Instant> {
        self.not_before.filter(|_| self.started.is_none())
    }

    fn forgive(&mut self) {
        (self.failures, self.fault) = (0, None);
    }

    /// A short wait stays, so that two writers who disagree do not spin.
    fn give_up(&mut self, now: Instant) {
        self.not_before = self.not_before.map(|time| time.min(now + SETTLE));
        self.forgive();
    }
}

#[cfg(test)]
mod tests {
    use super::Call::*;
    use super::*;

    const ASLEEP: View = View {
        paused: false,
        forced: false,
        held: false,
        at_zero: true,
        serving: false,
        polling_interval: Duration::from_secs(15),
    };
    const AWAKE: View = View {
        forced: true,
        held: true,
        at_zero: false,
        serving: true,
        ..ASLEEP
    };

    /// A cycle on a clock that jumps from one deadline to the next.
    struct Run {
        cycle: Cycle,
        now: Instant,
    }

    impl Run {
        fn listening(view: View) -> Self {
            let mut run = Self {
                cycle: Cycle::new(view, false),
                now: Instant::now(),
            };
            assert_eq!(run.see(view), [Listen]);
            run
        }

        fn see(&mut self, view: View) -> Vec<Call> {
            self.cycle.advance(self.now, view)
        }

        fn done(&mut self, call: Call) -> Vec<Call> {
            self.cycle.answer(self.now, call, Ok(()));
            self.see(self.cycle.view)
        }

        fn failed(&mut self, call: Call, lasting: bool) -> Vec<Call> {
            let cause = "no".to_owned();
            self.cycle
                .answer(self.now, call, Err(Failure { cause, lasting }));
            self.see(self.cycle.view)
        }

        /// The whole seconds to the next deadline, and the calls that start then.
        fn wait(&mut self) -> (u64, Vec<Call>) {
            let deadline = self.cycle.deadline().unwrap();
            let waited = deadline - std::mem::replace(&mut self.now, deadline);
            (waited.as_secs(), self.see(self.cycle.view))
        }
    }

    #[test]
    fn a_message_is_held_lifted_served_and_purged() {
        let mut run = Run::listening(ASLEEP);
        assert_eq!(run.cycle.deadline(), None);
        assert_eq!(run.done(Listen), [Hold, Lift]);
        assert_eq!(
            [run.done(Hold), run.done(Lift), run.see(AWAKE)].concat(),
            []
        );
        assert_eq!(run.wait(), (30, vec![Purge]));
        assert_eq!(run.done(Purge), [Listen]);
        assert_eq!(run.wait(), (10, vec![Release]));
    }

    #[test]
    fn a_busy_topic_costs_one_purge_a_minute_and_no_write() {
        let mut run = Run::listening(AWAKE);
        assert_eq!(run.done(Listen), []);
        assert_eq!(run.wait(), (30, vec![Purge]));
        for _ in 0..3 {
            assert_eq!([run.done(Purge), run.done(Listen)].concat(), [Listen]);
            assert_eq!(run.wait(), (60, vec![Purge]));
        }
    }

    #[test]
    fn the_hold_stays_while_no_adapter_is_available() {
        let mut run = Run::listening(AWAKE);
        run.now += Duration::from_secs(30);
        assert_eq!(
            run.see(View {
                serving: false,
                ..AWAKE
            }),
            []
        );
        assert_eq!(run.cycle.deadline(), None);
        assert_eq!(run.see(AWAKE), []);
        assert_eq!(run.wait(), (30, vec![Purge]));
    }

    #[test]
    fn the_hold_ends_when_the_subscription_can_be_neither_read_nor_purged() {
        let mut run = Run::listening(AWAKE);
        let (mut calls, began) = (vec![Listen], run.now);
        while !calls.contains(&Release) {
            calls = match calls.pop() {
                Some(call) => [calls, run.failed(call, true)].concat(),
                None => run.wait().1,
            };
            assert_eq!(run.cycle.fault(), Some((Listen, "no")));
        }
        assert_eq!((run.now - began).as_secs(), 40);
    }

    #[test]
    fn a_passing_failure_is_reported_only_if_it_goes_on() {
        let mut run = Run::listening(ASLEEP);
        for _ in 0..=TOLERATED {
            assert_eq!(run.cycle.fault(), None);
            run.failed(Listen, false);
            assert_eq!(run.wait().1, [Listen]);
        }
        assert_eq!(run.cycle.fault(), Some((Listen, "no")));
        assert_eq!(run.wait(), (STEADY.as_secs(), vec![]));
        assert_eq!((run.cycle.fault(), run.cycle.deadline()), (None, None));
    }

    #[test]
    fn a_stop_during_a_hold_is_undone_unless_a_pause_explains_it() {
        let stopped = View {
            at_zero: true,
            serving: false,
            ..AWAKE
        };
        let mut run = Run::listening(AWAKE);
        assert_eq!(run.see(stopped), []);
        assert_eq!(run.wait(), (1, vec![Lift]));

        let mut run = Run::listening(AWAKE);
        assert_eq!(run.see(stopped), []);
        assert_eq!(
            run.see(View {
                paused: true,
                ..stopped
            }),
            [Release]
        );
        assert_eq!(run.done(Listen), []);
        run.now += SETTLE;
        assert_eq!(run.see(ASLEEP), [Hold, Lift]);
    }
}
