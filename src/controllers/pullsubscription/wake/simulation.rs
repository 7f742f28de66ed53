//! Property tests of the cycle, on a simulated clock, among models of Pub/Sub, KEDA, the adapter
//! and the watches. Calls are slow, fail before or after they take effect, and outlive their leader.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::cycle::{Call, Cycle, Failure, LONGEST_RETRY, OVERLAP, QUIET, View};
use super::scaled_object::{Edit, FORCE, PAUSED_REPLICAS, ScaledObject};
use super::subscription::{ACK_DEADLINE_SECONDS, RETENTION_SECONDS};

/// Time, in steps of the simulation.
type Tick = u32;

const SECOND: Tick = 4;
const POLL: Tick = 15 * SECOND;
const COOLDOWN: Tick = 120 * SECOND;
/// Cloud Monitoring samples a backlog this often, and shows the sample this much later.
const SAMPLING: Tick = 60 * SECOND;
const METRIC_LAG: Tick = 120 * SECOND;
const SLOW_PATH: Tick = SAMPLING + METRIC_LAG + POLL;
/// A lagging watch, the wait before a second lift, and a slow call.
const FAST_PATH: Tick = 4 * SECOND;
const LONGEST_WATCH_LAG: Tick = SECOND;
const LONGEST_CALL: Tick = SECOND;
const POD_START: Tick = 3 * SECOND;
const LEASE: Tick = ACK_DEADLINE_SECONDS as Tick * SECOND;
const RETENTION: Tick = RETENTION_SECONDS as Tick * SECOND;
/// By this long after a fault, the longest backoff and its jitter have run out.
const RECOVERY: Tick = ticks(LONGEST_RETRY) + 10 * SECOND + LEASE;
/// What is left of a long round, one more for a message that was out on lease, and the quiet.
const WINDING_DOWN: Tick = POD_START + 2 * (4 * POLL + ticks(QUIET) + 2 * FAST_PATH);

const fn ticks(duration: Duration) -> Tick {
    duration.as_secs() as Tick * SECOND
}

#[derive(Clone, Copy, Debug)]
enum Happening {
    Publish,
    /// A leader starts. There may be one already, as when the last has not noticed its loss.
    Elect,
    Kill,
    Break(Call),
    Mend,
    AdapterHealth(bool),
    Pause(bool),
    UserForces(bool),
}

/// Each happening comes that long after the one before.
type Script = Vec<(Tick, Happening)>;

struct Leader {
    id: Tick,
    cycle: Cycle,
    view: View,
    is_listening: bool,
}

/// A write on its way.
struct Flight {
    leader: Tick,
    call: Call,
    sent: Tick,
    lands: Tick,
}

struct WakeMessage {
    published: Tick,
    leased_until: Tick,
}

#[derive(Default)]
struct World {
    now: Tick,
    watch_lag: Tick,
    /// Whether KEDA ever sees a backlog. Without it, the fast path stands alone.
    has_metric: bool,

    /// The publish times in the real subscription.
    backlog: Vec<Tick>,
    wake_messages: Vec<WakeMessage>,
    /// Whether there was a backlog, at each sampling.
    samples: Vec<bool>,
    last_active: Option<Tick>,
    scaled_object: ScaledObject,
    user_forces: bool,
    /// When the Deployment was last taken from 0 to 1, unless it is at 0.
    lifted: Option<Tick>,
    adapter_is_broken: bool,
    /// How many adapters have come up.
    starts: u32,

    leaders: VecDeque<Leader>,
    flights: Vec<Flight>,
    broken: Vec<Call>,
    /// The latest views, oldest first.
    history: VecDeque<View>,

    /// For how long a message has waited at zero replicas, with no pause.
    waited: Tick,
    /// For how long there has been a leader, and no change of leader or failure.
    calm: Tick,
    paused_for: Tick,
}

impl World {
    fn new(seed: u64, has_metric: bool) -> Self {
        fastrand::seed(seed);
        let mut world = Self {
            watch_lag: fastrand::u32(..=LONGEST_WATCH_LAG),
            has_metric,
            calm: RECOVERY,
            ..Self::default()
        };
        world.history.push_back(world.view());
        world.lead();
        world
    }

    fn play(&mut self, script: &Script) {
        for &(delay, happening) in script {
            self.run(delay);
            self.happen(happening);
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Publish => {
                self.backlog.push(self.now);
                self.wake_messages.push(WakeMessage {
                    published: self.now,
                    leased_until: 0,
                });
            }
            Happening::Elect if self.leaders.len() < 2 => self.lead(),
            Happening::Elect | Happening::Kill => {
                self.leaders.pop_front();
                self.calm = 0;
            }
            Happening::Break(call) => self.broken.push(call),
            Happening::Mend => self.broken.clear(),
            Happening::AdapterHealth(is_healthy) => self.adapter_is_broken = !is_healthy,
            Happening::Pause(is_on) => self.edit([(PAUSED_REPLICAS, is_on.then_some("0"))].into()),
            Happening::UserForces(is_on) => {
                self.user_forces = is_on;
                self.edit([(FORCE, is_on.then_some("true"))].into());
            }
        }
    }

