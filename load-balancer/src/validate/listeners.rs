//! Resolves one port's protocols, algorithm and health check for a provider.

use openstack_client::{
    load_balancer::{Algorithm, MonitorTiming, MonitorType},
    network::IpProtocol,
};

use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Checked, Finding, Reason},
    spec::{ListenerSpec, MonitorSpec, Protocols, Setting, Tls, Unreadable},
};

/// Beyond this many ports, a Service gets no further listener.
pub const MAX_LISTENERS: usize = 1000;

pub struct ResolvedListener<'a> {
    pub spec: &'a ListenerSpec,
    pub protocols: Setting<&'a Protocols>,
    pub algorithm: Setting<Algorithm>,
    pub check: Setting<Option<HealthCheck>>,
    pub has_backup_members: bool,
}

/// How a pool's members are checked.
pub struct HealthCheck {
    pub kind: MonitorType,
    pub timing: MonitorTiming,
    pub path: Option<String>,
    /// The port to check. With None, the member's own port.
    pub port: Option<u16>,
}

pub fn listener<'a>(
    cx: Context,
    can: Capabilities,
    spec: &'a ListenerSpec,
    monitor: Setting<Option<&MonitorSpec>>,
) -> Checked<ResolvedListener<'a>> {
    let (protocols, of_protocols) = protocols(cx, can, spec);
    let (algorithm, of_algorithm) = algorithm(cx, can, spec);
    let (check, of_check) = match monitor {
        Ok(Some(monitor)) => {
            let (check, finding) = health_check(can, spec, monitor);
            (Ok(check), finding)
        }
        Ok(None) => (Ok(None), None),
        Err(Unreadable) => (Err(Unreadable), None),
    };
    let findings = [of_protocols, of_algorithm, of_check].into_iter().flatten().collect();
    // Only a monitor can turn traffic over to a backup member.
    let has_backup_members =
        can.supports_backup_members(spec.port.protocol) && !matches!(check, Ok(None));
    (ResolvedListener { spec, protocols, algorithm, check, has_backup_members }, findings)
}

fn protocols<'a>(
    cx: Context,
    can: Capabilities,
    spec: &'a ListenerSpec,
) -> (Setting<&'a Protocols>, Option<Finding>) {
    let Ok(asked) = &spec.protocols else { return (Err(Unreadable), None) };
    let needs_proxy =
        asked.tls.is_some() || asked.proxy.is_some() || asked.headers().any(|it| it.1);
    let problem = match &asked.tls {
        _ if needs_proxy && !can.http => Some(Reason::InvalidConfiguration.blocks(
            "the OVN provider supports none of proxy-protocol, x-forwarded-*, tls-secret and default-tls-container-ref; remove them or use another provider",
        )),
        Some(Tls::Reference(url)) => cx.referenced.bad_references.get(url).cloned(),
        _ => None,
    };
    (if problem.is_some() { Err(Unreadable) } else { Ok(asked) }, problem)
}

fn algorithm(
    cx: Context,
    can: Capabilities,
    spec: &ListenerSpec,
) -> (Setting<Algorithm>, Option<Finding>) {
    let Ok(asked) = spec.pool.algorithm else { return (Err(Unreadable), None) };
    let has_own_provider = cx.spec.creation.explicit.provider.is_some();
    let default = cx.spec.policy.algorithm.filter(|it| !has_own_provider || can.balances_by(*it));
    let algorithm = asked.or(default).unwrap_or(can.usual_algorithm);
    if !can.rejects_algorithm(algorithm) {
        return (Ok(algorithm), None);
    }
    let problem = Reason::InvalidMethod.blocks(format!(
        "the OVN provider can't balance by {algorithm}; set {} or cloud.conf's lb-method to {}",
        cx.spec.setting_names.algorithm, can.usual_algorithm
    ));
    (Err(Unreadable), Some(problem))
}

fn health_check(
    can: Capabilities,
    spec: &ListenerSpec,
    monitor: &MonitorSpec,
) -> (Option<HealthCheck>, Option<Finding>) {
    let check = |kind, path: Option<&str>, port| {
        Some(HealthCheck { kind, timing: monitor.timing, path: path.map(str::to_owned), port })
    };
    let has_http = can.http_monitor(spec.port.protocol);
    let ignored = match (&monitor.path, monitor.health_check_port) {
        (Some(path), _) if has_http => return (check(MonitorType::Http, Some(path), None), None),
        (None, port @ Some(_)) if has_http => {
            return (check(MonitorType::Http, Some("/healthz"), port), None);
        }
        (Some(_), _) => Some(Reason::SettingIgnored.because(format!(
            "health-monitor-http-path is ignored: it takes an HTTP monitor, and {}",
            can.why_missing()
        ))),
        (None, _) => None,
    };
    let kind = match spec.port.protocol {
        IpProtocol::Tcp => MonitorType::Tcp,
        IpProtocol::Udp => MonitorType::UdpConnect,
        IpProtocol::Sctp if can.supports_monitor(IpProtocol::Sctp) => MonitorType::Sctp,
        IpProtocol::Sctp => {
            let message =
                format!("port {} has no health monitor: {} for SCTP", spec.port, can.why_missing());
            return (None, Some(Reason::Inapplicable.because(message)));
        }
    };
    (check(kind, None, None), ignored)
}
