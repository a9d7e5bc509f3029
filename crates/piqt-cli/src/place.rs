//! Where episodes are played: one of piqt's worlds, or a Gymnasium environment.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use piqt_core::outside::{Adapted, Exposed, Interface, Record, Source, Survey, fit};
use piqt_core::{EnvFactory, Role, Seed};
use piqt_gym::{Gym, GymConfig};
use piqt_sim2real::Generator;
use piqt_text::Sentences;
use rand::{Rng, RngExt};

use crate::commander::Commander;
use crate::detected::Chain;
use crate::world::{self, World};

/// A survey plays this many episodes, or fewer once they have this many steps.
const SURVEY_EPISODES: u64 = 12;
const SURVEY_STEPS: usize = 2000;

#[derive(Clone)]
pub enum Place {
    Sim(World),
    Gym(Arc<Gym>, Arc<Sentences>),
}

/// What an environment keeps of each episode, for `Env::take_record`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Nothing,
    Observations,
    /// Those, and what `env.render()` shows.
    Pictures,
}

/// The interface that a survey calls for. `exact` is whether the network needs images of just `env.image`.
pub fn settle(survey: &Survey, config: &GymConfig, exact: bool) -> Result<Interface> {
    let interface = survey.interface(|size| if exact { config.image } else { fit(size, config.image) })?;
    let rewards = config.reward.unwrap_or(interface.rewards);
    Ok(Interface { rewards, tells_success: survey.success(rewards).is_some(), ..interface })
}

impl Place {
    /// `None` if neither is named.
    pub fn open(
        experiment: Option<&str>,
        gym: Option<&str>,
        env: &serde_json::Value,
        generator: Option<Generator>,
        sentences: &Arc<Sentences>,
    ) -> Result<Option<Self>> {
        ensure!(
            generator.is_none() || experiment.is_some(),
            "sim2real.generator translates the frames of an --experiment, and there is none"
        );
        Ok(match (gym, experiment) {
            (Some(id), _) => Some(Self::Gym(Gym::open(id, world::settings(env)?)?, sentences.clone())),
            (_, Some(name)) => {
                Some(Self::Sim(World { generator, ..World::new(name, world::settings(env)?, sentences)? }))
            }
            _ => None,
        })
    }

    pub fn world(&self) -> Option<&World> {
        if let Self::Sim(world) = self { Some(world) } else { None }
    }

    pub fn sentences(&self) -> &Arc<Sentences> {
        let (Self::Sim(World { sentences, .. }) | Self::Gym(_, sentences)) = self;
        sentences
    }

    /// From now on its markers come from commands and the detector.
    pub fn detect(&mut self, commander: Arc<Commander>) -> Result<()> {
        match self {
            Self::Sim(world) if !world.is_told_by_language() => {
                world.chain = Some(Arc::new(Chain { commander, tally: Default::default() }));
                Ok(())
            }
            _ => bail!("--targets detector needs an --experiment whose tasks are told by markers"),
        }
    }

    /// Its `[env]` section, with nothing left to defaults that may change.
    pub fn settings(&self) -> Result<serde_json::Value> {
        match self {
            Self::Sim(world) => world::stored(&world.config),
            Self::Gym(gym, _) => world::stored(&gym.config),
        }
    }

    pub fn source(&self, keep: Keep) -> Result<Box<dyn Source>> {
        Ok(match self {
            Self::Sim(world) => Box::new(Exposed::new(world.make()?)),
            Self::Gym(gym, _) => gym.source(keep == Keep::Pictures),
        })
    }

    /// How a new policy would read it. A Gymnasium environment is played a little to find out.
    pub fn interface(&self, seed: Seed, exact: bool) -> Result<Interface> {
        let gym = match self {
            Self::Sim(world) => return Ok(Interface::native(&world.spec()?)),
            Self::Gym(gym, _) => gym,
        };
        let (mut source, mut survey) = (gym.source(false), Survey::new(gym.space.clone()));
        let bounds = survey.action();
        for index in 0..SURVEY_EPISODES {
            let rng = &mut seed.stream(Role::Survey, index);
            let first = source.reset(0, rng.next_u64())?;
            let (mut record, mut running) = (Record::start(&source.tasks()[0], first), true);
            while running && survey.steps + record.steps() < SURVEY_STEPS {
                let scripted = if index % 2 == 0 { source.scripted_action()? } else { None };
                let random =
                    bounds.low.iter().zip(&bounds.high).map(|(&low, &high)| rng.random_range(low..=high));
                let action = scripted.unwrap_or_else(|| random.collect());
                let mut outcome = source.step(&action)?;
                survey.thin(&mut outcome.fields);
                running = outcome.ending.is_none();
                record.push(action, outcome);
            }
            survey.add(&record).with_context(|| format!("cannot use {}", gym.id))?;
            if survey.steps >= SURVEY_STEPS {
                break;
            }
        }
        settle(&survey, &gym.config, exact).with_context(|| format!("cannot use {}", gym.id))
    }

    /// Environments as a policy with this interface meets them.
    pub fn factory(&self, interface: &Interface, discount: f64, keep: Keep) -> Result<Arc<EnvFactory>> {
        if let (Self::Sim(world), Keep::Nothing) = (self, keep)
            && *interface == Interface::native(&world.spec()?)
        {
            return Ok(world.factory());
        }
        let embed = self.sentences().embedder();
        let (own, trained) = (self.source(keep)?.space().action_dim(), interface.spec.action_dim);
        ensure!(
            own == trained,
            "the policy's actions have {trained} values, and this environment's have {own}"
        );
        let (place, interface) = (self.clone(), Arc::new(interface.clone()));
        Ok(Arc::new(move || {
            let env = Adapted::new(place.source(keep)?, interface.clone(), embed.clone(), discount as f32);
            Ok(Box::new(if keep == Keep::Nothing { env } else { env.recording() }))
        }))
    }
}
