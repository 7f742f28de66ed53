//! Workload Identity, with IAM on a fake.

use serde_json::{Value, json};

use testbed::world::front::{CLUSTER_PROJECT, google_account};
use testbed::world::*;

const ANNOTATION: &str = "iam.gke.io/gcp-service-account";

pub fn grant(namespace: &str, account: &str) -> Value {
    let member = format!("serviceAccount:{CLUSTER_PROJECT}.svc.id.goog[{namespace}/{account}]");
    json!({"role": "roles/iam.workloadIdentityUser", "members": [member]})
}

pub async fn a_grant_goes_with_its_last_user(world: &World) {
    let space = world.space("sharing").await;
    let mut theirs = grant("other", "account");
    theirs["condition"] = json!({"expression": "true", "title": "kept"});
    world
        .front
        .script()
        .races
        .insert(google_account("shared"), theirs.clone());
    let spec = || json!({"serviceAccountName": "shared"});
    let first = space.pull("first", spec()).await;
    first
        .reports("WorkloadIdentityConfigured", "True", &[])
        .await;
    let second = space.pull("second", spec()).await;
    second.ready().await;
    first
        .child(AUTHENTICATION, |it| {
            it["spec"] == json!({"podIdentity": {"provider": "gcp"}})
        })
        .await;

    space.delete(ACCOUNT, "shared").await;
    let owned_twice = |it: &Value| it["metadata"]["ownerReferences"][1].is_object();
    let account = space.until(ACCOUNT, "shared", owned_twice).await;
    assert_eq!(
        account["metadata"]["annotations"][ANNOTATION],
        google_account("shared")
    );

    first.delete().await;
    assert_eq!(
        world.front.bindings("shared"),
        json!([theirs, grant("sharing", "shared")])
    );
    second.delete().await;
    assert_eq!(world.front.bindings("shared"), json!([theirs]));
    space.gone(ACCOUNT, "shared").await;
}

pub async fn what_the_user_made_is_left(world: &World) {
    let space = world.space("handmade").await;
    let bindings = json!([grant("handmade", "theirs")]);
    world
        .front
        .script()
        .policies
        .insert(google_account("theirs"), (1, bindings.clone()));
    space.create(ACCOUNT, "theirs", json!({})).await;
    let pull = space
        .pull("orders", json!({"serviceAccountName": "theirs"}))
        .await;
    assert_eq!(
        pull.ready().await["status"]["workloadIdentity"]["granted"],
        false
    );
    let account = space.get(ACCOUNT, "theirs").await.unwrap()["metadata"].take();
    assert_eq!(account["annotations"][ANNOTATION], google_account("theirs"));
    assert_eq!(account["ownerReferences"], Value::Null);

    space.delete(ACCOUNT, "theirs").await;
    pull.delete().await;
    assert_eq!(world.front.bindings("theirs"), bindings);
}

pub async fn a_grant_follows_the_service_account(world: &World) {
    let space = world.space("moving").await;
    let pull = space
        .pull("orders", json!({"serviceAccountName": "moved"}))
        .await;
    pull.ready().await;
    assert_eq!(
        world.front.bindings("moved"),
        json!([grant("moving", "moved")])
    );

    world.front.script().refusals.insert(
        "refused@acme.example:setIamPolicy",
        (403, "PERMISSION_DENIED"),
    );
    pull.edit(json!({"serviceAccountName": "refused"})).await;
    let words = [
        "WorkloadIdentityFailed",
        "PERMISSION_DENIED",
        "refused@acme.example",
        "roles/iam.serviceAccountAdmin",
    ];
    pull.reports("Ready", "False", &words).await;
    assert_eq!(world.front.bindings("moved"), json!([]));

    pull.edit(json!({"serviceAccountName": "unmapped"})).await;
    let object = pull.ready().await;
    assert_eq!(
        [
            condition(&object, "WorkloadIdentityConfigured"),
            &object["status"]["workloadIdentity"]
        ],
        [&Value::Null; 2]
    );
    assert_eq!(space.get(ACCOUNT, "unmapped").await, None);
}
