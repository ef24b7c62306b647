//! `status`: every load balancer Service in one table, then the nodes and routes that need attention.

use std::{fmt, process::ExitCode};

use anyhow::anyhow;
use cli_support::output::{DANGER, HEADING, Output, print_report, printable};
use controllers::{Overview, service::ServiceOverview};
use serde::Serialize;

use crate::{
    flags::Flags,
    session::{self, Session},
};

/// A longer cell sticks out. Anyone who may write a Service's status chooses its reason's length.
const MAX_WIDTH: usize = 200;
const COLUMNS: [&str; 7] = ["SERVICE", "ADDRESS", "PROVIDER", "HEALTHY", "STATE", "REASON", "AGE"];

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    overview: Overview,
    /// Why nothing could be looked at.
    error: Option<String>,
}

pub async fn run(flags: &Flags, output: Output) -> anyhow::Result<ExitCode> {
    let report = match look(flags).await {
        Ok(overview) => Report { overview, error: None },
        Err(error) => Report { overview: Overview::default(), error: Some(format!("{error:#}")) },
    };
    print_report(output, &report)?;
    Ok(ExitCode::from(match report.problems() {
        _ if report.error.is_some() => 1,
        0 => 0,
        _ => 2,
    }))
}

async fn look(flags: &Flags) -> anyhow::Result<Overview> {
    let (Session { regions, settings }, client) = session::read_only(flags)?;
    controllers::overview(client, regions, settings).await.map_err(|error| anyhow!("{error}"))
}

impl Report {
    fn problems(&self) -> usize {
        let Overview { services, nodes, routes } = &self.overview;
        services.iter().filter(|it| it.needs_attention).count() + nodes.len() + routes.len()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(error) = &self.error {
            return writeln!(f, "{DANGER}No status could be read:{DANGER:#} {error}");
        }
        let Overview { services, nodes, routes } = &self.overview;
        let rows: Vec<_> =
            [COLUMNS.map(str::to_owned)].into_iter().chain(services.iter().map(cells)).collect();
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: [_; COLUMNS.len()] = std::array::from_fn(|it| width(it).min(MAX_WIDTH));
        for row in &rows {
            let padded = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
            writeln!(f, "{}", padded.collect::<String>().trim_end())?;
        }
        writeln!(f)?;
        let services = services
            .iter()
            .filter(|it| it.needs_attention)
            .map(|it| ("Service", &it.name, &it.message));
        let nodes = nodes.iter().map(|it| ("Node", &it.node, &it.problem));
        let routes = routes.iter().map(|it| ("Route of", &it.node, &it.problem));
        for (kind, name, problem) in services.chain(nodes).chain(routes) {
            writeln!(f, "{DANGER}{kind} {}:{DANGER:#} {}", printable(name), printable(problem))?;
        }
        match self.problems() {
            0 => writeln!(f, "{HEADING}Nothing needs attention.{HEADING:#}"),
            1 => writeln!(f, "{HEADING}1 needs attention.{HEADING:#}"),
            count => writeln!(f, "{HEADING}{count} need attention.{HEADING:#}"),
        }
    }
}

fn cells(service: &ServiceOverview) -> [String; COLUMNS.len()] {
    let healthy = service.healthy_members.map_or("?".to_owned(), |count| count.to_string());
    let cells = [
        service.name.clone(),
        service.addresses.join(","),
        service.provider.clone().unwrap_or_default(),
        service.members.map(|all| format!("{healthy}/{all}")).unwrap_or_default(),
        service.state.to_string(),
        service.reason.clone(),
        service.age_seconds.map(age).unwrap_or_default(),
    ];
    cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { printable(&cell) })
}

/// In the largest unit of which there are two.
fn age(seconds: i64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

#[cfg(test)]
mod tests {
    use cli_support::output::plain;
    use controllers::NodeProblem;

    use controllers::service::ServiceState;

    use super::*;

    #[test]
    fn the_table_is_followed_by_what_needs_attention() {
        let failed = ServiceOverview {
            name: "shop/api".into(),
            state: ServiceState::Failed,
            reason: "InvalidConfiguration".into(),
            message: "correct\u{1b} it".into(),
            age_seconds: Some(119),
            needs_attention: true,
            ..ServiceOverview::default()
        };
        let ready = ServiceOverview {
            name: "shop/web".into(),
            addresses: vec!["203.0.113.7".into()],
            provider: Some("amphora".into()),
            members: Some(3),
            state: ServiceState::Ready,
            reason: "Ready".into(),
            age_seconds: Some(3 * 86_400),
            ..ServiceOverview::default()
        };
        let nodes = vec![NodeProblem { node: "n2".into(), problem: "it is not Ready".into() }];
        let overview = Overview { services: vec![failed, ready], nodes, routes: Vec::new() };
        insta::assert_snapshot!(plain(Report { overview, error: None }), @r"
        SERVICE   ADDRESS      PROVIDER  HEALTHY  STATE   REASON                AGE
        shop/api  -            -         -        failed  InvalidConfiguration  119s
        shop/web  203.0.113.7  amphora   ?/3      ready   Ready                 3d

        Service shop/api: correct  it
        Node n2: it is not Ready
        2 need attention.
        ");
    }
}
