//! Whatever the object, its patch applies, and a second pass patches nothing.

use proptest::collection::btree_map;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tidegate::admission::{Owners, Rules};
use tidegate::labels::Mode;
use tidegate::options::Catalogues;
use tidegate::pullsubscription::auth::AuthConfig;

use crate::{CLASS, PULL};

fn rules() -> Rules {
    let owner = |uid| json!({"metadata": {"uid": uid, "generation": 3, "resourceVersion": "40"}});
    let owners = Owners::from_manifests(&[owner("a"), owner("b")], &Default::default()).unwrap();
    let rules = Rules::new(
        Catalogues::new(tidegate::controllers::registry().catalogue()),
        owners,
    );
    let auth = "clusterDefaults: {serviceAccountName: puller, secret: {name: key, key: key.json}}";
    let auth = [("default-auth-config".to_owned(), auth.to_owned())];
    rules.set_auth(AuthConfig::parse(&auth.into()).unwrap());
    rules
}

/// Absent, null, empty or filled.
fn map(keys: &'static [&str], values: Vec<Value>) -> impl Strategy<Value = Option<Value>> {
    let filled = btree_map(select(keys), select(values), 0..=keys.len()).prop_map(|it| json!(it));
    option::weighted(0.85, prop_oneof![1 => Just(Value::Null), 6 => filled])
}

fn object() -> impl Strategy<Value = Value> {
    let texts = |all: &[&str]| all.iter().map(|it| json!(it)).collect::<Vec<_>>();
    let labels = map(
        &["controller", "generation", "version", "a/b~c"],
        texts(&["a", "b", "gone", "00002", ""]),
    );
    let annotations = map(
        &[
            CLASS,
            "autoscaling.knative.dev/minScale",
            "autoscaling.knative.dev/max-scale",
            "x",
        ],
        texts(&["keda.autoscaling.knative.dev", "1", ""]),
    );
    let durations = map(
        &["ackDeadline", "retentionDuration", "serviceAccountName"],
        vec![json!("20m"), json!(""), Value::Null],
    );
    let secret = option::of(select(vec![
        json!({}),
        Value::Null,
        json!({"name": "n", "key": "k"}),
    ]));
    let owner = option::weighted(0.9, select(vec!["a", "b", "gone"]));
    (labels, annotations, durations, secret, owner).prop_map(
        |(labels, annotations, spec, secret, owner)| {
            let mut object = json!({"metadata": {"name": "n"}});
            let owners = owner.map(|uid| json!([{"uid": "x"}, {"uid": uid, "controller": true}]));
            for (key, value) in [
                ("labels", labels),
                ("annotations", annotations),
                ("ownerReferences", owners),
            ] {
                object["metadata"]
                    .as_object_mut()
                    .unwrap()
                    .extend(value.map(|it| (key.into(), it)));
            }
            if let Some(mut spec) = spec {
                spec.as_object_mut()
                    .into_iter()
                    .zip(secret)
                    .for_each(|(spec, it)| _ = spec.insert("secret".into(), it));
                object["spec"] = spec;
            }
            object
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_patch_applies_and_is_the_last(
        mut object in object(),
        old in option::of(object()),
        (api_version, kind) in select(vec![(PULL, "PullSubscription"), ("v1", "Pod")]),
        mode in select(vec![Mode::Generation, Mode::Version]),
    ) {
        static RULES: std::sync::LazyLock<Rules> = std::sync::LazyLock::new(rules);
        json_patch::merge(&mut object, &json!({"apiVersion": api_version, "kind": kind}));
        let before = object.clone();
        let patch = |object: &Value| RULES.judge_manifest(object.clone(), old.clone(), Some(mode)).unwrap().patch;
        let first = patch(&object);
        json_patch::patch(&mut object, &first).unwrap();
        prop_assert_eq!(patch(&object), [], "after {:?}", first);

        prop_assert_eq!(&object["metadata"]["labels"]["a/b~c"], &before["metadata"]["labels"]["a/b~c"]);
        if kind == "Pod" {
            prop_assert!(first.iter().all(|it| it.path().as_str().starts_with("/metadata/labels")));
        }
    }
}
