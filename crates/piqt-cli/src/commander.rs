//! From a command and a first frame to a task's markers: the reader, then the detector.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use piqt_core::outside::{Ground, Grounded, Picture};
use piqt_core::{Marker, in_range};
use piqt_detect::{Detector, THRESHOLD};
use piqt_pretrained::Lazy;
use piqt_sim::{Experiment, marker_roles};
use piqt_text::{Reading, Sentences};

/// It opens nothing until the first command, but for a detector in a folder.
pub struct Commander {
    sentences: Arc<Sentences>,
    /// Where the policy learned, which says what skills it has.
    experiment: Option<String>,
    skills: Lazy<Option<BTreeSet<String>>>,
    folder: Option<PathBuf>,
    detector: Lazy<Detector>,
    threshold: f32,
}

/// The least score that counts as found.
pub fn threshold(given: Option<f32>) -> Result<f32> {
    in_range("the threshold", given.unwrap_or(THRESHOLD), 0.0..=1.0)
}

impl Commander {
    /// A `folder` that holds no detector is refused at once.
    pub fn new(
        sentences: Arc<Sentences>,
        experiment: Option<String>,
        folder: Option<PathBuf>,
        least: Option<f32>,
    ) -> Result<Arc<Self>> {
        let (skills, detector) = Default::default();
        let commander =
            Self { sentences, experiment, skills, folder, detector, threshold: threshold(least)? };
        if commander.folder.is_some() {
            commander.detector()?;
        }
        Ok(Arc::new(commander))
    }

    /// Loaded on first use.
    pub fn detector(&self) -> Result<Arc<Detector>> {
        self.detector.get(|| Detector::open(self.folder.as_deref()))
    }

    /// The inner error is the command's own fault.
    pub fn read(&self, command: &str) -> Result<Result<Reading>> {
        let skills = self.skills.get(|| {
            let experiment = self.experiment.as_deref().map(Experiment::load).transpose();
            let experiment =
                experiment.context("a command needs the policy's experiment, to know its skills")?;
            Ok(experiment.map(|own| own.tasks.into_iter().map(|task| task.skill).collect()))
        })?;
        self.sentences.read(command, &|skill| skills.iter().all(|skills| skills.contains(skill)))
    }

    /// The inner error names an object that is not there.
    pub fn find(
        &self,
        reading: &Reading,
        picture: &Picture,
        gripper: Option<[f32; 2]>,
    ) -> Result<Result<Vec<Marker>>> {
        // The model learned from such captions, and scores a bare name about three times lower.
        let captions = Vec::from_iter(reading.objects.iter().map(|phrase| format!("a photo of a {phrase}")));
        let captions = Vec::from_iter(captions.iter().map(String::as_str));
        let found = self.detector()?.predict(picture, &captions)?.one_each(self.threshold, gripper);
        let roles = marker_roles(reading.skill).expect("the reader knows only skills that have markers");
        let marker = |((found, phrase), &role): ((Option<piqt_detect::Detection>, _), _)| {
            let [x, y] = found.with_context(|| format!("no `{phrase}` was found"))?.centre();
            Ok(Marker { role, x, y })
        };
        Ok(found.into_iter().zip(&reading.objects).zip(roles).map(marker).collect())
    }

    /// What turns a command and a frame into markers.
    pub fn ground(self: Arc<Self>) -> Arc<Ground> {
        Arc::new(move |command, picture, gripper| {
            let reading = self.read(command)??;
            let markers =
                self.find(&reading, picture, gripper)?.with_context(|| format!("cannot {reading}"))?;
            Ok(Grounded { reading: reading.to_string(), markers })
        })
    }
}
