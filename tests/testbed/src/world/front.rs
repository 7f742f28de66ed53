//! One loopback server between Tidegate and all that it calls. It forwards to the API server and
//! the emulator, notes each write and can withhold answers. It also stands in for IAM and the
//! metadata server, which cannot run here.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

/// The project that the metadata server gives. It differs from that of every subscription.
pub const CLUSTER_PROJECT: &str = "cluster-home";

/// The running server. It speaks REST only, so streaming pull cannot go through it.
pub struct Front {
    /// Where it listens.
    pub address: SocketAddr,
    emulator: SocketAddr,
    http: reqwest::Client,
    script: Mutex<Script>,
}

/// What the [`Front`] has seen, and what it is told to do.
#[derive(Default)]
pub struct Script {
    /// A client under the chart's service account.
    pub(super) kube: Option<kube::Client>,
    /// Every write so far but those to Leases, as method, path and body.
    pub writes: Vec<String>,
    /// Calls to Google whose path has the key get this HTTP status and error code.
    pub refusals: HashMap<&'static str, (u16, &'static str)>,
    /// The next call to Google whose path has one of these gets a front end's 502, once.
    pub blips: Vec<&'static str>,
    /// How many more writes that mention the key take effect. The last is never answered.
    pub cuts: HashMap<String, usize>,
    /// IAM bindings by account, each with a count for its etag.
    pub policies: HashMap<String, (u32, Value)>,
    /// Bindings that somebody else adds just before the next write to an account's policy.
    pub races: HashMap<String, Value>,
}

impl Front {
    pub(super) async fn start(emulator: SocketAddr) -> Arc<Self> {
        let front = Arc::new(Self {
            address: crate::address(),
            emulator,
            http: crate::http_client(),
            script: Mutex::default(),
        });
        let listener = tokio::net::TcpListener::bind(front.address).await.unwrap();
        let listener = axum::serve::ListenerExt::tap_io(listener, |it| _ = it.set_nodelay(true));
        let router = Router::new().fallback(handle).with_state(front.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        front
    }

    /// Locks the script.
    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock()
    }

    /// The writes so far that mention `word`.
    pub fn writes(&self, word: &str) -> Vec<String> {
        let script = self.script();
        script
            .writes
            .iter()
            .filter(|it| it.contains(word))
            .cloned()
            .collect()
    }

    /// The bindings in the policy of the Google account `name`.
    pub fn bindings(&self, name: &str) -> Value {
        self.script()
            .policies
            .get(&google_account(name))
            .map_or(json!([]), |it| it.1.clone())
    }

    async fn answer(&self, mut request: Parts, body: Bytes) -> Response {
        let path = request.uri.path();
        if path.starts_with("/computeMetadata/") {
            return CLUSTER_PROJECT.into_response();
        }
        if !path.starts_with("/v1/") {
            let client = self.script().kube.clone().unwrap();
            request.headers.remove(header::HOST);
            let request = Request::from_parts(request, body.into());
            return match client.send(request).await {
                Ok(response) => response.map(Body::new),
                Err(_) => StatusCode::BAD_GATEWAY.into_response(),
            };
        }
        if let Some((_, (status, code))) =
            self.script().refusals.iter().find(|it| path.contains(it.0))
        {
            return google_error(*status, code);
        }
        if (self
            .script()
            .blips
            .extract_if(.., |it| path.contains(*it))
            .next())
        .is_some()
        {
            return (StatusCode::BAD_GATEWAY, "<html>try again</html>").into_response();
        }
        if let Some(call) = path.strip_prefix("/v1/projects/-/serviceAccounts/") {
            let conditional = request
                .uri
                .query()
                .unwrap_or_default()
                .contains("requestedPolicyVersion=3");
            return self.script().iam(call, conditional, &body);
        }
        let url = format!("http://{}{}", self.emulator, request.uri);
        let forward = self
            .http
            .request(request.method, url)
            .headers(request.headers);
        let response = forward.body(body).send().await.unwrap();
        (response.status(), response.bytes().await.unwrap()).into_response()
    }
}

async fn handle(State(front): State<Arc<Front>>, request: Parts, body: Bytes) -> Response {
    let path = request.uri.path();
    if request.method == Method::GET || path.ends_with(":getIamPolicy") || path.contains("/leases")
    {
        return front.answer(request, body).await;
    }
    let write = format!(
        "{} {path} {}",
        request.method,
        String::from_utf8_lossy(&body)
    );
    let allowance = (front.script().cuts.iter_mut())
        .find(|(word, _)| write.contains(*word))
        .map(|(_, left)| std::mem::replace(left, left.saturating_sub(1)));
    if allowance != Some(0) {
        let response = front.answer(request, body).await;
        front.script().writes.push(write);
        if allowance != Some(1) {
            return response;
        }
    }
    std::future::pending().await
}

impl Script {
    /// `getIamPolicy` and `setIamPolicy`, as IAM's reference describes them.
    fn iam(&mut self, call: &str, sees_conditions: bool, body: &[u8]) -> Response {
        let (account, method) = call.rsplit_once(':').unwrap();
        let (version, bindings) = self
            .policies
            .entry(account.to_owned())
            .or_insert((0, json!([])));
        let etag = |version: &u32| BASE64_STANDARD.encode(version.to_be_bytes());
        if method == "setIamPolicy" {
            if let Some(binding) = self.races.remove(account) {
                bindings.as_array_mut().unwrap().push(binding);
                *version += 1;
            }
            let policy = serde_json::from_slice::<Value>(body).unwrap()["policy"].take();
            if policy["etag"]
                .as_str()
                .is_some_and(|sent| sent != etag(version))
            {
                return google_error(409, "ABORTED");
            }
            *bindings = policy.get("bindings").cloned().unwrap_or(json!([]));
            *version += 1;
        } else if !sees_conditions {
            return google_error(400, "INVALID_ARGUMENT");
        }
        json!({"version": 3, "etag": etag(version), "bindings": bindings})
            .to_string()
            .into_response()
    }
}

/// The e-mail address of the Google account called `name`.
pub fn google_account(name: &str) -> String {
    format!("{name}@acme.example")
}

fn google_error(status: u16, code: &str) -> Response {
    let error = json!({"error": {"code": status, "status": code, "message": "as scripted"}});
    (StatusCode::from_u16(status).unwrap(), error.to_string()).into_response()
}
