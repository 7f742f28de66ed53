//! The PullSubscriptions, and the changes that are made to them.

use std::time::Duration;

use fastrand::Rng;
use kube::api::{Api, DynamicObject, Patch};
use serde_json::json;
use testbed::Cluster;
use testbed::world::{PULL, pull_subscription};
use tokio_util::sync::CancellationToken;

use crate::load::{Tally, answer, repeat};

pub const NAMESPACE: &str = "default";
pub const MAX_SCALE: &str = "autoscaling.knative.dev/maxScale";
const MIN_SCALE: &str = "autoscaling.knative.dev/minScale";
/// This many objects, the first, carry messages. They are never deleted, as that discards a backlog.
pub const STREAMS: usize = 6;
/// This many of those keep their pods, so that some adapters run from start to end.
const LASTING: usize = 3;
const PERIOD: Duration = Duration::from_millis(500);

pub fn name(index: usize) -> String {
    format!("pull-{index:03}")
}

/// Each stream has a topic, and all other objects share a quiet one.
pub fn topic(index: usize) -> String {
    format!("topic-{}", index.min(STREAMS))
}

pub struct Objects {
    pub api: Api<DynamicObject>,
    count: usize,
    sink: String,
}

impl Objects {
    pub async fn create(cluster: &Cluster, count: usize, sink: String) -> Self {
        let api = PULL.api(cluster, NAMESPACE);
        let objects = Self { api, count, sink };
        for index in 0..count {
            let created = objects
                .api
                .create(&Default::default(), &objects.manifest(index))
                .await;
            created.expect("a PullSubscription");
        }
        objects
    }

    /// Changes objects until `stop`. One that was deleted is made again at its next turn.
    pub async fn change(&self, random: &mut Rng, stop: &CancellationToken) -> Tally {
        let mut tally = Tally::default();
        repeat(PERIOD, stop, async || {
            let among = if random.u8(..10) == 0 {
                STREAMS
            } else {
                self.count
            };
            tally.count(answer(self.change_one(random.usize(..among), random)).await);
        })
        .await;
        tally
    }

    async fn change_one(&self, index: usize, random: &mut Rng) -> kube::Result<()> {
        let (name, kind) = (name(index), random.u8(..10));
        if self.api.get_metadata_opt(&name).await?.is_none() {
            self.api
                .create(&Default::default(), &self.manifest(index))
                .await?;
            return Ok(());
        }
        if kind == 0 && index >= STREAMS {
            self.api.delete(&name, &Default::default()).await?;
            return Ok(());
        }
        let patch = match kind {
            1 | 2 if index >= LASTING => {
                json!({"spec": {"sink": {"uri": format!("{}{}", self.sink, random.u32(..))}}})
            }
            3..=5 => {
                json!({"spec": {"delivery": {"maxBackoff": format!("{}s", random.u32(10..600))}}})
            }
            _ => json!({"metadata": {"annotations": {MAX_SCALE: random.u32(1..100).to_string()}}}),
        };
        self.api
            .patch(&name, &Default::default(), &Patch::Merge(patch))
            .await?;
        Ok(())
    }

    fn manifest(&self, index: usize) -> DynamicObject {
        let min_scale = if index < STREAMS { "1" } else { "0" };
        let mut fields = pull_subscription(&topic(index));
        fields["metadata"]["annotations"][MIN_SCALE] = min_scale.into();
        fields["spec"]["sink"]["uri"] = self.sink.as_str().into();
        PULL.object(&name(index), fields)
    }
}
