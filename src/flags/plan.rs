//! The flags that only `plan` takes.

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use load_balancer::impact::Impact;

#[derive(Debug, Clone, Default, PartialEq, Eq, Args)]
pub struct PlanFlags {
    /// Let changes pass (exit 0) unless one has this impact or a graver one
    #[arg(long, value_name = "IMPACT")]
    #[arg(value_parser = PossibleValuesParser::new(Impact::ALL.map(Impact::name)).try_map(impact))]
    pub fail_on: Option<Impact>,
}

fn impact(name: String) -> Result<Impact, &'static str> {
    Impact::ALL.into_iter().find(|impact| impact.name() == name).ok_or("unknown impact")
}
