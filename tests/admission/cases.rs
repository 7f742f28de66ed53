//! Every recorded case, over HTTPS.

use serde_json::Value;
use testbed::Standalone;

#[tokio::test]
async fn every_case_gets_its_verdict() {
    let tidegate = Standalone::start(crate::TIDEGATE, &[]).await;
    let (mut count, mut wrong) = (0, Vec::new());
    for file in [
        "pullsubscriptions",
        "pullsubscriptions-added",
        "controller-configmaps",
    ] {
        let lines =
            std::fs::read_to_string(testbed::checkout(&format!("tests/cases/{file}.jsonl")));
        for line in lines.unwrap().lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let mut object = case["object"].clone();
            let response = tidegate.admit(&mut object, &case["oldObject"]).await;
            let message = response["status"]["message"].as_str().unwrap_or_default();
            let mut names = case["denialNames"].as_array().into_iter().flatten();
            let mut defaults = case["afterDefaulting"].as_object().into_iter().flatten();
            if response["allowed"] != case["allowed"]
                || !names.all(|name| message.contains(name.as_str().unwrap()))
                || !defaults.all(|(pointer, value)| object.pointer(pointer) == Some(value))
            {
                wrong.push(format!("{}: {response}", case["name"]));
            }
            count += 1;
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(count, 188);
}
