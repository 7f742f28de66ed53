//! Starting and stopping.

use std::io::{Read, Write};
use std::process::Command;

use testbed::{Standalone, output, review, stall, until};

use crate::{TIDEGATE, assert_mentions, pullsubscription};

#[test]
fn with_no_cluster_it_names_the_flag() {
    let mut command = Command::new(TIDEGATE);
    command.arg("serve").env_remove("KUBERNETES_SERVICE_HOST");
    assert_mentions(
        output(&mut command, "").unwrap_err(),
        &["no cluster", "--standalone"],
    );
}

#[tokio::test]
async fn sigterm_turns_it_unready_and_it_answers_through_the_drain() {
    let mut tidegate = Standalone::start(TIDEGATE, &["--drain=5s"]).await;
    let body = review(&pullsubscription("a"), &serde_json::Value::Null).to_string();
    let ca = std::fs::read(tidegate.certs.path().join("ca.crt")).unwrap();
    let mut idle = stall::connect(tidegate.address(), &ca);
    idle.flush().unwrap();
    assert!(
        !tidegate
            .post("/validate", body.clone())
            .await
            .headers()
            .contains_key("connection")
    );

    tidegate.server.process.signal("TERM");
    until("it to be unready", async || {
        tidegate.server.get("/readyz").await.is_err()
    })
    .await;
    tidegate.server.get("/healthz").await.unwrap();
    for _connection in ["pooled", "new"] {
        let response = tidegate.post("/validate", body.clone()).await;
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["connection"], "close");
    }
    assert!(tidegate.server.process.exit().await.success());
    assert!(!idle.read(&mut [0]).is_ok_and(|bytes| bytes > 0));
}

/// It costs no CPU, and runs beside the other tests.
#[tokio::test]
async fn an_idle_connection_outlives_the_api_servers_90_seconds() {
    let tidegate = Standalone::start(TIDEGATE, &[]).await;
    let ca = std::fs::read(tidegate.certs.path().join("ca.crt")).unwrap();
    let mut stream = stall::connect(tidegate.address(), &ca);
    for pause in [0, 92] {
        std::thread::sleep(std::time::Duration::from_secs(pause));
        stream
            .write_all(b"POST /validate HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n")
            .unwrap();
        let mut answer = [0; 1024];
        let length = stream.read(&mut answer).unwrap();
        assert!(answer[..length].starts_with(b"HTTP/1.1 400"));
    }
}
