//! A client's requests, from the API server's audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use serde_json::Value;

use super::Cluster;

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// `deployments`, `pods/eviction`; empty for discovery.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub status: u16,
}

impl Request {
    pub fn is(&self, verb: &str, resource: &str) -> bool {
        self.verb == verb && self.resource == resource
    }

    /// A list that is made only for its resourceVersion.
    pub fn is_for_a_version(&self) -> bool {
        self.verb == "list" && self.uri.split(['?', '&']).any(|it| it == "limit=1")
    }

    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
            && !self.resource.ends_with("reviews")
    }
}

impl Cluster {
    /// The end of the audit log, to read on from later.
    pub fn audit_position(&self) -> u64 {
        self.dir().join("audit.log").metadata().unwrap().len()
    }

    /// The requests of `user` since `position`. The server logs one just after it has replied,
    /// and a watch when it starts.
    pub fn requests_of(&self, user: &str, position: u64) -> Vec<Request> {
        let mut log = BufReader::new(File::open(self.dir().join("audit.log")).unwrap());
        log.seek(SeekFrom::Start(position)).unwrap();
        let user = format!("\"username\":\"{user}\"");
        log.lines()
            .map_while(Result::ok)
            .filter(|line| line.contains(&user))
            // The first line and the last may be cut.
            .filter_map(|line| serde_json::from_str::<Value>(&line).ok())
            .filter(|entry| (entry["verb"] == "watch") == (entry["stage"] == "ResponseStarted"))
            .map(|entry| reduce(&entry))
            .collect()
    }
}

fn reduce(entry: &Value) -> Request {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &entry["objectRef"];
    let resource = [&object["resource"], &object["subresource"]].map(Value::as_str);
    Request {
        verb: text(&entry["verb"]),
        resource: resource.into_iter().flatten().collect::<Vec<_>>().join("/"),
        namespace: text(&object["namespace"]),
        name: text(&object["name"]),
        uri: text(&entry["requestURI"]),
        status: entry["responseStatus"]["code"].as_u64().unwrap_or(0) as u16,
    }
}