    /// Ends every fault and every wish of the user's, and leaves one leader.
    fn heal(&mut self) {
        self.happen(Happening::Mend);
        self.happen(Happening::AdapterHealth(true));
        self.happen(Happening::Pause(false));
        if self.user_forces {
            self.happen(Happening::UserForces(false));
        }
        if self.leaders.len() != 1 {
            self.happen(Happening::Elect);
        }
    }

    fn lead(&mut self) {
        let view = self.history[0];
        let cycle = Cycle::new(view, false);
        let mut leader = Leader {
            id: fastrand::u32(..),
            cycle,
            view,
            is_listening: false,
        };
        self.advance(&mut leader);
        self.leaders.push_back(leader);
    }

    fn run(&mut self, ticks: Tick) {
        for _ in 0..ticks {
            self.now += 1;
            self.run_keda();
            self.starts += u32::from(self.lifted.is_some_and(|it| it + POD_START == self.now));
            if self.view().serving {
                self.backlog.clear();
            }
            self.wake_messages
                .retain(|it| self.now < it.published + RETENTION);
            self.history.push_back(self.view());
            if self.history.len() > self.watch_lag as usize + 1 {
                self.history.pop_front();
            }
            self.run_leaders();
            self.check();
        }
    }

    fn check(&mut self) {
        let count = |ticks: Tick, goes_on: bool| if goes_on { ticks + 1 } else { 0 };
        let View {
            paused, at_zero, ..
        } = self.view();
        self.paused_for = count(self.paused_for, paused);
        self.calm = count(
            self.calm,
            self.broken.is_empty() && !self.leaders.is_empty(),
        );
        self.waited = count(self.waited, at_zero && !paused && !self.backlog.is_empty());

        assert!(
            !self.has_metric || self.waited <= SLOW_PATH,
            "slower than the slow path"
        );
        let is_remembered = self
            .backlog
            .last()
            .is_some_and(|last| self.now < last + RETENTION - RECOVERY);
        assert!(
            !is_remembered || self.waited <= FAST_PATH || self.calm < RECOVERY + FAST_PATH,
            "a message waits at zero, and nothing is wrong"
        );
        let forced = self.scaled_object.annotations.get(FORCE);
        assert!(
            !self.user_forces || forced.is_some_and(|it| it == "true"),
            "the user's activation is lost"
        );
    }

    fn view(&self) -> View {
        View {
            paused: self.scaled_object.is_paused(),
            forced: self.scaled_object.is_forced(),
            held: self.scaled_object.is_held(),
            at_zero: self.lifted.is_none(),
            serving: !self.adapter_is_broken
                && self.lifted.is_some_and(|it| it + POD_START <= self.now),
            polling_interval: Duration::from_secs((POLL / SECOND).into()),
        }
    }

    fn run_keda(&mut self) {
        if self.now % SAMPLING == 1 {
            self.samples
                .push(self.has_metric && !self.backlog.is_empty());
        }
        if self.scaled_object.is_paused() {
            // It scales once as the pause begins, and then undoes nobody's scaling.
            self.lifted.take_if(|_| self.paused_for == 0);
        } else if self.now % POLL == 1 {
            let visible = self.now.checked_sub(METRIC_LAG);
            if self.scaled_object.is_forced()
                || visible.is_some_and(|it| self.samples[(it / SAMPLING) as usize])
            {
                self.last_active = Some(self.now);
                self.lift();
            } else if self.last_active.is_none_or(|it| it + COOLDOWN < self.now) {
                self.lifted = None;
            }
        }
    }

    fn run_leaders(&mut self) {
        let now = self.now;
        let landed: Vec<_> = self.flights.extract_if(.., |it| it.lands <= now).collect();
        let mut answers: Vec<_> = landed
            .iter()
            .map(|it| (it.leader, it.call, self.land(it)))
            .collect();
        let mut leaders = std::mem::take(&mut self.leaders);
        for leader in &mut leaders {
            if leader.is_listening
                && let Some(answer) = self.listen()
            {
                leader.is_listening = false;
                answers.push((leader.id, Call::Listen, answer));
            }
            // As in the real task, the cycle gets a turn only when it has a reason for one.
            let is_due = leader.cycle.deadline().is_some_and(|it| it <= self.clock());
            if std::mem::replace(&mut leader.view, self.history[0]) != leader.view || is_due {
                self.advance(leader);
            }
            let own = leader.id;
            for (_, call, answer) in answers.extract_if(.., |(id, ..)| *id == own) {
                leader.cycle.answer(self.clock(), call, answer);
                self.advance(leader);
            }
        }
        self.leaders = leaders;
    }

