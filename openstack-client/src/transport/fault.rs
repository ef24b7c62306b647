//! What an HTTP answer means. Each service words its faults differently, and a proxy in front of
//! it may answer in its place.

use reqwest::{StatusCode, header::LOCATION};
use secrecy::ExposeSecret;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    call::{AccessRuleMatch, Call, FailedAttempt, Retry},
    reply::Reply,
    urls::where_to_check,
};
use crate::{
    ErrorKind,
    config::Service,
    error::{ErrorDetails, UNEXPLAINED_CONFLICT},
};

const MAX_MESSAGE: usize = 600;

/// A fault in the service's own format.
struct Fault {
    r#type: Option<String>,
    message: String,
}

pub(super) fn check_status(call: &Call, reply: Reply) -> Result<Reply, FailedAttempt> {
    let status = reply.status;
    // Version documents come with a 300.
    if status.is_success() || (status == StatusCode::MULTIPLE_CHOICES && !reply.body.is_empty()) {
        return check_success(call, reply);
    }
    let fault = Fault::read(call.service, &reply.body);
    let kind = kind(call.service, status, fault.as_ref());
    let retry = match status.as_u16() {
        429 => Retry::Always,
        // Octavia gives up on the project's quota lock before it stores anything.
        503 if fault.as_ref().is_some_and(|f| f.message.starts_with("Project busy")) => {
            Retry::Always
        }
        408 | 500 | 502..=504 => Retry::IfRepeatable,
        _ => Retry::Never,
    };
    let outage = match kind {
        ErrorKind::Overloaded | ErrorKind::Server | ErrorKind::Timeout => true,
        ErrorKind::Malformed | ErrorKind::Forbidden => fault.is_none(),
        ErrorKind::Unauthorized => call.fresh_token && call.access != AccessRuleMatch::Denied,
        _ => false,
    };
    let problem = match (&fault, reply.header(&LOCATION)) {
        (None, Some(target)) => format!("HTTP {status} to {target:.200}, which is not followed"),
        (None, None) if kind == ErrorKind::Malformed => {
            format!("HTTP {status}, in an answer that isn't {}'s own", call.service)
        }
        _ => format!("HTTP {status}"),
    };
    let details = ErrorDetails {
        remedy: fault.as_ref().and_then(Fault::remedy).or_else(|| remedy(call, kind)),
        cloud_message: fault.as_ref().map(|fault| sanitized(call, &fault.message)),
        fault_type: fault.and_then(|fault| fault.r#type),
        ..reply.failed(kind, problem)
    };
    Err(FailedAttempt { error: details.into(), retry, retry_after: reply.retry_after(), outage })
}

/// A maintenance page or a cut-off body may come with a 200. Octavia and Neutron answer some
/// writes with no body, or with a line of plain text.
fn check_success(call: &Call, reply: Reply) -> Result<Reply, FailedAttempt> {
    let expects_json = call.method == reqwest::Method::GET
        || matches!(reply.body.trim_ascii_start().first(), Some(b'{' | b'<'));
    if expects_json && serde_json::from_slice::<IgnoredAny>(&reply.body).is_err() {
        let error = reply.malformed("it is not a whole JSON document");
        return Err(FailedAttempt {
            error,
            retry: Retry::IfRepeatable,
            retry_after: None,
            outage: true,
        });
    }
    Ok(reply)
}

fn kind(service: Service, status: StatusCode, fault: Option<&Fault>) -> ErrorKind {
    match status.as_u16() {
        _ if fault.is_some_and(Fault::is_quota) => ErrorKind::QuotaExceeded,
        401 => ErrorKind::Unauthorized,
        403 => ErrorKind::Forbidden,
        404 if fault.is_some_and(|fault| fault.is_missing_resource(service)) => ErrorKind::NotFound,
        408 => ErrorKind::Timeout,
        409 => ErrorKind::Conflict,
        412 => ErrorKind::PreconditionFailed,
        429 | 503 => ErrorKind::Overloaded,
        400 | 406 | 413..=415 | 422 | 501 => ErrorKind::Invalid,
        500 if fault.is_some_and(Fault::is_relayed_conflict) => ErrorKind::Conflict,
        500.. => ErrorKind::Server,
        _ => ErrorKind::Malformed,
    }
}

fn remedy(call: &Call, kind: ErrorKind) -> Option<String> {
    let (service, service_type) = (call.service, call.service.catalog_type());
    Some(match kind {
        ErrorKind::Unauthorized => match call.access {
            AccessRuleMatch::Unrestricted => {
                format!("{service} refuses a new token; tell the cloud's operator")
            }
            AccessRuleMatch::Allowed => format!(
                "{service} takes a credential with access rules only if the cloud's operator sets \
                 [keystone_authtoken] service_type = {service_type}; ask for that, or use a \
                 credential without rules"
            ),
            AccessRuleMatch::Denied => format!(
                "the application credential's access rules lack {} {} for the service \
                 {service_type}; make one whose rules allow it",
                call.method,
                call.url.path(),
            ),
        },
        ErrorKind::Forbidden if service == Service::KeyManager => {
            "check the credential's roles in the project: Barbican's old default policy wants \
             the role creator, and its new one member"
                .into()
        }
        ErrorKind::Forbidden => "check the credential's roles in the project".into(),
        ErrorKind::QuotaExceeded => "free some, or ask the cloud's operator for more".into(),
        ErrorKind::Server | ErrorKind::Overloaded => {
            "if this lasts, tell the cloud's operator".into()
        }
        ErrorKind::Malformed => where_to_check(service),
        _ => return None,
    })
}

/// One bounded line, without the secrets that a service may quote from the request.
fn sanitized(call: &Call, message: &str) -> String {
    let token = call.token.as_ref().and_then(|token| token.to_str().ok());
    let secret = call.secret.as_ref().map(ExposeSecret::expose_secret);
    let mut message = message.to_owned();
    for secret in [token, secret].into_iter().flatten().filter(|secret| !secret.is_empty()) {
        message = redacted(&message, secret);
    }
    let words = message.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    line.chars().take(MAX_MESSAGE).collect()
}

/// A service may quote a secret as it is, as JSON, or as Python prints a string.
fn redacted(message: &str, secret: &str) -> String {
    let escaped = secret.replace('\\', r"\\").replace('\t', r"\t").replace('\n', r"\n");
    let forms = [escaped.replace('"', "\\\""), escaped.replace('\'', r"\'"), secret.to_owned()];
    forms.iter().fold(message.to_owned(), |message, form| message.replace(form, "***"))
}

impl Fault {
    fn read(service: Service, body: &[u8]) -> Option<Self> {
        let body: Value = serde_json::from_slice(body).ok()?;
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let (r#type, message) = match service {
            Service::Identity => (None, text(&body["error"]["message"])),
            Service::Compute | Service::BlockStorage => {
                let (name, fault) = body.as_object()?.iter().next()?;
                (Some(name.clone()), text(&fault["message"]))
            }
            Service::Network => {
                let fault = body.get("NeutronError").unwrap_or(&body["NotImplementedError"]);
                (text(&fault["type"]), text(&fault["message"]).or_else(|| text(fault)))
            }
            // A member's path under a pool that is gone is answered by Octavia's web framework.
            Service::LoadBalancer => {
                let of_parent =
                    || text(&body["description"]).filter(|it| it.ends_with(" not found."));
                (None, text(&body["faultstring"]).or_else(of_parent))
            }
            Service::KeyManager => (None, text(&body["description"])),
        };
        Some(Self { r#type, message: message.filter(|message| !message.is_empty())? })
    }

    fn is_quota(&self) -> bool {
        matches!(self.r#type.as_deref(), Some("OverQuota" | "RoutesExhausted"))
            || self.message.starts_with("Quota has been met")
            || self.message.starts_with("Quota reached")
            // Cinder's fault has the name that it also gives to a rate limit.
            || (self.r#type.as_deref() == Some("overLimit")
                && ["quota", "LimitExceeded", "ExceedsLimit"].iter().any(|it| self.message.contains(it)))
            // Neutron's words, which OVN's provider passes on for the VIP's port.
            || self.message.contains("Quota exceeded for resources")
    }

    /// Octavia 2024.1 answers 500 where Neutron refuses the VIP's port, though nothing is broken.
    fn is_relayed_conflict(&self) -> bool {
        let words = [UNEXPLAINED_CONFLICT, "No more IP addresses", "already allocated"];
        self.message.starts_with("Provider '") && words.iter().any(|it| self.message.contains(it))
    }

    fn remedy(&self) -> Option<String> {
        self.message.ends_with(UNEXPLAINED_CONFLICT).then(|| {
            "Neutron refused the VIP's port; check the project's quota of ports, that the subnet \
             has a free address, and that a requested address is free"
                .into()
        })
    }

    /// A service also answers 404 for a path that it doesn't serve, as under a wrong endpoint.
    fn is_missing_resource(&self, service: Service) -> bool {
        let unknown_path = self.message.starts_with("The resource could not be found")
            || self.message == "Not Found";
        !unknown_path
            && (!matches!(service, Service::Compute | Service::BlockStorage)
                || self.r#type.as_deref() == Some("itemNotFound"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_removed_however_it_is_quoted() {
        let secret = r#"a\b"c'd"#;
        for quoted in [secret, r#"a\\b\"c'd"#, r#"a\\b"c\'d"#] {
            assert_eq!(redacted(&format!("bad value <{quoted}>"), secret), "bad value <***>");
        }
    }
}
