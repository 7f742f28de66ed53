//! Stamps, through a real API server.

use futures::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ListParams, Patch};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use testbed::{Cluster, Server, output, until};
use tidegate::labels::{Mode, Stamp};

use crate::{NO_CONTROLLERS, TIDEGATE, assert_mentions, typed};

struct Space<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    mode: Mode,
    owners: Api<Deployment>,
    children: Api<ConfigMap>,
}

impl<'a> Space<'a> {
    fn new(cluster: &'a Cluster, name: &'a str, mode: Mode, opt_in: bool) -> Self {
        let labels = json!({"tidegate.dev/stamp": opt_in.then_some(mode.key())});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
        cluster.apply(&namespace.to_string()).unwrap();
        let owners = Api::namespaced(cluster.client.clone(), name);
        let children = Api::namespaced(cluster.client.clone(), name);
        Self {
            cluster,
            name,
            mode,
            owners,
            children,
        }
    }

    async fn owner(&self, name: &str) -> Deployment {
        let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "b"}]}});
        let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": pod});
        let owner = typed(json!({"metadata": {"name": name}, "spec": spec}));
        self.owners
            .create(&Default::default(), &owner)
            .await
            .unwrap()
    }

    async fn change(&self, owner: &Deployment) -> Deployment {
        let replicas = owner.spec.as_ref().unwrap().replicas.unwrap() + 1;
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        self.owners
            .patch(&owner.name_any(), &Default::default(), &patch)
            .await
            .unwrap()
    }

    fn stamp(&self, owner: &Deployment) -> Value {
        json!(Stamp::of(self.mode, owner.meta()).unwrap().labels())
    }

    /// Returns the labels that were stored.
    async fn create(&self, name: &str, owners: Value, labels: Value) -> Value {
        let child =
            typed(json!({"metadata": {"name": name, "ownerReferences": owners, "labels": labels}}));
        json!(
            self.children
                .create(&Default::default(), &child)
                .await
                .unwrap()
                .labels()
        )
    }

    async fn update(&self, name: &str, metadata: Value) -> Value {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        json!(
            self.children
                .patch(name, &Default::default(), &patch)
                .await
                .unwrap()
                .labels()
        )
    }

    /// Applies a child with kubectl, which prints the warnings after the labels.
    fn apply(&self, name: &str, owners: Value, labels: Value) -> String {
        let metadata = json!({"name": name, "namespace": self.name, "ownerReferences": owners, "labels": labels});
        let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        let mut kubectl = self.cluster.tool("kubectl");
        kubectl.args([
            "apply",
            "--server-side",
            "--force-conflicts",
            "-f-",
            "-ojsonpath=<{.metadata.labels}>",
        ]);
        output(&mut kubectl, &child.to_string()).unwrap()
    }
}

