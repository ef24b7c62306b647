//! Raw JSON access to one OpenStack service.

use serde_json::{Value, json};

use super::Cloud;

/// One service. A path is relative to its versioned root and may have a query, as in
/// `ports?device_id=...`, or is a whole URL. Anything but success fails the test, except in
/// [`Self::send`].
#[derive(Clone)]
pub struct Api {
    cloud: Cloud,
    root: String,
    headers: Vec<(String, String)>,
}

/// A body that is not JSON is a string, and an empty one is `Null`.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
}

impl Api {
    pub(super) fn new(cloud: &Cloud, service: &str, version: &str) -> Self {
        let root = format!("{}{version}", cloud.url(service).trim_end_matches('/'));
        Self { cloud: cloud.clone(), root, headers: Vec::new() }
    }

    /// Adds a header, such as a microversion, to every request.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// The resource, out of its envelope.
    pub async fn get(&self, path: &str) -> Value {
        contents(self.succeed("GET", path, Value::Null).await)
    }

    /// Like [`Self::get`], but `None` on 404.
    pub async fn find(&self, path: &str) -> Option<Value> {
        let reply = self.send("GET", path, Value::Null).await;
        (reply.status != 404).then(|| contents(reply.success("GET", path)))
    }

    /// Every page of a collection.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let mut all = Vec::new();
        let mut next = Some(path.to_owned());
        while let Some(path) = next {
            let page = self.succeed("GET", &path, Value::Null).await;
            next = next_page(&page);
            match contents(page) {
                Value::Array(items) if items.is_empty() => break,
                Value::Array(items) => all.extend(items),
                other => panic!("GET {path} returned no list: {other}"),
            }
        }
        all
    }

    /// POSTs `fields` in the collection's envelope, and returns the new resource.
    pub async fn create(&self, collection: &str, fields: Value) -> Value {
        contents(self.post(collection, json!({singular(collection): fields})).await)
    }

    /// PUTs `fields` in the resource's envelope, and returns the changed resource.
    pub async fn update(&self, path: &str, fields: Value) -> Value {
        let collection = path.rsplit_once('/').map_or(path, |(collection, _id)| collection);
        contents(self.put(path, json!({singular(collection): fields})).await)
    }

    /// POSTs the body as it is, and returns the whole reply.
    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.succeed("POST", path, body).await
    }

    /// PUTs the body as it is, and returns the whole reply.
    pub async fn put(&self, path: &str, body: Value) -> Value {
        self.succeed("PUT", path, body).await
    }

    pub async fn delete(&self, path: &str) {
        self.succeed("DELETE", path, Value::Null).await;
    }

    /// Any request, whatever its status. `Null` sends no body.
    pub async fn send(&self, method: &str, path: &str, body: Value) -> Reply {
        let reply = self.attempt(method, path, &body).await;
        if reply.status != 401 {
            return reply;
        }
        *self.cloud.token.lock().await = None;
        self.attempt(method, path, &body).await
    }

    async fn succeed(&self, method: &str, path: &str, body: Value) -> Value {
        self.send(method, path, body).await.success(method, path)
    }

    async fn attempt(&self, method: &str, path: &str, body: &Value) -> Reply {
        let url = if path.starts_with("http://") {
            path.to_owned()
        } else {
            format!("{}/{}", self.root, path.trim_start_matches('/'))
        };
        let mut request = (self.cloud.http)
            .request(method.parse().expect("an HTTP method"), &url)
            .header("Accept", "application/json")
            .header("X-Auth-Token", self.cloud.token().await);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if !body.is_null() {
            request = request.json(body);
        }
        let response = request.send().await.unwrap_or_else(|e| panic!("{method} {url}: {e:?}"));
        let status = response.status().as_u16();
        let text = response.text().await.unwrap_or_else(|e| panic!("{method} {url}: {e:?}"));
        let body = match serde_json::from_str(&text) {
            Ok(body) => body,
            Err(_) if text.is_empty() => Value::Null,
            Err(_) => Value::String(text),
        };
        Reply { status, body }
    }
}

impl Reply {
    fn success(self, method: &str, path: &str) -> Value {
        let Self { status, body } = self;
        assert!((200..300).contains(&status), "{method} {path} returned {status}: {body}");
        body
    }
}

/// `security-groups` takes a `security_group`, and `os-aggregates` an `aggregate`.
fn singular(collection: &str) -> String {
    let last = collection.rsplit('/').next().unwrap_or(collection).trim_start_matches("os-");
    match last.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None => last.strip_suffix('s').unwrap_or(last).to_owned(),
    }
    .replace('-', "_")
}

/// What is inside the envelope, or the whole body if it has none.
fn contents(body: Value) -> Value {
    let Value::Object(mut fields) = body else { return body };
    let is_paging = |key: &str| key.ends_with("links") || matches!(key, "total" | "next");
    let keys: Vec<_> = fields.keys().filter(|key| !is_paging(key)).cloned().collect();
    match &keys[..] {
        [only] if fields[only].is_object() || fields[only].is_array() => fields[only].take(),
        _ => Value::Object(fields),
    }
}

fn next_page(page: &Value) -> Option<String> {
    let (_, links) = page.as_object()?.iter().find(|(key, _)| key.ends_with("_links"))?;
    let next = links.as_array()?.iter().find(|link| link["rel"] == "next")?;
    next["href"].as_str().map(String::from)
}
