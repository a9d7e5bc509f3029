//! Frames from a video, through ffmpeg.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use piqt_core::outside::Value;

use crate::columns::Column;
use crate::dataset::Images;

/// `count` frames in a row, from the one nearest the second `start`. They are counted, not looked up
/// by time, so timestamps that are slightly off still pair each frame with its action.
pub fn frames(
    path: &Path,
    start: f64,
    fps: f64,
    count: usize,
    shape: &[usize],
    images: Images,
) -> Result<Column> {
    let read = || {
        let (mut said, mut ffmpeg) = (tempfile::tempfile()?, Command::new("ffmpeg"));
        ffmpeg.args(["-nostdin", "-loglevel", "error", "-threads", "1"]);
        // Ctrl-C is for piqt, which still needs these frames.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut ffmpeg, 0);
        if start * fps > 0.5 {
            ffmpeg.args(["-ss", &format!("{:.6}", start - 0.5 / fps)]);
        }
        // The format is named so that a file cannot turn out to be a playlist of other files or addresses.
        ffmpeg.args(["-f", "mp4", "-i"]).arg(std::path::absolute(path)?);
        // With a frame a second in and out, ffmpeg finds none to repeat or drop.
        ffmpeg.args([
            "-vf",
            &format!("setpts=N/TB,scale={}:{}", shape[1], shape[0]),
            "-r",
            "1",
            "-frames:v",
            &count.to_string(),
        ]);
        ffmpeg.args(["-f", "rawvideo", "-pix_fmt", if shape[2] == 1 { "gray" } else { "rgb24" }, "-"]);
        let mut child = ffmpeg
            .stdout(Stdio::piped())
            .stderr(said.try_clone()?)
            .spawn()
            .context("cannot run ffmpeg; install it")?;
        let mut pipe = child.stdout.take().expect("it is piped");
        let next = |_| {
            let mut frame = vec![0; shape.iter().product()];
            pipe.read_exact(&mut frame).ok().map(|()| images.keep(Value::Bytes(shape.into(), frame)))
        };
        let frames: Result<Column> = (0..count).map_while(next).collect();
        drop(pipe);
        child.wait()?;
        let (frames, mut text) = (frames?, Vec::new());
        std::io::Seek::rewind(&mut said)?;
        said.take(2000).read_to_end(&mut text)?;
        // A damaged frame is patched up or left out, with only a message to show for it.
        ensure!(text.is_empty(), "ffmpeg says: {}", String::from_utf8_lossy(&text).trim());
        ensure!(
            frames.len() == count,
            "it has {} frames from {start:.2} s on, for {count} actions",
            frames.len()
        );
        Ok(frames)
    };
    read().with_context(|| format!("cannot read the video {}", path.display()))
}
