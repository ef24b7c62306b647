//! Names the layer at which a request failed without an answer, and the setting to check.

use std::{error::Error as StdError, io, iter};

use rustls::{AlertDescription, CertificateError};

use super::{
    call::{Call, FailedAttempt, Retry},
    urls::where_to_check,
};
use crate::{ErrorKind, Layer, error::ErrorDetails};

type Cause<'a> = &'a (dyn StdError + 'static);

pub(super) fn diagnose(call: &Call, error: &reqwest::Error) -> FailedAttempt {
    let cause = root_cause(error);
    let endpoint = where_to_check(call.service);
    let host = call.url.host_str().unwrap_or_default();
    let tls = causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
    let unsent = if error.is_connect() { Retry::Always } else { Retry::IfRepeatable };

    let (layer, retry, problem, remedy) = if let Some(tls) = tls {
        (Layer::Tls, Retry::Never, format!("TLS failed: {tls}"), tls_remedy(tls, endpoint))
    } else if causes(error).any(|cause| cause.to_string() == "dns error") {
        let remedy = format!("{endpoint}, and that the pod's DNS works without the cluster's own");
        (Layer::Dns, unsent, format!("DNS lookup of {host} failed: {cause}"), remedy)
    } else if error.is_connect() {
        let remedy = format!("{endpoint}, and firewalls on the way");
        let retry = if error.is_timeout() { Retry::Never } else { unsent };
        (Layer::Tcp, retry, format!("TCP connection to {host} failed: {cause}"), remedy)
    } else if error.is_timeout() {
        let remedy = "if the cloud is just slow, raise [Metadata] request-timeout".into();
        (Layer::Http, Retry::Never, "HTTP request timed out".into(), remedy)
    } else {
        (Layer::Http, unsent, format!("HTTP exchange broke off: {cause}"), endpoint)
    };
    let timed_out = error.is_timeout() && !error.is_connect();
    let kind = if timed_out { ErrorKind::Timeout } else { ErrorKind::Unreachable };
    let details = ErrorDetails { layer, ..call.failed(kind, problem) }.remedy(remedy);
    FailedAttempt { error: details.into(), retry, retry_after: None, outage: true }
}

fn tls_remedy(error: &rustls::Error, endpoint: String) -> String {
    use CertificateError::*;
    match error {
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            format!("the certificate is for another name; {endpoint}")
        }
        rustls::Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
        ) => {
            "check this machine's clock, or have the cloud's certificate or its CA's renewed".into()
        }
        rustls::Error::InvalidCertificate(UnknownIssuer) => {
            "set [Global] ca-file to the certificate of the cloud's CA".into()
        }
        rustls::Error::InvalidCertificate(_) => {
            "set [Global] ca-file to the certificate of the cloud's CA; if it is, compare the \
             cloud's certificates with what docs/tls.md accepts"
                .into()
        }
        rustls::Error::AlertReceived(
            AlertDescription::CertificateRequired
            | AlertDescription::BadCertificate
            | AlertDescription::CertificateExpired
            | AlertDescription::CertificateUnknown
            | AlertDescription::DecryptError
            | AlertDescription::HandshakeFailure
            | AlertDescription::UnknownCA,
        ) => {
            "the server may want a client certificate; check [Global] cert-file and key-file".into()
        }
        _ => format!("the server may not speak HTTPS on this port; {endpoint}"),
    }
}

pub(super) fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

/// `io::Error::source` skips the error that it wraps, which is the one that we look for.
fn causes(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
    iter::successors(Some(error), |&cause| match cause.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|wrapped| wrapped as Cause<'_>),
        None => cause.source(),
    })
}
