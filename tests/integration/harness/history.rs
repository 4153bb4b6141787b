//! Every version of every object of one kind in one namespace, as a watch tells them.
//!
//! Polling could miss a restart that another follows at once. A watch cannot.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use serde_json::Value;
use tokio::task::JoinHandle;

use super::{Client, runtime};

pub struct History {
    versions: Arc<Mutex<Vec<Value>>>,
    watch: JoinHandle<()>,
}

impl History {
    /// Records from `first` on, which is the object as just created or read.
    pub fn starting_at(first: Value, api: &Client, collection: String) -> Self {
        let from = first["metadata"]["resourceVersion"].as_str().unwrap();
        let from = from.to_owned();
        let versions = Arc::new(Mutex::new(vec![first]));
        let watch = runtime().spawn(follow(api.0.clone(), collection, from, versions.clone()));
        Self { versions, watch }
    }

    pub fn of(&self, name: &str) -> Vec<Value> {
        let versions = self.versions.lock().unwrap();
        let named = |version: &&Value| version["metadata"]["name"] == name;
        versions.iter().filter(named).cloned().collect()
    }

    pub fn all(&self) -> Vec<Value> {
        self.versions.lock().unwrap().clone()
    }

    pub fn has_reached(&self, object: &Value) -> bool {
        let versions = self.versions.lock().unwrap();
        let wanted = &object["metadata"]["resourceVersion"];
        let mut newest_first = versions.iter().rev();
        newest_first.any(|version| &version["metadata"]["resourceVersion"] == wanted)
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

async fn follow(
    client: kube::Client,
    collection: String,
    mut from: String,
    versions: Arc<Mutex<Vec<Value>>>,
) {
    loop {
        let path = format!("{collection}?watch=true&resourceVersion={from}");
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        if let Ok(body) = client.request_stream(request).await {
            let mut lines = std::pin::pin!(body.lines());
            while let Some(Ok(line)) = lines.next().await {
                let Ok(mut event) = serde_json::from_str::<Value>(&line) else {
                    break;
                };
                // After an API server restart the version is too old: go on from the present state.
                let version = event["object"]["metadata"]["resourceVersion"].as_str();
                from = version.unwrap_or("0").to_owned();
                if event["type"] != "ERROR" {
                    versions.lock().unwrap().push(event["object"].take());
                }
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
