//! The webhooks, their certificates and the chart.

mod crd;
