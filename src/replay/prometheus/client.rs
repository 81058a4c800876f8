//! Prometheus's HTTP API.

use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::k8s::{Connection, Failure, escape};
use crate::model::pod::Labels;

/// Prometheus gives up on a query after two minutes by default.
const TIMEOUT: Duration = Duration::from_secs(130);

/// Unix milliseconds, and a value.
pub type Point = (i64, f64);

#[derive(Deserialize)]
#[serde(from = "(f64, Box<str>)")]
pub struct Sample(pub Point);

impl From<(f64, Box<str>)> for Sample {
    fn from((seconds, value): (f64, Box<str>)) -> Sample {
        Sample(((seconds * 1000.0).round() as i64, value.parse().unwrap_or(f64::NAN)))
    }
}

#[derive(Deserialize)]
pub struct Series {
    pub metric: Labels,
    #[serde(default)]
    pub values: Vec<Sample>,
    pub value: Option<Sample>,
}

impl Series {
    pub fn label(&self, name: &str) -> &str {
        self.metric.get(name).map_or("", String::as_str)
    }
}

#[derive(Deserialize)]
struct Answer<T> {
    data: T,
}

/// Any text as a PromQL string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn time(millis: i64) -> f64 {
    millis as f64 / 1000.0
}

pub struct Client(pub Connection);

impl Client {
    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.0.fetch::<Answer<T>>(Method::GET, path, None, TIMEOUT).await.map(|answer| answer.data)
    }

    pub async fn query(&self, query: &str, at: i64) -> Result<Vec<Series>, Failure> {
        #[derive(Deserialize)]
        struct Data {
            result: Vec<Series>,
        }
        let data: Data = self.get(&format!("/api/v1/query?query={}&time={}", escape(query), time(at))).await?;
        Ok(data.result)
    }

    pub async fn label_names(&self, selector: &str, from: i64, to: i64) -> Result<Vec<String>, Failure> {
        let path = format!("/api/v1/labels?match%5B%5D={}&start={}&end={}", escape(selector), time(from), time(to));
        Ok(self.get::<Option<_>>(&path).await?.unwrap_or_default())
    }
}
