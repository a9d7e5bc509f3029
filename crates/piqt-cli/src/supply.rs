//! From a run's configuration to where its episodes come from.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use piqt_core::outside::{Embed, Interface, Rewards, Survey};
use piqt_core::{Episode, Seed, say};
use piqt_data::{Dataset, Images};
use piqt_gym::GymConfig;
use piqt_text::Sentences;
use piqt_train::{Config, Logged, PolicyInfo, Supply};

use crate::place::{self, Keep, Place};
use crate::world;

/// A dataset as training reads it.
struct Episodes {
    dataset: Dataset,
    /// The run's, with the dataset's own kind of reward.
    interface: Interface,
    embed: Arc<Embed>,
    discount: f32,
    demonstrations: bool,
}

impl Logged for Episodes {
    fn blocks(&self) -> usize {
        self.dataset.blocks()
    }

    fn steps(&self) -> u64 {
        self.dataset.steps as u64
    }

    fn read(&self, block: usize) -> Result<Vec<Episode>> {
        let image = self.interface.spec.image;
        let images =
            if image.bytes() > 0 { Images::Resized([image.height, image.width]) } else { Images::Skip };
        let episodes = self.dataset.read(block, images, |mut record| {
            if self.demonstrations {
                record.declare_success();
            }
            record.into_episode(&self.interface, self.discount, &*self.embed)
        })?;
        Ok(episodes.into_iter().flatten().collect())
    }
}

/// How a dataset's rewards are read so that they mean what the run's do.
fn logged_rewards(run: Rewards, survey: &Survey) -> Result<Rewards> {
    Ok(match (run, survey.rewards()) {
        (Rewards::Dense(_), _) if survey.rewarded => run,
        (Rewards::Dense(_), _) => bail!(
            "the environment's rewards are dense, and the dataset has only successes; pass --set env.reward=success"
        ),
        (Rewards::Sparse(_), own @ Rewards::Sparse(_)) if survey.rewarded => own,
        _ if survey.is_flagged() => Rewards::Success,
        (Rewards::Sparse(_), _) => run,
        (Rewards::Success, _) => {
            bail!("env.reward is `success`, but the dataset does not say which episodes succeeded")
        }
    })
}

/// A replay holds rewards that are already mapped.
fn check_rewards(config: &Config, stored: &Interface) -> Result<()> {
    let asked: Option<Rewards> = serde_json::from_value(config.env["reward"].clone())?;
    ensure!(
        asked.is_none_or(|asked| asked == stored.rewards),
        "env.reward cannot change within a run; start a new one, with --init to keep this one's network"
    );
    Ok(())
}

/// `stored` is a resumed run's interface, and `trained` describes the policy that a new one starts from.
pub fn gather(
    config: &Config,
    place: Option<&Place>,
    sentences: &Arc<Sentences>,
    stored: Option<Interface>,
    trained: Option<&PolicyInfo>,
) -> Result<Supply> {
    let surveyed = config.dataset.as_ref().map(|path| {
        let dataset = Dataset::open(Path::new(path))?;
        let survey = dataset.survey(config.data.demonstrations)?;
        let is_judged = survey.rewarded || survey.is_flagged();
        ensure!(is_judged, "{path} has no rewards and no success flags; if every episode in it succeeds, pass --demonstrations");
        Ok((dataset, survey))
    });
    let (surveyed, exact) = (surveyed.transpose()?, config.model.crop.is_some());
    let mut interface = match (stored, place, &surveyed) {
        (Some(interface), ..) => check_rewards(config, &interface).map(|()| interface)?,
        (_, Some(place), _) => place.interface(Seed(config.seed), exact)?,
        (_, _, surveyed) => {
            let (_, survey) = surveyed.as_ref().context("there is neither an environment nor a dataset")?;
            place::settle(survey, &world::settings::<GymConfig>(&config.env)?, exact)?
        }
    };
    if let Some(trained) = trained {
        // The weights know their inputs in the scales that they were trained on.
        let Interface { rewards, tells_success, action, .. } = interface;
        interface = Interface { rewards, tells_success, ..trained.interface.clone() };
        // From one environment to another, actions span the new one's bounds. A dataset's keep their units.
        if place.is_some() && (trained.gym.is_some() || trained.experiment.is_some()) {
            interface.action = action;
        }
    }
    if place.and_then(Place::world).is_none() {
        say!("{}", describe(&interface));
    }
    let logged = surveyed.map(|(dataset, survey)| {
        let rewards = logged_rewards(interface.rewards, &survey)?;
        let success = survey
            .success(rewards)
            .map_or(String::new(), |share| format!(", {:.1}% successful", 100.0 * share));
        say!(
            "dataset: {} episodes of {}, {} steps{success}",
            dataset.episodes,
            dataset.format,
            dataset.steps
        );
        let episodes = Episodes {
            dataset,
            interface: Interface { rewards, ..interface.clone() },
            embed: sentences.embedder(),
            discount: config.target.discount as f32,
            demonstrations: config.data.demonstrations,
        };
        anyhow::Ok(Arc::new(episodes) as Arc<dyn Logged>)
    });
    let make_env = place.map(|place| place.factory(&interface, config.target.discount, Keep::Nothing));
    Ok(Supply { logged: logged.transpose()?, make_env: make_env.transpose()?, interface })
}

/// What was made of an outside environment or dataset.
fn describe(interface: &Interface) -> String {
    let Interface { spec, action, rewards, .. } = interface;
    let fields = Vec::from_iter(interface.space().fields.iter().map(|(key, form)| format!("{key} ({form})")));
    let size = if interface.cameras.is_empty() {
        String::new()
    } else {
        format!("; images are seen at {}×{}", spec.image.height, spec.image.width)
    };
    let judged =
        if interface.tells_success { "" } else { "; nothing marks a success, so judge by the mean return" };
    format!(
        "observations: {}{size}\nactions: {:?} to {:?}\nrewards: {rewards}{judged}",
        fields.join(", "),
        action.low,
        action.high
    )
}
