//! What a report shows of a policy at work: Q over actions on a frame, and clips.

use std::io::Cursor;

use anyhow::Result;
use embedded_graphics::pixelcolor::{Rgb888, RgbColor};
use image::ImageFormat;
use piqt_core::{Episode, ImageShape};
use piqt_report::{Clip, Exhibits, Landscape, data_url};
use piqt_train::{Kept, Policy};

use crate::canvas::{Canvas, SIDE};
use crate::clip;
use crate::measure::Subject;
use crate::place::Keep;

/// Cells along each side of the heat map.
const CELLS: usize = 25;
/// Of successes, and again of failures.
const CLIPS: usize = 2;

/// The policy's own pixels, enlarged without smoothing.
fn frame(episode: &Episode, step: usize, small: ImageShape, task: &str) -> Result<String> {
    let ([height, width], image) =
        (clip::enlarged([small.height, small.width], SIDE), &episode.observations[step].image);
    let pixel = |index: usize| {
        index / width * small.height / height * small.width + index % width * small.width / width
    };
    let bytes =
        (0..height * width).flat_map(|index| &image[pixel(index) * small.channels..][..small.channels]);
    let shape = ImageShape { height, width, ..small };
    let mut canvas = Canvas::new(&Vec::from_iter(bytes.copied()), shape);
    canvas.mark(&episode.context, shape);
    canvas.caption(0, task, Rgb888::WHITE);
    canvas.status(step, None);
    let mut png = Cursor::new(Vec::new());
    canvas.0.write_to(&mut png, ImageFormat::Png)?;
    Ok(data_url("png", png.get_ref()))
}

/// A third of the way through the episode, where the arm is as a rule still closing in.
fn landscape(mut policy: Policy, episode: &Episode, camera: ImageShape, task: String) -> Result<Landscape> {
    let step = episode.steps() / 3;
    let (seen, action) = (&episode.observations[..=step], &episode.actions[step]);
    let along = |values: &[f32], axis: usize| values.get(axis).copied().unwrap_or_default();
    let ranges =
        [0, 1].map(|axis| [&seen[step].bounds.low, &seen[step].bounds.high].map(|end| along(end, axis)));
    let mut actions = action.repeat(CELLS.pow(action.len().min(2) as u32));
    for (index, action) in actions.chunks_mut(action.len()).enumerate() {
        for ((value, [low, high]), cell) in action.iter_mut().zip(ranges).zip([index % CELLS, index / CELLS])
        {
            *value = low + (high - low) * (cell as f32 + 0.5) / CELLS as f32;
        }
    }
    policy.reset(&episode.context, &seen[0]);
    Ok(Landscape {
        frame: (camera.bytes() > 0).then(|| frame(episode, step, camera, &task)).transpose()?,
        chosen: [0, 1].map(|axis| along(action, axis)),
        values: policy.values(seen, actions)?.chunks(CELLS).map(Vec::from).collect(),
        task,
        step,
        ranges,
    })
}

/// `kept` are from an evaluation on the training tasks. Those in the clips are played again.
pub fn gather(subject @ Subject { trainer, place, .. }: &Subject, kept: &[Kept]) -> Result<Exhibits> {
    let (snapshot, device, interface) = (trainer.snapshot()?, trainer.acting_device(), &trainer.interface);
    let tasks = place.source(Keep::Nothing)?.tasks().to_vec();
    let name = |episode: &Episode| episode.caption(&tasks).to_owned();
    let first = |success| kept.iter().filter(move |kept| kept.episode.success == success).take(CLIPS);
    let shown = Vec::from_iter(first(true).chain(first(false)));
    let map = |Kept { episode, .. }: &&Kept| {
        landscape(Policy::new(&snapshot, device)?, episode, interface.spec.image, name(episode))
    };
    let mut exhibits = Exhibits {
        step: snapshot.info.step,
        landscape: shown.first().map(map).transpose()?,
        clips: Vec::new(),
    };
    for &Kept { ref episode, index, .. } in shown {
        // A machine that cannot render has still measured the policy.
        let Ok(Some(clip)) = subject.clip(index..index + 1) else {
            break;
        };
        let success = clip.successes.map(|count| count > 0);
        exhibits.clips.push(Clip { task: name(episode), success, gif: data_url("gif", &clip.gif) });
    }
    Ok(exhibits)
}
