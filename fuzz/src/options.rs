//! Options that are accepted are safe to run, and a stored ConfigMap can always be written again.
//!
//! An input is `{"manager": NAME, "data": {KEY: VALUE}}`. Three keys hold YAML for its readers.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tidegate::controllers::registry;
use tidegate::options::{
    Catalogues, Key, MANAGER_LABEL, Migration, Options, judge_configmap, judge_kubeadm_config,
    parse_configmap,
};

const KUBEADM: &str = "ClusterConfiguration";
const MIGRATION: &str = "_migration";
const CATALOGUES: &str = "_catalogues";

static BUILT_IN: LazyLock<Catalogues> = LazyLock::new(|| Catalogues::new(registry().catalogue()));

pub fn check(input: &[u8]) -> Option<()> {
    let mut input: Value = serde_json::from_slice(input).ok()?;
    let data: BTreeMap<String, String> =
        serde_json::from_value(input.get_mut("data")?.take()).ok()?;
    let manager = input["manager"].as_str()?;
    let defined = data
        .get(CATALOGUES)
        .and_then(|yaml| BUILT_IN.clone().define(yaml).ok());
    let catalogues = defined.as_ref().unwrap_or(&BUILT_IN);

    assert!(judge_configmap(catalogues, manager, &data, Some(&data)).is_allowed());
    assert!(judge_kubeadm_config(&data, Some(&data)).is_allowed());

    let catalogue = catalogues.get(manager).ok()?;
    let parsed = parse_configmap(&data, &[], &catalogue);
    assert_eq!(parsed.options.is_some(), parsed.verdict.is_allowed());
    parsed.options.inspect(assert_safe);

    let migration = Migration::parse(data.get(MIGRATION)?, &catalogue, "tidegate");
    assert!(migration.map_or_else(|faults| !faults.is_empty(), |it| !it.lease.is_empty()));
    Some(())
}

fn assert_safe(options: &Options) {
    if let Some(limit) = options.rate_limit {
        assert!(
            limit.qps > 0.0 && limit.qps.is_finite() && limit.burst > 0,
            "{limit:?}"
        );
    }
    if let Some(election) = &options.election {
        // Standbys wait for as long as the Lease says, and it counts seconds in 32 bits.
        let stated = election.lease_duration.as_secs_f64().ceil() as i32;
        assert!(
            f64::from(stated) > election.renew_deadline.as_secs_f64(),
            "{election:?}"
        );
        assert!(
            election.renew_deadline > election.retry_period,
            "{election:?}"
        );
        assert!(!election.retry_period.is_zero(), "{election:?}");
    }
}

pub fn seeds() -> Vec<Value> {
    let recorded = crate::cases(include_str!(
        "../../tests/cases/controller-configmaps.jsonl"
    ))
    .map(|case| {
        let object = &case["object"];
        json!({"manager": object["metadata"]["labels"][MANAGER_LABEL], "data": object["data"]})
    });
    let mut defaults = Value::from_iter(Key::ALL.map(|key| (key.name(), key.default_value())));
    defaults[Key::ResourceNamespace.name()] = "shop".into();
    let kubeadm = |version, arguments| {
        json!({KUBEADM: format!(
            "apiVersion: kubeadm.k8s.io/{version}\nkubernetesVersion: v1.34.3\ncontrollerManager:\n  extraArgs:\n{arguments}"
        )})
    };
    let written = [
        ("tidegate", defaults),
        (
            "tidegate",
            json!({"kube-api-qps": "0x1.8p3", "kube-api-burst": "0b1_1"}),
        ),
        (
            "tidegate",
            kubeadm("v1beta3", "    controllers: &all '*,-ttl'\n    again: *all"),
        ),
        (
            "tidegate",
            kubeadm(
                "v1beta4",
                "  - name: controllers\n    value: >-\n      job,tokencleaner",
            ),
        ),
        (
            "shop",
            json!({"controllers": "till", CATALOGUES: "shop: [cart, {name: a, aliases: [till], enabledByDefault: false}]"}),
        ),
        (
            "tidegate",
            json!({MIGRATION: "apiVersion: controllermanager.config.k8s.io/v1beta1\nkind: LeaderMigrationConfiguration\n\
            resourceLock: leases\nleaderName: moving\ncontrollerLeaders:\n- {name: pruner, component: '*'}"}),
        ),
    ];
    let written = written.map(|(manager, data)| json!({"manager": manager, "data": data}));
    recorded.chain(written).collect()
}