fn by(owner: &impl Resource<DynamicType = ()>) -> Value {
    json!([owner.controller_owner_ref(&()).unwrap()])
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn owned_objects_are_stamped_by_the_table() {
    let cluster = Cluster::start().await;
    cluster.install(&[]);
    let server = cluster
        .serve(cluster.serve_command(TIDEGATE).arg(NO_CONTROLLERS))
        .await;
    let spaces =
        [Mode::Generation, Mode::Version].map(|it| Space::new(&cluster, it.key(), it, true));
    for space in &spaces {
        each_row_holds(space).await;
    }
    let space = &spaces[0];
    an_unreadable_owner_warns(space, &server).await;
    a_child_made_after_a_change_has_the_new_generation(space).await;
    a_burst_shares_its_reads(space, &server).await;

    for (name, opt_in) in [
        ("plain", false),
        ("kube-system", true),
        (testbed::NAMESPACE, true),
    ] {
        let space = Space::new(&cluster, name, Mode::Generation, opt_in);
        let owner = space.owner("exempt").await;
        assert_eq!(
            space.create("exempt", by(&owner), json!(null)).await,
            json!({}),
            "{name}"
        );
    }
    drop(server);
    let owner = space.owner("while-down").await;
    assert_eq!(
        space.create("while-down", by(&owner), json!(null)).await,
        json!({})
    );
}

async fn each_row_holds(space: &Space<'_>) {
    let (key, none) = (space.mode.key(), || json!(null));
    let (first, second) = (space.owner("first").await, space.owner("second").await);
    let made = space.stamp(&first);
    assert_eq!(space.create("child", by(&first), none()).await, made);
    let mut beside = made.clone();
    beside["app"] = json!("web");
    assert_eq!(
        space
            .create("labelled", by(&first), json!({"app": "web"}))
            .await,
        beside
    );
    assert_eq!(space.create("free", none(), none()).await, json!({}));
    let mut not_controller = by(&first);
    not_controller[0]["controller"] = json!(false);
    assert_eq!(
        space.create("shared", not_controller, none()).await,
        json!({})
    );

    let first = space.change(&first).await;
    assert_ne!(space.stamp(&first), made);
    assert_eq!(
        space.create("supplied", by(&first), made.clone()).await,
        made,
        "a whole stamp is kept"
    );
    assert_eq!(
        space.update("child", json!({"labels": null})).await,
        made,
        "a dropped one returns"
    );
    let adopted = space
        .update("free", json!({"ownerReferences": by(&first)}))
        .await;
    assert_eq!(adopted, space.stamp(&first));
    let moved = space
        .update("child", json!({"ownerReferences": by(&second)}))
        .await;
    assert_eq!(moved, space.stamp(&second));
    assert_eq!(
        space
            .update("child", json!({"ownerReferences": null}))
            .await,
        moved,
        "an orphan is left"
    );
    let readopted = space.apply("child", by(&first), none());
    assert_mentions(readopted, &["Warning: not stamped", &format!("<{moved}>")]);

    for foreign in [json!({"controller": "nginx"}), json!({key: "blue"})] {
        let name = foreign.as_object().unwrap().keys().next().unwrap();
        let printed = space.apply(name, by(&first), foreign.clone());
        assert_mentions(printed, &["Warning: not stamped", &format!("<{foreign}>")]);
    }
    let never_had_one = space
        .update(
            "controller",
            json!({"labels": {"controller": null, "a": "b"}}),
        )
        .await;
    assert_eq!(never_had_one, json!({"a": "b"}));
}

async fn an_unreadable_owner_warns(space: &Space<'_>, server: &Server) {
    let owner = space.owner("real").await;
    for (reason, change, warning) in [
        ("gone", json!({"name": "real?c"}), "was not found"),
        ("replaced", json!({"uid": "another"}), "has another uid"),
        (
            "forbidden",
            json!({"apiVersion": "v1", "kind": "Secret"}),
            "add secrets (core) to the chart's value stamp.owners",
        ),
    ] {
        let mut owners = by(&owner);
        json_patch::merge(&mut owners[0], &change);
        assert_mentions(space.apply(reason, owners, json!(null)), &["<>", warning]);
        let labels = [&*format!("reason=\"{reason}\"")];
        assert!(
            server
                .metric("tidegate_admission_owner_read_failures_total", &labels)
                .await
                >= 1.0
        );
    }
}

async fn a_child_made_after_a_change_has_the_new_generation(space: &Space<'_>) {
    let mut owner = space.owner("changing").await;
    // These keep reads of the same owner in flight, which a later child must not share.
    let (owners, mut rivals) = (by(&owner), 0..);
    let rival = until("never", async || {
        space
            .create(
                &format!("rival-{}", rivals.next().unwrap()),
                owners.clone(),
                json!(null),
            )
            .await;
        false
    });
    let children = async {
        for index in 0..100 {
            owner = space.change(&owner).await;
            let labels = space
                .create(&format!("of-{index}"), by(&owner), json!({"counted": ""}))
                .await;
            assert_eq!(labels["generation"], format!("{:05}", index + 2));
        }
    };
    tokio::select! { () = rival => {}, () = children => {} }
    let stamp = Stamp::of(space.mode, owner.meta()).unwrap();
    for (selector, count) in [
        (stamp.current_selector(), 1),
        (stamp.outdated_selector(), 99),
    ] {
        let params = ListParams::default().labels(&format!("counted,{selector}"));
        assert_eq!(
            space.children.list(&params).await.unwrap().items.len(),
            count
        );
    }
}

async fn a_burst_shares_its_reads(space: &Space<'_>, server: &Server) {
    let owner = space.owner("burst").await;
    let reads = async || {
        server
            .metric("tidegate_admission_owner_reads_total", &[])
            .await
    };
    let before = reads().await;
    let child = async |index| {
        space
            .create(&format!("burst-{index}"), by(&owner), json!(null))
            .await
    };
    let stored = join_all((0..30).map(child)).await;
    assert!(stored.iter().all(|labels| *labels == space.stamp(&owner)));
    assert!(reads().await - before < 30.0);
}
