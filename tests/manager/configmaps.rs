//! The parser of options, and the verdicts on controller ConfigMaps.

use std::{collections::BTreeMap, time::Duration};

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::Value;
use tidegate::{
    options::{
        Catalogue, Catalogues, Key, KnownController, RateLimit, Release, Source, judge_configmap,
        parse, parse_configmap,
    },
    verdict::{Verdict, summary},
};

const KCM: &str = "kube-controller-manager";

pub fn data(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string()))
        .collect()
}

/// Asserts that the faults, and then the warnings, hold this text; or, for "", that there are none.
#[track_caller]
pub fn assert_verdict(verdict: &Verdict, fault: &str, warning: &str) {
    for (said, expected) in [
        (summary(&verdict.faults), fault),
        (verdict.warnings.join("; "), warning),
    ] {
        assert!(
            said.contains(expected) && said.is_empty() == expected.is_empty(),
            "expected {expected:?} in {verdict:#?}"
        );
    }
}

fn own() -> Catalogue {
    let mut catalogue = Catalogue::default();
    catalogue
        .add(KnownController::named("widget-controller"))
        .unwrap();
    catalogue
}

fn judge(manager: &str, pairs: &[(&str, &str)]) -> Verdict {
    judge_configmap(&Catalogues::new(own()), manager, &data(pairs), None)
}

/// The recorded verdicts.
pub fn cases() -> Vec<Value> {
    let lines = include_str!("../cases/controller-configmaps.jsonl").lines();
    let cases: Vec<_> = lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(cases.len(), 60);
    cases
}

