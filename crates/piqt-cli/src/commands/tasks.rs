//! `piqt tasks`

use anyhow::Result;

use crate::args::TasksArgs;

pub fn tasks(args: TasksArgs) -> Result<()> {
    let tasks = piqt_sim::Experiment::load(&args.experiment)?.tasks;
    let lines: Vec<_> = tasks
        .iter()
        .map(|task| format!("{:<9} {:<6} {}", task.split, task.skill, task.instruction))
        .collect();
    crate::print(args.json, &tasks, lines.join("\n"))
}
