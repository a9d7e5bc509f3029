//! A GIF of a policy at work.

use std::ops::Range;

use anyhow::{Context as _, Result};
use embedded_graphics::pixelcolor::{Rgb888, RgbColor};
use gif::{Encoder, Frame, Repeat};
use piqt_core::outside::{Interface, Picture};
use piqt_core::{Context, Env, Episode, ImageShape, Role, Seed, TaskSampler};
use piqt_gym::RENDER;
use piqt_sim::{Sim, SimConfig};
use piqt_train::{Behaviour, Worker};
use rayon::prelude::*;

use crate::canvas::{BAD, Canvas, GOOD, SIDE};
use crate::place::{Keep, Place};
use crate::world::World;

const STEP_MS: usize = 400;
const LAST_FRAME_MS: usize = 1200;
/// A longer episode is sped up, and then has frames left out.
const EPISODE_MS: usize = 12_000;
const MAX_FRAMES: usize = 120;
/// A frame's palette is fitted to one pixel in this many, which is most of the work.
const PALETTE_STRIDE: i32 = 30;

pub struct Clip {
    pub gif: Vec<u8>,
    /// How many of its episodes succeeded, if anything tells.
    pub successes: Option<usize>,
}

/// An episode's pictures, and the markers that belong on them.
struct Film {
    shape: ImageShape,
    frames: Vec<Vec<u8>>,
    context: Context,
}

/// `size`, scaled until its longer side is `longer`.
pub fn enlarged(size: [usize; 2], longer: usize) -> [usize; 2] {
    size.map(|side| (side * longer / size[0].max(size[1])).max(16))
}

/// Replays the episode's actions in front of a larger camera.
fn replayed(world: &World, episode: &Episode, worker: &Worker, interface: &Interface) -> Result<Film> {
    let config = SimConfig { image: enlarged(world.config.image, SIDE), ..world.config.clone() };
    let mut camera = Sim::new(world.experiment.clone(), &config)?;
    let mut frames = vec![camera.reset(episode.task, worker.scene)?.1.image];
    for action in &episode.actions {
        frames.push(camera.step(&interface.scale_out(action, &interface.action))?.observation.image);
    }
    Ok(Film { shape: camera.spec().image, frames, context: episode.context.clone() })
}

/// What the environment rendered, or else what its first camera saw.
fn kept(episode: &Episode, worker: &mut Worker, interface: &Interface) -> Result<Option<Film>> {
    let record = worker.env.take_record().context("the episode was not kept")?;
    let mut film = Film { shape: interface.spec.image, frames: Vec::new(), context: episode.context.clone() };
    for fields in &record.observations {
        let picture = match (fields.get(RENDER), interface.cameras.first()) {
            (Some(rendered), _) => {
                film.context.markers.clear();
                Picture::new(rendered, [0.0, 1.0]).context("what env.render() gave is wrong")?
            }
            (None, Some(camera)) => camera.picture(fields)?,
            (None, None) => return Ok(None),
        };
        if film.frames.is_empty() {
            let [height, width] = enlarged([picture.shape.height, picture.shape.width], SIDE);
            film.shape = ImageShape { height, width, ..picture.shape };
        }
        film.frames.push(picture.resized([film.shape.height, film.shape.width]).bytes.into());
    }
    Ok(Some(film))
}

fn draw(film: &Film, episode: &Episode, worker: &Worker) -> Vec<Frame<'static>> {
    let (steps, stride) = (episode.steps(), episode.steps().div_ceil(MAX_FRAMES));
    let (told, Worker { values, score, .. }) = (episode.caption(worker.env.tasks()), worker);
    let tells_success = worker.env.tells_success();
    let frame = |step: usize| {
        let mut canvas = Canvas::new(&film.frames[step], film.shape);
        canvas.mark(&film.context, film.shape);
        canvas.caption(0, told, Rgb888::WHITE);
        match (step < steps, tells_success, episode.success) {
            (true, ..) => canvas.status(step, values.get(step).copied()),
            (_, false, _) => canvas.caption(1, &format!("return {score:.2}"), Rgb888::WHITE),
            (.., true) => canvas.caption(1, "success", GOOD),
            (.., false) => canvas.caption(1, "failure", BAD),
        }
        let delay = if step < steps { STEP_MS.min(EPISODE_MS * stride / steps) } else { LAST_FRAME_MS };
        let (width, height) = canvas.0.dimensions();
        let mut frame = Frame::from_rgba_speed(width as u16, height as u16, &mut canvas.0, PALETTE_STRIDE);
        frame.delay = (delay / 10) as u16;
        frame.make_lzw_pre_encoded();
        frame
    };
    Vec::from_iter((0..steps).step_by(stride).chain([steps])).into_par_iter().map(frame).collect()
}

/// A GIF of the evaluation episodes with these indices. `None` if there is nothing to see.
pub fn gif(
    place: &Place,
    interface: &Interface,
    behaviour: Behaviour,
    tasks: &TaskSampler,
    indices: Range<u64>,
    seed: Seed,
) -> Result<Option<Clip>> {
    let keep = if place.world().is_some() { Keep::Nothing } else { Keep::Pictures };
    let mut worker = Worker::new(&*place.factory(interface, 0.0, keep)?, behaviour)?;
    let (mut frames, mut successes) = (Vec::new(), None);
    for index in indices {
        let episode = worker.play(tasks, &mut seed.stream(Role::Evaluation, index))?;
        if worker.env.tells_success() {
            *successes.get_or_insert(0) += usize::from(episode.success);
        }
        let film = match place.world() {
            Some(world) => Some(replayed(world, &episode, &worker, interface)?),
            None => kept(&episode, &mut worker, interface)?,
        };
        let Some(film) = film else { return Ok(None) };
        frames.extend(draw(&film, &episode, &worker));
    }
    let Some(first) = frames.first() else { return Ok(None) };
    let mut gif = Encoder::new(Vec::new(), first.width, first.height, &[])?;
    gif.set_repeat(Repeat::Infinite)?;
    frames.iter().try_for_each(|frame| gif.write_lzw_pre_encoded_frame(frame))?;
    Ok(Some(Clip { gif: gif.into_inner()?, successes }))
}
