//! Dry runs through the API server, each with a known verdict.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::{Api, DynamicObject, Patch, PostParams};
use serde_json::{Value, json};
use testbed::Cluster;
use testbed::world::{CONFIG_MAP, DEPLOYMENT, PULL, pull_subscription};
use tidegate::options::MANAGER_LABEL;
use tokio_util::sync::CancellationToken;

use crate::load::{Tally, answer, repeat};

const NAMESPACE: &str = "probes";
/// Five verdicts each period.
const PERIOD: Duration = Duration::from_millis(500);

pub struct Prober {
    pulls: Api<DynamicObject>,
    config_maps: Api<DynamicObject>,
    owners: Api<DynamicObject>,
}

impl Prober {
    pub async fn new(cluster: &Cluster) -> Self {
        let commands: [&[&str]; 3] = [
            &["create", "namespace", NAMESPACE],
            &[
                "label",
                "namespace",
                NAMESPACE,
                "tidegate.dev/stamp=generation",
            ],
            &[
                "create",
                "deployment",
                "owner",
                "--image=none",
                "--replicas=0",
                "-n",
                NAMESPACE,
            ],
        ];
        for command in commands {
            cluster.kubectl(command).expect("a namespace and an owner");
        }
        let [pulls, config_maps, owners] =
            [PULL, CONFIG_MAP, DEPLOYMENT].map(|kind| kind.api(cluster, NAMESPACE));
        Self {
            pulls,
            config_maps,
            owners,
        }
    }

    pub async fn run(&self, stop: &CancellationToken) -> Tally {
        let options = |controllers| {
            let labels = json!({MANAGER_LABEL: "kube-controller-manager"});
            CONFIG_MAP.object(
                "probe",
                json!({"metadata": {"labels": labels}, "data": {"controllers": controllers}}),
            )
        };
        let valid = PULL.object("probe", pull_subscription("probe"));
        let mut classless = valid.clone();
        classless.annotations_mut().clear();
        // Each has the field that it comes back with, or the word that its denial holds.
        let probes = [
            (&self.pulls, valid, Ok("/spec/ackDeadline")),
            (&self.pulls, classless, Err("class")),
            (
                &self.config_maps,
                options("*,-nodeipam"),
                Ok("/data/controllers"),
            ),
            (&self.config_maps, options("*,-nodeipma"), Err("nodeipma")),
        ];
        let (mut tally, mut turn) = (Tally::default(), 0);
        repeat(PERIOD, stop, async || {
            for (api, object, expected) in &probes {
                tally.count(
                    dry_run(api, object)
                        .await
                        .map(|verdict| match (verdict, expected) {
                            (Ok(object), Ok(field)) if object.pointer(field).is_some() => Ok(()),
                            (Err(denial), Err(word)) if denial.contains(word) => Ok(()),
                            (verdict, _) => Err(format!("expected {expected:?}, got {verdict:?}")),
                        }),
                );
            }
            turn += 1;
            tally.count(self.stamp(turn).await);
        })
        .await;
        tally
    }

    /// Changes the owner and at once makes a child. Stamping fails open, so no stamp is no answer.
    async fn stamp(&self, turn: u32) -> Option<Result<(), String>> {
        let change = Patch::Merge(json!({"spec": {"revisionHistoryLimit": turn}}));
        let owner = answer(self.owners.patch("owner", &Default::default(), &change))
            .await?
            .ok()?;
        let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "owner", "uid": owner.uid(), "controller": true});
        let child = CONFIG_MAP.object(
            "child",
            json!({"metadata": {"ownerReferences": [reference]}}),
        );
        let child = match dry_run(&self.config_maps, &child).await? {
            Ok(child) => child,
            Err(denial) => return Some(Err(denial)),
        };
        let labels = child["metadata"].get("labels")?;
        let stamp = json!({"controller": owner.uid(), "generation": format!("{:05}", owner.metadata.generation?)});
        Some((*labels == stamp).ok_or_else(|| format!("stamped {labels}, not {stamp}")))
    }
}

async fn dry_run(
    api: &Api<DynamicObject>,
    object: &DynamicObject,
) -> Option<Result<Value, String>> {
    let params = PostParams {
        dry_run: true,
        ..Default::default()
    };
    Some(
        answer(api.create(&params, object))
            .await?
            .map(|it| json!(it)),
    )
}
