//! The manager's part of the command line: the generic options, and each controller's own flags.

use std::{fs::File, io::Read, path::PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::{Registry, registry::Configured};
use crate::options::{
    self, Catalogue, Catalogues, Election, Key, Migration, Options, Setting, Source,
};

const HEADING: &str = "Controller manager";
/// A ConfigMap can name any path as the migration file, an endless device included.
const MIGRATION_FILE_BYTES: u64 = 1 << 20;

/// Every fault of the manager's flags, and of the files that they name.
#[derive(Debug, thiserror::Error)]
#[error("the controller manager's flags are not valid:\n  {}", .0.join("\n  "))]
pub struct BadFlags(Vec<String>);

/// The flags that a ConfigMap cannot set.
#[derive(Args)]
struct ManagerFlags {
    /// The ConfigMap, in Tidegate's namespace, whose keys set the options that no flag does
    #[arg(long, value_name = "NAME", default_value = "tidegate-controllers")]
    controllers_configmap: String,
    /// This manager's name among the components of the leader migration file
    #[arg(long, value_name = "NAME", default_value = "tidegate")]
    leader_migration_component: String,
    /// YAML that lists the controllers of your own managers, to check their ConfigMaps against
    #[arg(long, value_name = "PATH")]
    catalogues_file: Option<PathBuf>,
}

/// Adds the generic options to a command, and the flags of each controller in the registry.
pub fn add_flags(command: Command, registry: &Registry) -> Command {
    let generic = Key::ALL.map(|key| generic_flag(key, registry));
    // A derived `Args` also writes its doc comment over the command's own description, so the
    // flags are gathered on a command of their own.
    let mut gathered = Command::new(HEADING)
        .next_help_heading(HEADING)
        .args(generic);
    gathered = ManagerFlags::augment_args(gathered);
    for controller in &registry.controllers {
        gathered = (controller.add_flags)(gathered.next_help_heading(controller.name));
    }
    // As in Go, the last of a repeated flag counts, so the chart's `extraArgs` can override its own.
    command
        .args_override_self(true)
        .args(gathered.get_arguments().cloned())
        .groups(gathered.get_groups().cloned())
}

/// Values stay text here, so that the options' parser finds all of their faults together.
fn generic_flag(key: Key, registry: &Registry) -> Arg {
    let mut help = key.help().to_owned();
    if !key.default_value().is_empty() {
        help += &format!(" [default: {}]", key.default_value());
    }
    if key == Key::Controllers {
        for known in registry.catalogue().controllers() {
            let off = (!known.enabled_by_default).then(|| "off by default".to_owned());
            let notes: Vec<_> = known.aliases.iter().cloned().chain(off).collect();
            help += &format!("\n- {}", known.name);
            if !notes.is_empty() {
                help += &format!(" ({})", notes.join(", "));
            }
            help += &format!(": {}", known.description);
        }
    }
    let flag = Arg::new(key.name())
        .long(key.name())
        .value_name(key.value_name())
        .action(ArgAction::Append)
        .help(help);
    if key.is_switch() {
        flag.num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
    } else {
        flag.allow_hyphen_values(true)
    }
}

/// What the command line says, all of it checked.
pub(super) struct Flags {
    given: Vec<(Key, String)>,
    /// The options, if there is no ConfigMap.
    pub options: Options,
    pub catalogue: Catalogue,
    pub catalogues: Catalogues,
    pub controllers: Vec<Configured>,
    pub configmap: String,
    component: String,
}

impl Flags {
    pub fn read(registry: &Registry, matches: &ArgMatches) -> Result<Self, BadFlags> {
        let own = ManagerFlags::from_arg_matches(matches)
            .map_err(|error| BadFlags(vec![error.to_string()]))?;
        let values = |key: Key| matches.get_many::<String>(key.name()).into_iter().flatten();
        let settings: Vec<Setting> = Key::ALL
            .into_iter()
            .flat_map(|key| values(key).map(move |value| (key, value.as_str())))
            .collect();
        let catalogue = registry.catalogue();
        let parsed = options::parse(&settings, &catalogue, Source::Flags);
        let mut faults: Vec<_> = parsed
            .verdict
            .faults
            .iter()
            .map(ToString::to_string)
            .collect();

        // Parsed apart, so that the file's faults are listed beside those of unrelated flags.
        let about_migration = |(key, _): &Setting| {
            matches!(
                key,
                Key::LeaderElect
                    | Key::EnableLeaderMigration
                    | Key::LeaderMigrationConfig
                    | Key::ResourceName
            )
        };
        let migration: Vec<_> = settings.iter().copied().filter(about_migration).collect();
        let election = options::parse(&migration, &catalogue, Source::Flags)
            .options
            .and_then(|options| options.election);
        if let Some(election) = election {
            faults.extend(
                read_migration(&election, &catalogue, &own.leader_migration_component)
                    .err()
                    .into_iter()
                    .flatten(),
            );
        }

        let mut catalogues = Ok(Catalogues::new(catalogue.clone()));
        if let Some(path) = &own.catalogues_file {
            catalogues = catalogues.and_then(|built_in| built_in.load(path));
        }
        let catalogues =
            catalogues.map_err(|error| faults.push(format!("--catalogues-file: {error}")));

        let configured = registry.controllers.iter().filter_map(|controller| {
            let configured = controller.configure(matches);
            configured
                .map_err(|error| faults.push(format!("{}: {error}", controller.name)))
                .ok()
        });
        let controllers = configured.collect();

        let (Some(options), Ok(catalogues), []) = (parsed.options, catalogues, faults.as_slice())
        else {
            return Err(BadFlags(faults));
        };
        for warning in parsed.verdict.warnings {
            tracing::warn!("{warning}");
        }
        Ok(Self {
            given: settings
                .iter()
                .map(|(key, value)| (*key, (*value).to_owned()))
                .collect(),
            options,
            catalogue,
            catalogues,
            controllers,
            configmap: own.controllers_configmap,
            component: own.leader_migration_component,
        })
    }

    /// The generic options that were given as flags.
    pub fn settings(&self) -> Vec<Setting<'_>> {
        self.given
            .iter()
            .map(|(key, value)| (*key, value.as_str()))
            .collect()
    }

    /// Reads the migration file that an election names, if it names one.
    pub fn migration(&self, election: &Election) -> Result<Option<Migration>, Vec<String>> {
        read_migration(election, &self.catalogue, &self.component)
    }
}

fn read_migration(
    election: &Election,
    catalogue: &Catalogue,
    component: &str,
) -> Result<Option<Migration>, Vec<String>> {
    let Some(path) = &election.migration_config else {
        return Ok(None);
    };
    let text =
        File::open(path).and_then(|file| std::io::read_to_string(file.take(MIGRATION_FILE_BYTES)));
    let faults = match text.map(|text| Migration::parse(&text, catalogue, component)) {
        Ok(Ok(migration)) if migration.lease != election.name => return Ok(Some(migration)),
        Ok(Ok(_)) => vec![format!(
            "leaderName: must differ from {}",
            Key::ResourceName.name()
        )],
        Ok(Err(faults)) => faults,
        Err(error) => vec![format!("cannot be read: {error}")],
    };
    let place = format!("--{}={}", Key::LeaderMigrationConfig.name(), path.display());
    Err(faults
        .iter()
        .map(|fault| format!("{place}: {fault}"))
        .collect())
}