#[test]
fn explains_faults_and_doubts() {
    #[rustfmt::skip]
    let rows = [
        (KCM, "controllers", "*,-nodeipma", r#"data[controllers]: "nodeipma" is not in the list of known controllers (did you mean "nodeipam"?)"#, ""),
        (KCM, "controllers", "-ttl", "", "turns nothing on"),
        (KCM, "controllers", "*,job,-job-controller", "", "job-controller both on and off"),
        (KCM, "controllers", "*, -ttl", "", "trims no spaces"),
        (KCM, "controllers", "job\nttl", "", "only the first line"),
        (KCM, "controllers", "job,ttl\n", "", ""),
        (KCM, "controlers", "*", "", r#"did you mean "controllers"?"#),
        (KCM, "concurrent-job-syncs", "5", "", ""),
        (KCM, "kube-api-content-type", "application/vnd.kubernetes.protobuf", "", ""),
        (KCM, "kube-api-content-type", "text/xml", r#"not "text/xml""#, ""),
        (KCM, "leader-elect-resource-name", "", "1 to 253", ""),
        (KCM, "leader-elect-resource-namespace", "a.b", "1 to 63", ""),
        (KCM, "leader-elect-lease-duration", "900ms", "at least 1s", ""),
        (KCM, "leader-elect-lease-duration", "600000h", "at most 68 years", ""),
        (KCM, "leader-elect-retry-period", "-2s", "must be above 0", ""),
        (KCM, "enable-leader-migration", "true", "", ""),
        ("kube-controller-manager-1.31", "controllers", "selinux-warning-controller", "arrived in Kubernetes 1.32, and this is 1.31", ""),
        ("kube-controller-manager-1.29", "controllers", "svm", "arrived in Kubernetes 1.30", ""),
        ("kube-controller-manager-1.28", "controllers", "storage-version-gc", "", "feature gate"),
        ("kube-controller-manager-1.27", "controllers", "*", "kube-controller-manager-1.28 to -1.36", ""),
        ("katalist", "controllers", "*", r#"(did you mean "katalyst"?); use katalyst, tidegate, kube-controller-manager"#, ""),
        ("katalyst", "leader-elect-resource-lock", "endpointsleases", "", "Katalyst runs no controller"),
        ("tidegate", "controllers", "*, -widget-controller", "", ""),
        ("tidegate", "controllers", "job", r#""job" is not in the list"#, ""),
        ("tidegate", "kube-api-qpss", "5", r#"(did you mean "kube-api-qps"?)"#, ""),
        ("tidegate", "kube-api-content-type", "application/yaml", r#"must be "application/json""#, ""),
        ("tidegate", "leader-elect-lease-duration", "30s", "", "takes effect when Tidegate next starts"),
        ("tidegate", "enable-leader-migration", "true", "", "no effect without leader-migration-config"),
        ("tidegate", "contention-profiling", "true", "", "no effect without profiling"),
    ];
    for (manager, key, value, fault, warning) in rows {
        assert_verdict(&judge(manager, &[(key, value)]), fault, warning);
    }
}

#[test]
fn selects_by_first_mention_then_by_default() {
    let catalogue = Release::NEWEST.catalogue();
    let runs = |list, name| {
        let parsed = parse(&[(Key::Controllers, list)], &catalogue, Source::ConfigMap);
        parsed.options.unwrap().controllers.contains(name)
    };
    assert!(runs("job,-job-controller", "job-controller"));
    assert!(!runs("-ttl,ttl,*", "ttl-controller"));
    assert!(runs("-ttl,*", "job-controller"));
    assert!(!runs("-ttl", "job-controller"));
    assert!(!runs("", "job-controller"));
    assert!(!runs("*", "token-cleaner-controller"));
    assert!(runs("*\n\n tokencleaner", "token-cleaner-controller"));
}

#[test]
fn reads_rates_as_client_go_does() {
    let limit = |qps, burst| {
        let parsed = parse(
            &[(Key::Qps, qps), (Key::Burst, burst)],
            &own(),
            Source::Flags,
        );
        let limit = parsed.options.map(|options| options.rate_limit);
        limit.map(|limit| limit.map(|RateLimit { qps, burst }| (qps, burst)))
    };
    assert_eq!(limit("0.5", "0x20"), Some(Some((0.5, 32))));
    assert_eq!(limit("0", "0"), Some(Some((5.0, 10))));
    assert_eq!(limit("0", "7"), Some(Some((5.0, 7))));
    assert_eq!(limit("-1", "0"), Some(None));
    assert_eq!(limit("0", "-1"), None);
}

#[test]
fn flags_take_the_place_of_keys() {
    let data = data(&[
        ("controllers", "widget-controller"),
        ("min-resync-period", "1m"),
    ]);
    let options = parse_configmap(&data, &[(Key::Controllers, "")], &own())
        .options
        .unwrap();
    assert!(!options.controllers.contains("widget-controller"));
    assert_eq!(options.min_resync_period, Duration::from_secs(60));
}

#[test]
fn the_configmap_is_not_blamed_for_a_flag() {
    let flags = [
        (Key::Controllers, "-widget-controller"),
        (Key::LeaseDuration, "12s"),
    ];
    let data = data(&[("leader-elect-renew-deadline", "13s")]);
    let verdict = parse_configmap(&data, &flags, &own()).verdict;
    assert_verdict(&verdict, "--leader-elect-lease-duration: ", "");
}

#[test]
fn an_update_may_keep_a_fault_but_not_add_one() {
    let catalogues = Catalogues::new(own());
    let old = data(&[("controllers", "nonsense")]);
    let update =
        |new| judge_configmap(&catalogues, KCM, &data(&[("controllers", new)]), Some(&old));
    assert_verdict(&update("nonsense,job"), "", "it was so before");
    assert_verdict(&update("rubbish"), "rubbish", "");
}

#[test]
fn knows_each_release() {
    let catalogues = Catalogues::new(own());
    let count = |minor| {
        catalogues
            .get(&format!("{KCM}-1.{minor}"))
            .unwrap()
            .controllers()
            .len()
    };
    assert_eq!(
        (28..=36).map(count).collect::<Vec<_>>(),
        [42, 44, 45, 45, 48, 49, 50, 50, 52]
    );

    let judge = |version, list| {
        catalogues.follow(Release::parse(version).unwrap());
        judge_configmap(&catalogues, KCM, &data(&[("controllers", list)]), None)
    };
    assert_verdict(&judge("v1.36.0", "podgroup-protection-controller"), "", "");
    assert_verdict(
        &judge("v1.34.3-gke.100", "podgroup-protection-controller"),
        "this is 1.34",
        "",
    );
    assert_verdict(
        &judge("v1.40.0", "brand-new-controller"),
        "",
        "not those of 1.40",
    );
    assert_verdict(&judge("v1.40.0", "cronjbo"), "did you mean", "");
}

#[test]
fn takes_catalogues_of_the_user() {
    let define = |yaml| Catalogues::new(own()).define(yaml);
    let catalogues =
        define("shop: [cart, {name: till-controller, aliases: [till], enabledByDefault: false}]")
            .unwrap();
    let judge = |list| judge_configmap(&catalogues, "shop", &data(&[("controllers", list)]), None);
    assert_verdict(&judge("*,till"), "", "");
    assert_verdict(&judge("carts"), r#"did you mean "cart"?"#, "");
    assert!(define("").is_ok() && define("{}").is_ok());
    for (yaml, cause) in [
        ("tidegate: [a]", "built-in"),
        (
            "shop: [a, {name: b, aliases: [a]}]",
            r#"shop[1]: the controller name "a" is already taken"#,
        ),
        ("shop: [-a]", "must start with"),
        ("shop: [{name: a, alias: b}]", "unknown field `alias`"),
        ("shop: a", "shop: invalid type"),
        ("a secret", "not a YAML mapping"),
    ] {
        let error = define(yaml).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn refuses_outsize_input_briefly() {
    let many = "x,".repeat(500_000);
    assert_verdict(
        &judge(KCM, &[("controllers", &many)]),
        "more than 256 items",
        "",
    );
    let long = "x".repeat(1_000_000);
    for key in Key::ALL {
        assert!(
            summary(&judge(KCM, &[(key.name(), &long)]).faults).len() < 300,
            "{key:?}"
        );
    }
}

fn value() -> impl Strategy<Value = String> {
    prop_oneof![
        "[-+]?(0[xob]?)?[0-9a-f_.p]{0,12}",
        "[-+]?([0-9.]{1,20}(ns|us|µs|ms|s|m|h)){1,3}",
        "([-*, \"\n\r]|job|ttl|svm){0,8}",
        "true|false|leases|inf|NaN",
        "\\PC{0,12}",
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn accepted_options_are_safe_to_run(given in prop::collection::vec((prop::sample::select(&Key::ALL), value()), 0..4)) {
        let settings: Vec<_> = given.iter().map(|(key, value)| (*key, value.as_str())).collect();
        let parsed = parse(&settings, &Release::NEWEST.catalogue(), Source::ConfigMap);
        prop_assert_eq!(parsed.options.is_some(), parsed.verdict.is_allowed());
        if let Some(options) = parsed.options {
            prop_assert!(options.rate_limit.is_none_or(|limit| limit.qps > 0.0 && limit.burst > 0));
            if let Some(election) = options.election {
                prop_assert!(election.lease_duration > election.renew_deadline);
                prop_assert!(election.renew_deadline > election.retry_period);
                prop_assert!(!election.retry_period.is_zero());
            }
        }
    }

    #[test]
    fn layout_does_not_change_a_selection(
        items in prop::collection::vec(("\\*|-?(job|ttl|tokencleaner|job-controller)", " *(,|\n|,\r?\n) *"), 1..6),
    ) {
        let select = |list: &str, source| {
            parse(&[(Key::Controllers, list)], &Release::NEWEST.catalogue(), source).options.unwrap().controllers
        };
        let plain: Vec<_> = items.iter().map(|(item, _)| item.as_str()).collect();
        let loose: String = items.iter().map(|(item, gap)| format!("{item}{gap}")).collect();
        let loose = loose.trim_end().trim_end_matches(',');
        prop_assert_eq!(select(loose, Source::ConfigMap), select(&plain.join(","), Source::Kubeadm));
    }
}
