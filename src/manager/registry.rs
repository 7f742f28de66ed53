//! The controllers that a manager can run, each with its names, flags and start function. No I/O.

use std::sync::Arc;

use clap::{ArgMatches, Args, Command};
use futures::{FutureExt, future::BoxFuture};

use super::Context;
use crate::options::{Catalogue, Key, KnownController};

/// Why a controller could not start. `?` converts any error or string to it.
pub type StartError = Box<dyn std::error::Error + Send + Sync>;

/// How a start function that did not fail ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// The controller runs, in the tasks that it gave to its [`Context`].
    Started,
    /// The controller has nothing to do here, for this reason. It is asked again in the next term
    /// of leadership, or when it is turned off and on.
    Skipped(String),
}

type Starter =
    Arc<dyn Fn(Context) -> BoxFuture<'static, Result<Outcome, StartError>> + Send + Sync>;

/// A controller whose start function already holds its configuration.
#[derive(Clone)]
pub(super) struct Configured {
    pub name: &'static str,
    pub start: Starter,
}

type Configure = Arc<dyn Fn(&ArgMatches) -> Result<Starter, clap::Error> + Send + Sync>;

/// One controller, as the registry knows it.
#[derive(Clone)]
pub struct Registration {
    pub(super) name: &'static str,
    about: &'static str,
    aliases: Vec<String>,
    on_by_default: bool,
    pub(super) add_flags: fn(Command) -> Command,
    configure: Configure,
}

impl Registration {
    /// A controller that is on by default. `about` is its one line in `--help`.
    ///
    /// `C` is the controller's own configuration: its flags are added to `serve`. Use `()` for none.
    ///
    /// `start` is called each time that this replica begins to lead or the controller is turned
    /// on, so it may run many times in one process. It hands its long-lived work to the
    /// [`Context`] and returns. When it fails, the error is reported and it is called again after
    /// a pause; the webhooks and the other controllers carry on.
    pub fn new<C, F>(
        name: &'static str,
        about: &'static str,
        start: impl Fn(Context, C) -> F + Send + Sync + 'static,
    ) -> Self
    where
        C: Args + Clone + Send + Sync + 'static,
        F: Future<Output = Result<Outcome, StartError>> + Send + 'static,
    {
        let start = Arc::new(start);
        Self {
            name,
            about,
            aliases: Vec::new(),
            on_by_default: true,
            add_flags: C::augment_args,
            configure: Arc::new(move |matches| {
                let (config, start) = (C::from_arg_matches(matches)?, start.clone());
                Ok(Arc::new(move |context| {
                    start(context, config.clone()).boxed()
                }))
            }),
        }
    }

    /// Adds another name by which `--controllers` knows this controller.
    #[must_use]
    pub fn alias(mut self, alias: &'static str) -> Self {
        self.aliases.push(alias.to_owned());
        self
    }

    /// Leaves the controller out of `*`, so that it runs only when it is named.
    #[must_use]
    pub fn off_by_default(mut self) -> Self {
        self.on_by_default = false;
        self
    }

    pub(super) fn configure(&self, matches: &ArgMatches) -> Result<Configured, clap::Error> {
        Ok(Configured {
            name: self.name,
            start: (self.configure)(matches)?,
        })
    }

    fn flags(&self) -> Vec<String> {
        let command = (self.add_flags)(Command::new(self.name));
        let flags = command.get_arguments().filter_map(|arg| arg.get_long());
        flags.map(str::to_owned).collect()
    }
}

/// Why a controller cannot be registered.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("cannot register {controller}: {cause}")]
pub struct RegistryError {
    controller: &'static str,
    cause: String,
}

/// The controllers that a manager can run, in the order in which it starts them.
#[derive(Clone, Default)]
pub struct Registry {
    pub(super) controllers: Vec<Registration>,
    catalogue: Catalogue,
}

impl Registry {
    /// A registry with no controllers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a controller, unless one of its names or flags is taken.
    pub fn register(&mut self, controller: Registration) -> Result<&mut Self, RegistryError> {
        let refuse = |cause| RegistryError {
            controller: controller.name,
            cause,
        };
        let mut taken: Vec<_> = self
            .controllers
            .iter()
            .flat_map(Registration::flags)
            .collect();
        taken.extend(Key::ALL.map(|key| key.name().to_owned()));
        if let Some(flag) = controller.flags().iter().find(|flag| taken.contains(flag)) {
            return Err(refuse(format!("the flag --{flag} is already taken")));
        }
        let known = KnownController {
            name: controller.name.to_owned(),
            aliases: controller.aliases.clone(),
            enabled_by_default: controller.on_by_default,
            description: controller.about.to_owned(),
        };
        self.catalogue.add(known).map_err(refuse)?;
        self.controllers.push(controller);
        Ok(self)
    }

    /// The names of the controllers, against which options are checked.
    pub fn catalogue(&self) -> Catalogue {
        self.catalogue.clone()
    }
}
