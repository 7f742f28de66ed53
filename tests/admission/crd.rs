//! The chart's CRD is a copy of the one that the Rust type generates.

const HEADER: &str =
    "# Generated from src/pullsubscription by: UPDATE_CRD=1 cargo test --test admission crd\n";

#[test]
fn the_chart_holds_the_generated_crd() {
    let crd = serde_json::to_value(tidegate::pullsubscription::crd::definition()).unwrap();
    let generated = HEADER.to_owned() + &serde_saphyr::to_string(&crd).unwrap();
    let path = testbed::checkout("charts/tidegate/templates/crd.yaml");
    if std::env::var_os("UPDATE_CRD").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    let charted = std::fs::read_to_string(path).unwrap();
    assert!(
        charted == generated,
        "the chart's CRD has drifted.\n{HEADER}"
    );
}
