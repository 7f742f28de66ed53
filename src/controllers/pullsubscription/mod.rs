//! The PullSubscription controller. This file wires it up; `reconcile` is the place to start reading.

mod addressables;
mod apply;
mod cache;
mod children;
mod config;
mod data_plane;
mod destination;
mod events;
mod finalize;
mod flags;
mod health;
mod identity;
mod pass;
mod pods;
mod reconcile;
mod settings;
mod status;
mod stored;
mod subscription;
mod wake;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures::channel::mpsc;
use futures::{StreamExt, stream};
use kube::runtime::controller::{self, Controller};
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;

use self::addressables::Addressables;
use self::cache::Listener;
use self::children::Children;
use self::config::Config;
use self::flags::{AllowedProjects, PullSubscriptionFlags};
use self::identity::Identities;
use self::pass::Memory;
use self::stored::{Objects, Stored};
use self::wake::Wake;
use crate::gcp::subscriptions::Subscriptions;
use crate::gcp::{self, Connection};
use crate::manager::{Context, Outcome, Registration, StartError};
use crate::pullsubscription::build::Install;

/// How many objects are reconciled at once. They mostly wait, on the API server or on Google.
const WORKERS: u16 = 16;

/// The controller, for a registry.
pub fn registration() -> Registration {
    Registration::new(
        "keda-pullsubscription-controller",
        "Gives each PullSubscription its subscription, adapter and ScaledObject",
        start,
    )
    .alias("pullsubscription")
}

/// What the passes of one run share.
struct Reconciler {
    context: Context,
    install: Install,
    default_project: Option<String>,
    metadata_project: OnceLock<String>,
    allowed_projects: AllowedProjects,
    cluster_domain: String,
    config: Arc<Config>,
    objects: Objects,
    children: Children,
    addressables: Addressables,
    subscriptions: Subscriptions,
    identities: Identities,
    wake: Arc<Wake>,
    /// By uid. An object's entry is taken out for the length of a pass.
    memories: Mutex<HashMap<String, Memory>>,
    queue: mpsc::UnboundedSender<ObjectRef<Stored>>,
}

async fn start(context: Context, flags: PullSubscriptionFlags) -> Result<Outcome, StartError> {
    let connection = Connection::from_env();
    let install = flags.install(&connection)?;
    let (queue, queued) = mpsc::unbounded();
    let (config, config_changes) = Config::watch(&context);
    let (objects, writer) = Objects::new();
    let reconciler = Arc::new(Reconciler {
        install,
        default_project: flags.project()?,
        metadata_project: OnceLock::new(),
        allowed_projects: flags.allowed_projects,
        cluster_domain: destination::cluster_domain(),
        config,
        objects,
        children: Children::watch(&context),
        addressables: Addressables::default(),
        subscriptions: Subscriptions::new(&connection).await?,
        identities: Identities::new(&connection).await?,
        wake: Wake::new(flags.fast_wake, &context, &connection)?,
        memories: Mutex::default(),
        queue,
        context: context.clone(),
    });
    context.spawn(
        "PullSubscriptions",
        reconciler.clone().watch_objects(writer),
    );

    // The watches above say what to reconcile, so the controller needs no stream of its own.
    let controller = Controller::for_stream(stream::pending(), reconciler.objects.store.clone())
        .with_config(controller::Config::default().concurrency(WORKERS))
        .reconcile_on(queued.boxed())
        .reconcile_all_on(config_changes);
    context.drive(controller, move |object| {
        reconciler.clone().reconcile(object)
    });
    Ok(Outcome::Started)
}

impl Reconciler {
    /// A function that has `object` reconciled again.
    fn trigger(&self, object: &Stored) -> Listener {
        let (queue, object) = (self.queue.clone(), ObjectRef::from_obj(object));
        // The queue closes only when the run ends.
        Arc::new(move || _ = queue.unbounded_send(object.clone()))
    }

    /// The project that the cluster is in.
    async fn metadata_project(&self) -> Result<&String, gcp::MetadataError> {
        if let Some(project) = self.metadata_project.get() {
            return Ok(project);
        }
        // Outside the cell, where each worker would wait out the timeouts of all the others.
        let project = gcp::metadata_project().await?;
        Ok(self.metadata_project.get_or_init(|| project))
    }
}
