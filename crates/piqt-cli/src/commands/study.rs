//! `piqt study`

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, anyhow, ensure};
use piqt_core::say;
use piqt_text::Sentences;

use crate::args::StudyArgs;
use crate::interrupt::{self, interrupted};
use crate::report::{self, PAGE};
use crate::study::{Job, Plan, StudyFolder, is_done};
use crate::training::Means;

pub fn study(args: StudyArgs) -> Result<()> {
    let plan = Plan::read(&args.study)?;
    let path = args.out.unwrap_or_else(|| Path::new("runs").join(args.study.file_stem().unwrap_or_default()));
    let wanted = plan.jobs_of(&args.only)?;
    if args.dry_run {
        let state = |job: &Job| if is_done(&path, &job.name) { "done" } else { "to do" };
        let rows = wanted
            .iter()
            .map(|job| serde_json::json!({ "run": job.name, "label": job.label, "state": state(job) }));
        let lines = wanted.iter().map(|job| format!("{:<7}{}  {}", state(job), job.name, job.label));
        return crate::print(args.json, &Vec::from_iter(rows), Vec::from_iter(lines).join("\n"));
    }
    let means =
        Means { device: args.device, devices: 1, sentences: Sentences::new(args.encoder.folder.as_deref())? };
    let folder = StudyFolder::open(&path, &plan.outline)?;
    let left = Vec::from_iter(wanted.iter().filter(|job| !is_done(&path, &job.name)));
    say!("study: {}; {} of {} runs are done", path.display(), wanted.len() - left.len(), wanted.len());
    interrupt::catch()?;

    let jobs = usize::from(args.jobs).min(left.len());
    let threads = (rayon::current_num_threads() / jobs.max(1)).max(1);
    let (queue, failed) = (Mutex::new(left.iter().enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().expect("no holder panics").next().filter(|_| !interrupted());
    let work = || {
        while let Some((index, job)) = next() {
            say!("run {} of {}: {}", index + 1, left.len(), job.label);
            // One run that diverges must not cost the rest of a night's sweep.
            let ran = catch_unwind(AssertUnwindSafe(|| folder.run(job, &means)));
            if let Err(error) = ran.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
                say!("{} failed: {error:#}", job.label);
                failed.lock().expect("no holder panics").push(format!("{}: {error:#}", job.label));
            }
        }
    };
    // The threads never end: if one that has looked for GPUs does as the process exits, Mesa frees its memory twice.
    let pools = (0..jobs)
        .map(|_| rayon::ThreadPoolBuilder::new().num_threads(threads).build())
        .collect::<Result<Vec<_>, _>>()?
        .leak();
    std::thread::scope(|scope| pools.iter().for_each(|pool| drop(scope.spawn(|| pool.install(work)))));

    let page = path.join(PAGE);
    let comparisons = report::write(&page, &[path], None)?;
    let failed = failed.into_inner().expect("no holder panics");
    ensure!(
        failed.is_empty(),
        "{} of the runs failed, and {} has the rest; the first was {}",
        failed.len(),
        page.display(),
        failed[0]
    );
    if interrupted() {
        say!("stopped and saved; the same command goes on from here");
    }
    report::print(args.json, &page, &comparisons)
}
