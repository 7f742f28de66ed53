//! How an object stands to an owner, going by its owner references and its stamp.

use kube::api::{ApiResource, ObjectMeta};
use serde::Serialize;

use crate::labels::{CONTROLLER, Mode};

/// What a stamp says of a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// Made from a later owner than the one that was read.
    Newer,
    /// Made from the owner as it is.
    Current,
    /// Made from an earlier one.
    Outdated,
    /// A child with no stamp of this owner, so of unknown age.
    Unstamped,
    /// Not a child: it only carries a copy of one's labels.
    Inherited,
}

/// An object that the owner controls, or that is labelled as if it did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Child {
    /// Its kind.
    pub resource: ApiResource,
    /// Its namespace, if its kind has them.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Its uid when it was listed.
    pub uid: String,
    /// Its resourceVersion when it was listed.
    pub resource_version: String,
    /// The owner's counter in its stamp.
    pub stamp: Option<(Mode, u64)>,
    /// What that makes it.
    pub standing: Standing,
    /// Whether it is being deleted already.
    pub terminating: bool,
}

impl Child {
    /// `None` if `object` has nothing to do with `owner`.
    pub fn of(owner: &ObjectMeta, resource: &ApiResource, object: ObjectMeta) -> Option<Self> {
        let uid = owner.uid.as_ref()?;
        let label = |key| object.labels.as_ref()?.get(key);
        let labelled = label(CONTROLLER) == Some(uid);
        let controlled = (object.owner_references.iter().flatten())
            .any(|reference| reference.controller == Some(true) && reference.uid == *uid);
        let stamp = [Mode::Generation, Mode::Version]
            .into_iter()
            .find_map(|mode| Some((mode, label(mode.key())?.parse::<u64>().ok()?)))
            .filter(|_| labelled);
        let standing = match stamp {
            _ if !controlled && !labelled => return None,
            _ if !controlled => Standing::Inherited,
            None => Standing::Unstamped,
            Some((Mode::Generation, stamped)) => {
                match i128::from(stamped).cmp(&owner.generation.unwrap_or(0).into()) {
                    std::cmp::Ordering::Less => Standing::Outdated,
                    std::cmp::Ordering::Equal => Standing::Current,
                    std::cmp::Ordering::Greater => Standing::Newer,
                }
            }
            Some((Mode::Version, _))
                if label(Mode::Version.key()) == owner.resource_version.as_ref() =>
            {
                Standing::Current
            }
            Some((Mode::Version, _)) => Standing::Outdated,
        };
        Some(Self {
            resource: resource.clone(),
            namespace: object.namespace,
            name: object.name?,
            uid: object.uid?,
            resource_version: object.resource_version?,
            stamp,
            standing,
            terminating: object.deletion_timestamp.is_some(),
        })
    }
}
