//! What the server refuses, and that it goes on serving meanwhile.

use std::io::{Read, Write};

use serde_json::json;
use testbed::{Standalone, review, stall};

use crate::{TIDEGATE, assert_mentions, controller_configmap};

fn ca(tidegate: &Standalone) -> Vec<u8> {
    std::fs::read(tidegate.certs.path().join("ca.crt")).unwrap()
}

#[tokio::test]
async fn bad_bodies_are_refused_beside_stalled_connections() {
    let tidegate = Standalone::start(TIDEGATE, &[]).await;
    let mut stalled = stall::stalled(tidegate.address(), &ca(&tidegate), 500);
    let mut bodies = stall::bad_bodies();
    bodies.extend([
        ("a list", b"[]".to_vec(), 400, "not an AdmissionReview"),
        (
            "no request",
            br#"{"apiVersion": "v1", "kind": "Pod"}"#.to_vec(),
            400,
            "request",
        ),
    ]);
    for (name, body, status, word) in bodies {
        let response = tidegate.post("/validate", body).await;
        assert_eq!(response.status(), status, "{name}");
        assert_mentions(response.text().await.unwrap(), &[word]);
    }
    let response = tidegate.post("/validation", "").await;
    assert_eq!(response.status(), 404);
    assert_mentions(response.text().await.unwrap(), &["/validate"]);

    let mut old = controller_configmap("large", "*");
    old["metadata"]["annotations"] = json!({"note": "x".repeat(3_000_000)});
    let mut new = old.clone();
    new["data"]["controllers"] = json!("*,-cronjob");
    assert_eq!(
        tidegate.ask("/validate", &review(&new, &old)).await["allowed"],
        true
    );

    // The stalled handshake is closed, and the stalled body answered.
    assert_eq!(stalled[0].sock.read(&mut [0]).unwrap(), 0);
    let mut answer = [0; 12];
    stalled[2].read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 408");
}

#[tokio::test]
async fn a_handshake_avoids_p384_which_costs_ten_times_as_much() {
    let tidegate = Standalone::start(TIDEGATE, &[]).await;
    let mut stream = stall::connect(tidegate.address(), &ca(&tidegate));
    stream.write_all(b"POST").unwrap();
    let group = stream.conn.negotiated_key_exchange_group().unwrap();
    assert_eq!(group.name(), rustls::NamedGroup::X25519);
    let leaf = &stream.conn.peer_certificates().unwrap()[0];
    let (_, leaf) = x509_parser::parse_x509_certificate(leaf).unwrap();
    assert_eq!(leaf.public_key().parsed().unwrap().key_size(), 256);
}

#[tokio::test]
async fn a_large_body_of_undeclared_length_is_read_whole() {
    let tidegate = Standalone::start(TIDEGATE, &[]).await;
    let mut object = controller_configmap("large", "*");
    object["metadata"]["annotations"] = json!({"note": "x".repeat(900_000)});
    let mut stream = stall::connect(tidegate.address(), &ca(&tidegate));
    write!(
        stream,
        "POST /validate HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    .unwrap();
    for chunk in review(&object, &json!(null))
        .to_string()
        .as_bytes()
        .chunks(5000)
    {
        write!(
            stream,
            "{:x}\r\n{}\r\n",
            chunk.len(),
            str::from_utf8(chunk).unwrap()
        )
        .unwrap();
    }
    stream.write_all(b"0\r\n\r\n").unwrap();
    let mut answer = [0; 12];
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 200");
}

#[tokio::test]
async fn large_bodies_share_a_budget_that_small_ones_do_not_need() {
    let tidegate = Standalone::start(TIDEGATE, &["--max-body-mib=1"]).await;
    let head = "POST /validate HTTP/1.1\r\nHost: a\r\nContent-Length: 1048576\r\n\r\n";
    let hog = || {
        let mut stream = stall::connect(tidegate.address(), &ca(&tidegate));
        stream
            .write_all((head.to_owned() + &" ".repeat(1_048_000)).as_bytes())
            .unwrap();
        stream
    };
    let hogs: Vec<_> = (0..4).map(|_| hog()).collect();
    let large = async || tidegate.post("/validate", " ".repeat(900_000)).await;
    testbed::until("the budget to be spent", async || {
        let response = large().await;
        response.status() == 429 && response.headers()["retry-after"] == "1"
    })
    .await;
    let small = review(&controller_configmap("small", "*"), &json!(null));
    assert_eq!(tidegate.ask("/validate", &small).await["allowed"], true);
    drop(hogs);
    testbed::until("the budget to return", async || {
        large().await.status() == 400
    })
    .await;
}