    fn advance(&mut self, leader: &mut Leader) {
        for call in leader.cycle.advance(self.clock(), leader.view) {
            if call == Call::Listen {
                assert!(
                    !std::mem::replace(&mut leader.is_listening, true),
                    "two streams"
                );
                continue;
            }
            assert!(
                call != Call::Lift
                    || !self.scaled_object.is_paused()
                    || self.paused_for <= self.watch_lag,
                "a lift during a pause"
            );
            let lands = self.now + fastrand::u32(1..=LONGEST_CALL);
            self.flights.push(Flight {
                leader: leader.id,
                call,
                sent: self.now,
                lands,
            });
        }
        assert!(
            leader.cycle.deadline().is_none_or(|it| it > self.clock()),
            "the task would spin"
        );
    }

    fn listen(&mut self) -> Option<Result<(), Failure>> {
        let answer = self.outcome(Call::Listen);
        let free = self
            .wake_messages
            .iter_mut()
            .find(|it| it.leased_until <= self.now);
        let was_sent = free
            .map(|message| message.leased_until = self.now + LEASE)
            .is_some();
        (was_sent || answer.is_err()).then_some(answer)
    }

    fn land(&mut self, flight: &Flight) -> Result<(), Failure> {
        let answer = self.outcome(flight.call);
        if answer.is_err() && fastrand::u8(..4) > 0 {
            return answer;
        }
        match flight.call {
            Call::Listen => unreachable!("a stream is not a write"),
            Call::Hold => self.edit(self.scaled_object.hold()),
            Call::Release => self.edit(self.scaled_object.release()),
            Call::Lift => self.lift(),
            Call::Purge => {
                let is_spared = |published| flight.sent <= published + ticks(OVERLAP);
                assert!(
                    self.backlog.iter().all(|it| is_spared(*it)),
                    "a waiting message is purged"
                );
                self.wake_messages.retain(|it| is_spared(it.published));
            }
        }
        answer
    }

    fn outcome(&self, call: Call) -> Result<(), Failure> {
        match self.broken.contains(&call) {
            true => Err(Failure {
                cause: String::new(),
                lasting: fastrand::bool(),
            }),
            false => Ok(()),
        }
    }

    fn lift(&mut self) {
        self.lifted.get_or_insert(self.now);
    }

    fn edit(&mut self, edit: Edit) {
        for (key, value) in edit {
            match value {
                Some(value) => self
                    .scaled_object
                    .annotations
                    .insert(key.to_owned(), value.to_owned()),
                None => self.scaled_object.annotations.remove(key),
            };
        }
    }

    fn clock(&self) -> Instant {
        static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
        *START + Duration::from_secs(self.now.into()) / SECOND
    }
}

/// Often no time at all, so that things collide, and often long enough to get back to zero.
fn delay() -> impl Strategy<Value = Tick> {
    prop_oneof![0..2 * SECOND, 0..3 * POLL, 0..2 * COOLDOWN]
}

fn script() -> impl Strategy<Value = Script> {
    let rarely = || prop::bool::weighted(0.3);
    let happening = prop_oneof![
        8 => Just(Happening::Publish),
        3 => Just(Happening::Elect),
        1 => Just(Happening::Kill),
        2 => prop::sample::select(Call::ALL.to_vec()).prop_map(Happening::Break),
        3 => Just(Happening::Mend),
        2 => rarely().prop_map(|is_broken| Happening::AdapterHealth(!is_broken)),
        2 => rarely().prop_map(Happening::Pause),
        1 => rarely().prop_map(Happening::UserForces),
    ];
    prop::collection::vec((delay(), happening), 1..30)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

    /// The bounds on waiting, and the rules for purges and pauses, are checked at every tick.
    #[test]
    fn no_message_waits_for_longer_than_the_slow_path_and_every_hold_ends(
        script in script(), seed: u64, has_metric: bool,
    ) {
        let mut world = World::new(seed, has_metric);
        world.play(&script);
        world.heal();
        world.run(RECOVERY + WINDING_DOWN);
        prop_assert!(world.scaled_object.annotations.is_empty(), "{:?}", world.scaled_object);
        prop_assert_eq!(world.leaders[0].cycle.fault(), None);
        world.run(SLOW_PATH + COOLDOWN);
        prop_assert!(world.view().at_zero && world.wake_messages.is_empty());
        prop_assert!(world.backlog.is_empty() || !has_metric);
    }

    #[test]
    fn a_trickle_causes_one_start(
        gaps in prop::collection::vec(0..COOLDOWN, 1..20), seed: u64,
    ) {
        let mut world = World::new(seed, true);
        world.play(&gaps.into_iter().map(|gap| (gap, Happening::Publish)).collect());
        world.run(WINDING_DOWN + SLOW_PATH + COOLDOWN);
        prop_assert!(world.backlog.is_empty() && world.view().at_zero);
        prop_assert_eq!(world.starts, 1);
    }
}

#[test]
fn a_message_is_served_at_whatever_point_of_the_cycle_it_comes() {
    for gap in 0..4 * POLL + COOLDOWN + 2 * POLL {
        let mut world = World::new(gap.into(), false);
        world.play(&vec![(0, Happening::Publish), (gap, Happening::Publish)]);
        world.run(FAST_PATH + POD_START);
        assert!(world.backlog.is_empty(), "{gap} ticks after the first");
    }
}
