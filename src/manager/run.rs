//! Runs the manager: follows its ConfigMap, joins the election, and runs controllers while it leads.

use std::{sync::Arc, time::Duration};

use clap::ArgMatches;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{EventType, Reporter},
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    BadFlags, Registry,
    client::Bucket,
    configmap::Follower,
    election::{Candidate, Role},
    events::Events,
    flags::Flags,
    metrics::ManagerMetrics,
    profiling,
    registry::Configured,
    supervisor::supervise,
    term::Term,
};
use crate::{
    options::{Catalogues, Election, Migration, Options, Placement, Release},
    telemetry::metrics::Metrics,
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(5);
/// A control plane is upgraded under a running Tidegate.
const RELEASE_RECHECK: Duration = Duration::from_secs(60);

/// A controller manager whose flags have been checked.
pub struct Manager {
    flags: Flags,
    options: watch::Sender<Options>,
}

/// What lasts as long as the process, across terms of leadership and runs of controllers.
pub(super) struct Shared {
    /// Neither limited nor retrying. Controllers get a wrapper of it.
    pub client: Client,
    pub namespace: String,
    /// This process among the candidates, in client-go's form: the host's name and a UUID.
    pub identity: String,
    pub options: watch::Receiver<Options>,
    pub bucket: Bucket,
    pub metrics: ManagerMetrics,
    pub exported: Metrics,
    events: Events,
    configmap: ObjectReference,
}

impl Shared {
    /// Publishes a warning about the manager itself, as an Event of its ConfigMap.
    pub async fn report(&self, uid: Option<String>, reason: &str, note: &str) {
        let about = ObjectReference {
            uid,
            ..self.configmap.clone()
        };
        let published = self
            .events
            .publish(&about, EventType::Warning, reason, note);
        // The caller has logged it, and has better things to do than wait.
        let _ = timeout(REQUEST_TIMEOUT, published).await;
    }
}

impl Manager {
    /// Checks the flags of a command that [`super::add_flags`] was given, with the same registry.
    pub fn new(registry: &Registry, matches: &ArgMatches) -> Result<Self, BadFlags> {
        let flags = Flags::read(registry, matches)?;
        let options = watch::Sender::new(flags.options.clone());
        Ok(Self { flags, options })
    }

    /// The catalogues for admission. They follow the cluster's release while the manager runs.
    pub fn catalogues(&self) -> Catalogues {
        self.flags.catalogues.clone()
    }

    /// The profiling routes, for the plain port. They answer 404 while profiling is off.
    pub fn routes(&self) -> axum::Router {
        profiling::routes(self.options.subscribe())
    }

    /// Runs until `stopping` is cancelled, then stops the controllers and releases the Lease.
    /// Nothing that happens in the cluster ends it: it fails only if `config` makes no client.
    pub async fn run(
        self,
        config: kube::Config,
        namespace: String,
        metrics: Metrics,
        stopping: CancellationToken,
    ) -> Result<(), kube::Error> {
        let shared = Arc::new(self.share(crate::api_client::new(config)?, namespace, metrics));
        let follower = Follower::new(&shared, &self.flags, &self.options);
        let life = Term::default();
        let lead = async {
            if let Some(plan) = life.run(self.plan(&shared, &follower)).await {
                self.lead(&shared, plan, &life).await;
            }
        };
        let stop = async {
            stopping.cancelled().await;
            life.end();
        };
        let follow_release = follow_release(&shared.client, &self.flags.catalogues);
        tokio::join!(
            stop,
            lead,
            life.run(follower.follow()),
            life.run(follow_release)
        );
        Ok(())
    }

    fn share(&self, client: Client, namespace: String, metrics: Metrics) -> Shared {
        let host = Reporter::from("").instance.unwrap_or_default();
        let identity = format!("{host}_{}", uuid::Uuid::new_v4());
        Shared {
            events: Events::new(client.clone(), "manager", &identity),
            configmap: ObjectReference {
                api_version: Some("v1".to_owned()),
                kind: Some("ConfigMap".to_owned()),
                namespace: Some(namespace.clone()),
                name: Some(self.flags.configmap.clone()),
                ..Default::default()
            },
            client,
            namespace,
            identity,
            options: self.options.subscribe(),
            bucket: Bucket::new(self.options.subscribe()),
            metrics: ManagerMetrics::new(&metrics, &self.flags.controllers),
            exported: metrics,
        }
    }

    /// Settles the election for the life of the process. While a migration file that the ConfigMap
    /// names is faulty nothing runs, since any controller might belong to the other manager.
    async fn plan(
        &self,
        shared: &Shared,
        follower: &Follower<'_>,
    ) -> Option<(Election, Option<Migration>)> {
        follower.loaded().await;
        loop {
            let election = self.options.borrow().election.clone();
            let migration = election
                .as_ref()
                .map_or(Ok(None), |election| self.flags.migration(election));
            match migration {
                Ok(migration) => {
                    follower.settle(election.clone());
                    return election.map(|election| (election, migration));
                }
                Err(faults) => {
                    let note = format!(
                        "No controller runs until this is mended: {}",
                        faults.join("; ")
                    );
                    tracing::error!("{note}");
                    shared.report(None, "InvalidLeaderMigration", &note).await;
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn lead(
        &self,
        shared: &Arc<Shared>,
        plan: Option<(Election, Option<Migration>)>,
        life: &Term,
    ) {
        let Some((election, migration)) = plan else {
            shared.metrics.leading(Role::Main, true);
            return supervise(shared, &self.flags.controllers, life.clone()).await;
        };
        let placed = |placement| -> Vec<Configured> {
            let place = |name| {
                migration
                    .as_ref()
                    .map_or(Placement::MainLease, |m| m.placement(name))
            };
            let controllers = self.flags.controllers.iter();
            controllers
                .filter(|c| place(c.name) == placement)
                .cloned()
                .collect()
        };
        let (staying, moving) = (
            placed(Placement::MainLease),
            placed(Placement::MigrationLease),
        );
        let as_leader = |term: Term| async {
            let term = term;
            let migrate = async {
                if let Some(Migration { lease, .. }) = &migration {
                    lead_migration(shared, &election, lease, &moving, &term).await;
                }
            };
            tokio::join!(supervise(shared, &staying, term.clone()), migrate);
        };
        let candidate = Candidate::new(shared, &election, Role::Main, &election.name);
        candidate.campaign(life, as_leader).await;
    }
}

/// Contends for the migration Lease, but only while one of its controllers is turned on here:
/// holding it otherwise would keep them from running anywhere.
async fn lead_migration(
    shared: &Arc<Shared>,
    election: &Election,
    lease: &str,
    moving: &[Configured],
    main: &Term,
) {
    let mut options = shared.options.clone();
    let mut until_wanted = async move |wanted: bool| {
        let any_on =
            |options: &Options| moving.iter().any(|c| options.controllers.contains(c.name));
        // The sender outlives every term.
        let _ = options.wait_for(|options| any_on(options) == wanted).await;
    };
    while main.run(until_wanted(true)).await.is_some() {
        let contending = main.child();
        let withdraw = async {
            contending.run(until_wanted(false)).await;
            contending.end();
        };
        let candidate = Candidate::new(shared, election, Role::Migration, lease);
        tokio::join!(
            withdraw,
            candidate.campaign(&contending, |term| supervise(shared, moving, term))
        );
    }
}

async fn follow_release(client: &Client, catalogues: &Catalogues) {
    loop {
        let version = timeout(REQUEST_TIMEOUT, client.apiserver_version()).await;
        // A cluster that cannot be reached is reported by the ConfigMap's watch.
        let release = version
            .ok()
            .and_then(|version| Release::parse(&version.ok()?.git_version));
        if let Some(release) = release {
            catalogues.follow(release);
        }
        sleep(release.map_or(RETRY, |_| RELEASE_RECHECK)).await;
    }
}
