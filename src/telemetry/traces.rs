//! Spans over OTLP/gRPC. Nothing is built, and nothing is paid, unless an endpoint is configured.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, SpanKind, TracerProvider};
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{ExporterBuildError, SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider, Span};
use serde::{Deserialize, Serialize};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Where spans go, and how many.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TraceConfig {
    /// The URL of an OTLP/gRPC collector. Without it there are no spans.
    pub endpoint: Option<String>,
    /// The share of new traces to record. A trace that a caller began keeps the caller's choice.
    pub sample_rate: f64,
}

impl Default for TraceConfig {
    fn default() -> Self {
        Self {
            endpoint: None,
            sample_rate: 0.1,
        }
    }
}

/// A running exporter.
#[derive(Clone)]
pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    /// Starts exporting as `service`, if `config` names an endpoint. Call it inside a runtime.
    pub fn start(
        service: &'static str,
        config: &TraceConfig,
    ) -> Result<Option<Self>, ExporterBuildError> {
        let Some(endpoint) = &config.endpoint else {
            return Ok(None);
        };
        let mut exporter = SpanExporter::builder().with_tonic().with_endpoint(endpoint);
        if endpoint.starts_with("https://") {
            exporter = exporter.with_tls_config(ClientTlsConfig::new().with_native_roots());
        }
        let roots = Sampler::TraceIdRatioBased(config.sample_rate);
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.build()?)
            .with_sampler(Sampler::parent_based(roots))
            .with_resource(Resource::builder().with_service_name(service).build())
            .build();
        let tracer = provider.tracer("tidegate");
        Ok(Some(Self { provider, tracer }))
    }

    /// Begins a span under the W3C `traceparent`, if that is valid. It ends when it is dropped.
    pub fn span(
        &self,
        name: impl Into<Cow<'static, str>>,
        kind: SpanKind,
        traceparent: Option<&str>,
    ) -> Span {
        let carrier: HashMap<_, _> = traceparent
            .map(|value| ("traceparent".to_owned(), value.to_owned()))
            .into_iter()
            .collect();
        let parent = TraceContextPropagator::new().extract(&carrier);
        SpanBuilder::from_name(name)
            .with_kind(kind)
            .start_with_context(&self.tracer, &parent)
    }

    /// Sends the spans that are still queued, or gives up after two seconds.
    pub async fn flush(self) {
        // The SDK blocks its caller, while the exporter needs the runtime to make progress.
        let shutdown = move || self.provider.shutdown_with_timeout(FLUSH_TIMEOUT);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(shutdown).await {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}
