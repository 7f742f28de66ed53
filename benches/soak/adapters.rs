//! Plays the kubelet for the objects that carry messages: each of their pods is a process.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use parking_lot::Mutex;
use serde_json::json;
use testbed::world::kubelet;
use testbed::{Cluster, Process, address};
use tidegate::pullsubscription::build::ADAPTER_LABEL;

use crate::load::answer;
use crate::objects::{NAMESPACE, STREAMS, name};
use crate::system::{TIDEGATE, keep_log};

pub struct Adapters(Arc<Mutex<Node>>);

#[derive(Default)]
struct Node {
    /// By the pod's name.
    running: HashMap<String, Process>,
    stopping: Vec<Process>,
    started: usize,
    crashed: Vec<String>,
}

impl Adapters {
    pub fn start(cluster: &Cluster) -> Self {
        let node = Arc::<Mutex<Node>>::default();
        let api = Api::<Pod>::namespaced(cluster.client.clone(), NAMESPACE);
        let streams: Vec<_> = (0..STREAMS).map(name).collect();
        let params =
            ListParams::default().labels(&format!("{ADAPTER_LABEL} in ({})", streams.join(",")));
        let weak = Arc::downgrade(&node);
        tokio::spawn(async move {
            loop {
                let listed = answer(api.list(&params.clone().match_any())).await;
                match (weak.upgrade(), listed) {
                    (Some(node), Some(Ok(pods))) => node.lock().sync(&pods.items),
                    (Some(_), _) => {}
                    (None, _) => return,
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        Self(node)
    }

    /// Calls `look` with the ids of the running processes, none of which is ended meanwhile.
    pub fn inspect<T>(&self, look: impl FnOnce(Vec<u32>) -> T) -> T {
        let mut node = self.0.lock();
        node.reap();
        look(node.running.values().map(Process::id).collect())
    }

    /// How many were started, and those that ended other than as they were told to.
    pub fn counts(&self) -> (usize, Vec<String>) {
        let mut node = self.0.lock();
        node.reap();
        for process in node.running.values() {
            keep_log("adapter", process);
        }
        (node.started, node.crashed.clone())
    }
}

impl Node {
    fn sync(&mut self, pods: &[Pod]) {
        self.reap();
        for (_, process) in self
            .running
            .extract_if(|name, _| pods.iter().all(|pod| pod.name_any() != *name))
        {
            process.signal("TERM");
            self.stopping.push(process);
        }
        for pod in pods {
            self.running.entry(pod.name_any()).or_insert_with(|| {
                self.started += 1;
                run(pod)
            });
        }
    }

    fn reap(&mut self) {
        let mut is_gone = |process: &mut Process, was_told: bool| {
            let Some(status) = process.status() else {
                return false;
            };
            let log = keep_log("adapter", process);
            if !was_told || !status.success() {
                self.crashed
                    .push(format!("an adapter ended with {status}: {}", log.display()));
            }
            true
        };
        self.running.retain(|_, process| !is_gone(process, false));
        self.stopping.retain_mut(|process| !is_gone(process, true));
    }
}

fn run(pod: &Pod) -> Process {
    let mut command = kubelet::command(TIDEGATE.as_ref(), &json!({"spec": {"template": pod}}));
    Process::spawn(command.env("METRICS_LISTEN", address().to_string()))
}
