use harness::{Controller, eventually_eq};
use reqwest::{Certificate, Client, ClientBuilder, Identity, RequestBuilder};

use super::pki::Pair;

/// Calls a controller's HTTPS endpoint.
pub struct Caller {
    http: Client,
    port: u16,
    token: Option<String>,
}

impl Caller {
    /// Like the kubelet, it believes any certificate.
    pub fn anonymous(controller: &Controller) -> Self {
        Self::configured(controller, |client| client.danger_accept_invalid_certs(true))
    }

    pub fn with_token(controller: &Controller, token: &str) -> Self {
        Self::anonymous(controller).and_token(token)
    }

    pub fn with_certificate(controller: &Controller, pair: &Pair) -> Self {
        let identity = Identity::from_pem([&*pair.certificate, &pair.key].concat().as_bytes());
        Self::configured(controller, |client| {
            client.danger_accept_invalid_certs(true).identity(identity.unwrap())
        })
    }

    pub fn trusting(controller: &Controller, pem: &str) -> Self {
        let root = Certificate::from_pem(pem.as_bytes()).unwrap();
        Self::configured(controller, |client| client.add_root_certificate(root))
    }

    pub fn configured(
        controller: &Controller,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Self {
        let http = configure(Client::builder().no_proxy()).build().unwrap();
        Self { http, port: controller.port(), token: None }
    }

    pub fn and_token(self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self }
    }

    pub fn request(&self, method: http::Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("https://127.0.0.1:{}{path}", self.port));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// None if no answer came.
    pub async fn status(&self, path: &str) -> Option<u16> {
        let response = self.request(http::Method::GET, path).send().await;
        response.ok().map(|response| response.status().as_u16())
    }

    pub async fn await_status(&self, path: &str, status: u16) {
        eventually_eq(path, Some(status), async || self.status(path).await).await;
    }

    pub async fn body(&self, path: &str) -> String {
        self.request(http::Method::GET, path).send().await.unwrap().text().await.unwrap()
    }

    /// The value of the first series that starts with `name`.
    pub async fn metric(&self, name: &str) -> Option<f64> {
        let page = self.body("/metrics").await;
        page.lines().find(|line| line.starts_with(name))?.rsplit(' ').next()?.parse().ok()
    }
}
