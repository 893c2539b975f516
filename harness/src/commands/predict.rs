//! `predict`: the model alone, for a host of any size.

use anyhow::Result;

use super::outcome;
use super::selection::Selection;
use crate::exit::{BadInput, Exit};
use crate::{campaign, prediction, report};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlelab predict sub-core --set cpus=96
  throttlelab predict sub-core --set cpus=96 --set slice=1ms,5ms --set kernel=6.1
  throttlelab predict my.toml --calibration results/earlier-run")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub fn execute(Args { selection }: Args, json: bool) -> Result<Exit> {
    let manifest = selection.manifest(&selection.drafts()?, &selection.overrides()?, false)?;
    let is_program = |point: &crate::experiment::Point| point.settings.get("command").is_some();
    if let Some(program) =
        manifest.experiments.iter().find(|experiment| experiment.points.iter().all(is_program))
    {
        return Err(BadInput::at(
            &program.name,
            "the model knows nothing of a program; describe it as a pool, or use `run`",
        )
        .into());
    }
    if selection.dry_run {
        return outcome::print_plan(&manifest, false, json).map(|()| Exit::Done);
    }
    let mut run = selection.begin(manifest)?;
    run.predictions = prediction::of_all_points(&run.manifest, || false);
    run.save()?;
    let summary = run.summary();
    run.write_summary(&summary)?;
    if !selection.no_report {
        campaign::draw_timelines(None, &mut run)?;
        report::write(&run, &summary)?;
    }
    outcome::print(&run, &summary, &[], json)?;
    Ok(Exit::Done)
}
