//! Frames of the explorer's episodes, with the simulator's labels.

use anyhow::{Result, ensure};
use image::ImageFormat;
use piqt_core::{Env, Role, Seed, Split, TaskSampler, say};
use piqt_sim::{EXPERIMENTS, Look, Sim, SimConfig};
use piqt_sim2real::Frame;
use piqt_text::Sentences;
use rand::Rng;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::Deserialize;
use toml::Table;

use crate::args::PhotosArgs;
use crate::world::World;
use crate::{config, folder, photo};

/// Each has scenes of its own, so no photo that piqt makes is paired with a frame that it learns from.
#[derive(Clone, Copy)]
pub enum Purpose {
    Generator,
    Detector,
    Measuring,
    Photos,
}

/// Up to `each` frames of episode number `index`.
fn play(world: &World, seed: Seed, purpose: Purpose, index: usize, each: usize) -> Result<Vec<Frame>> {
    let rng = &mut seed.stream(Role::Frames, (purpose as u64) << 32 | index as u64);
    let look = if matches!(purpose, Purpose::Detector) && !index.is_multiple_of(4) {
        Look::Random
    } else {
        world.config.look
    };
    let mut sim = Sim::new(world.experiment.clone(), &SimConfig { look, ..world.config.clone() })?;
    let task = TaskSampler::new(sim.tasks(), Split::Train)?.draw(rng);
    let scene = rng.next_u64();
    // Drawing is most of the work, so the episode is played unseen, and again as far as the frames that are kept.
    sim.reset(task, scene)?;
    let (mut actions, mut running) = (Vec::new(), true);
    while running {
        let action = sim.scripted_action()?.expect("every world has an explorer");
        running = sim.advance(&action)?.is_none();
        actions.push(action);
    }
    let mut kept = Vec::from_iter(0..=actions.len());
    kept.shuffle(rng);
    kept.truncate(each);
    kept.sort_unstable();
    sim.reset(task, scene)?;
    let mut done = 0;
    let frame = |step| {
        for action in &actions[std::mem::replace(&mut done, step)..step] {
            sim.advance(action)?;
        }
        Ok(Frame { image: sim.observe()?.image, sights: sim.sights() })
    };
    kept.into_iter().map(frame).collect()
}

/// About `count` frames, or as many as fit in 256 MB. Most of the detector's have a random look.
pub fn gather(world: &World, seed: Seed, purpose: Purpose, count: usize) -> Result<Vec<Frame>> {
    const EACH: usize = 4;
    let [height, width] = world.config.image;
    let episodes = count.min((256 << 20) / (3 * height * width)).div_ceil(EACH);
    let played = (0..episodes).into_par_iter().map(|index| play(world, seed, purpose, index, EACH));
    let mut frames = Vec::from_iter(played.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    // So that the first few, which a sheet shows, are of different scenes.
    frames.shuffle(&mut seed.stream(Role::Analysis, 0));
    Ok(frames)
}

/// `piqt sim2real photos`
pub fn write_photos(args: &PhotosArgs) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Settings {
        env: SimConfig,
    }
    let mut table = Table::new();
    config::set(&mut table, "env.look", Some(args.look.as_str()));
    config::apply(&mut table, &args.set)?;
    let (Settings { env }, name) =
        (config::parse(table)?, args.experiment.as_deref().unwrap_or(EXPERIMENTS[0]));
    let world = World::new(name, env, &Sentences::new(args.encoder.folder.as_deref())?)?;
    ensure!(folder::make_empty(&args.out)?, "{} is not empty; choose another --out", args.out.display());
    (0..args.count as usize).into_par_iter().try_for_each(|index| {
        let frame = play(&world, Seed(args.seed), Purpose::Photos, index, 1)?.remove(0);
        let path = args.out.join(format!("{index:05}.png"));
        photo::write(&photo::from_frame(frame.image, world.config.image), ImageFormat::Png, &path)
    })?;
    say!("{}: {} frames", args.out.display(), args.count);
    Ok(())
}
