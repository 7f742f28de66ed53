//! The names of a PullSubscription's children. They match knative-gcp's byte for byte, which is
//! what lets an install be taken over in place.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use md5::{Digest, Md5};

const SOURCE_LABEL: &str = "events.cloud.google.com/source-name";
const CHANNEL_LABEL: &str = "events.cloud.google.com/channel-name";
const LONGEST_NAME: usize = 63;
const LONGEST_SUBSCRIPTION_ID: usize = 255;
/// What is left of a name beside an MD5 in hex.
const BESIDE_HASH: usize = LONGEST_NAME - 32;

/// What made the object, as its labels say. It decides how every name starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// One of knative-gcp's sources.
    Source,
    /// One of its channels.
    Channel,
    /// A user.
    User,
}

impl Origin {
    /// Every origin. Labels can change, so children may carry the prefix of any.
    pub const ALL: [Self; 3] = [Self::Source, Self::Channel, Self::User];

    /// The origin that the labels give now.
    pub fn of(object: &ObjectMeta) -> Self {
        match &object.labels {
            Some(labels) if labels.contains_key(SOURCE_LABEL) => Self::Source,
            Some(labels) if labels.contains_key(CHANNEL_LABEL) => Self::Channel,
            _ => Self::User,
        }
    }

    /// The ID of the object's own subscription.
    pub fn subscription_id(self, object: &ObjectMeta) -> String {
        let [namespace, name, uid] = identity(object);
        let start = format!("{}_{namespace}_{name}", self.prefix());
        let room = (LONGEST_SUBSCRIPTION_ID - 1).saturating_sub(uid.len());
        format!("{}_{uid}", head(&start, room))
    }

    /// The name of the Deployment, the TriggerAuthentication and the ScaledObject.
    pub fn workload(self, object: &ObjectMeta) -> String {
        let [_, name, uid] = identity(object);
        shorten(&format!("{}-{name}", self.prefix()), &format!("-{uid}"))
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Source => "cre-src",
            Self::Channel => "cre-chan",
            Self::User => "cre-ps",
        }
    }
}

/// Whether the subscription was made for this very object. No other is ever changed or deleted.
pub fn owns_subscription(object: &ObjectMeta, id: &str) -> bool {
    let uid = object.uid.as_deref();
    uid.is_some_and(|uid| id.ends_with(&format!("_{uid}")))
}

/// The object's name as a label's value, shortened only if it must be.
pub fn label_value(name: &str) -> String {
    shorten(name, "")
}

/// The namespace, name and uid, which every stored object has.
pub fn identity(object: &ObjectMeta) -> [&str; 3] {
    [&object.namespace, &object.name, &object.uid].map(|part| part.as_deref().unwrap_or_default())
}

/// Joins the two within 63 characters, as Knative's `kmeta.ChildName` does.
fn shorten(parent: &str, suffix: &str) -> String {
    let whole = format!("{parent}{suffix}");
    if whole.len() <= LONGEST_NAME {
        return whole;
    }
    if suffix.len() < BESIDE_HASH {
        let start = head(parent, BESIDE_HASH - suffix.len());
        return format!("{start}{}{suffix}", hex::encode(Md5::digest(parent)));
    }
    let start = head(parent, BESIDE_HASH);
    let name = format!("{start}{}{suffix}", hex::encode(Md5::digest(whole)));
    head(&name, LONGEST_NAME).trim_end_matches('-').to_owned()
}

fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const UID: &str = "11186600-4003-4ad6-90e7-22780053debf";

    fn object(name: &str, uid: &str) -> ObjectMeta {
        ObjectMeta {
            namespace: Some("shop".into()),
            name: Some(name.into()),
            uid: Some(uid.into()),
            ..Default::default()
        }
    }

    #[test]
    fn names_match_the_original() {
        let longest = "n".repeat(253);
        #[rustfmt::skip]
        let cases = [
            (Origin::User, "orders", UID, "cre-ps-orders-11186600-4003-4ad6-90e7-22780053debf"),
            (Origin::User, "orders-from-europe-1", UID, "cre-ps-orders-from-europe-19b539866adf354ba28876a27c9bd9bf2-111"),
            (Origin::User, "orders-from-europe-west", UID, "cre-ps-orders-from-europe-west2fa26903afce80597ae380fdf3866932"),
            (Origin::Source, "orders-from-the-european-warehouses", UID, "cre-src-orders-from-the-europea5e29fe879c0001b0a86c3db117fa70a3"),
            (Origin::User, &longest, UID, "cre-ps-nnnnnnnnnnnnnnnnnnnnnnnn7fbdaf9eac39ad370a37e801911ecb58"),
            (Origin::Channel, "mynameistoooooolongggggggggggggggggggggggggggggggggg", "uid", "cre-chan-mynameistoooooolon597d25200bc5966cf43c8847aba50757-uid"),
        ];
        for (origin, name, uid, workload) in cases {
            assert_eq!(origin.workload(&object(name, uid)), workload);
        }
        let id = |name| Origin::User.subscription_id(&object(name, UID));
        assert_eq!(id("orders"), format!("cre-ps_shop_orders_{UID}"));
        assert_eq!(
            id(&longest),
            format!("cre-ps_shop_{}_{UID}", &longest[..206])
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn every_name_fits(name in "[a-z]([-.]?[a-z0-9]){0,126}") {
            let object = object(&name, UID);
            for origin in Origin::ALL {
                let id = origin.subscription_id(&object);
                prop_assert!(id.len() <= 255 && owns_subscription(&object, &id));
                for name in [origin.workload(&object), label_value(&name)] {
                    prop_assert!(name.len() <= 63 && !name.ends_with(['-', '.']));
                }
            }
            prop_assert_eq!(label_value(&name) == name, name.len() <= 63);
        }
    }
}
