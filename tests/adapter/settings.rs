//! A setting that cannot work stops the adapter at once, with an error that names its variable.

use testbed::Sink;

use crate::{adapter, feed};

#[tokio::test]
async fn a_bad_setting_is_named() {
    let (feed, sink) = (feed().await, Sink::start());
    for (name, value, cause) in [
        ("SINK_URI", "", "relative URL"),
        ("TRANSFORMER_URI", "ftp://127.0.0.1/", "http or https"),
        ("ADAPTER_TYPE", "pubsub-pull", "pubsub_pull"),
        ("PROJECT_ID", "a/b", "not a project"),
        ("PUBSUB_TOPIC_ID", "a/b", "neither a topic ID"),
        ("K_CE_EXTENSIONS", "{}", "not base64"),
        ("K_CE_EXTENSIONS", "W10=", "expected a map"),
        ("K_LOGGING_CONFIG", r#"{"level":"loud"}"#, "not debug"),
        ("ACK_DEADLINE", "30", "not a duration"),
        ("DELIVERY_TIMEOUT", "0", "more than zero"),
        ("DELIVERY_CONCURRENCY", "0", "1..=100000"),
        ("ORDERED", "yes", "true or false"),
    ] {
        let mut process = adapter(&feed, &sink.url(), &[(name, value)]).process;
        assert_eq!(process.exit().await.code(), Some(2), "{name}");
        let log = process.log();
        assert!(log.contains(name) && log.contains(cause), "{log}");
    }
}
