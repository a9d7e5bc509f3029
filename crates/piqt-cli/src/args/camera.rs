//! The commands on the way to a real camera.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum, value_parser};

use super::{DeviceArg, EncoderArg};

pub const LOOKS: [&str; 3] = ["plain", "random", "shifted"];

#[derive(Args)]
pub struct DetectorArg {
    /// A folder with owlvit-base-patch32, which finds named objects [default: from the Hugging Face hub]
    #[arg(long = "detector", id = "detector", value_name = "FOLDER")]
    pub folder: Option<PathBuf>,
    /// The least score, from 0 to 1, at which an object counts as found [default: 0.1, but 0.02 in eval and watch]
    #[arg(long, value_name = "SCORE")]
    pub threshold: Option<f32>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Targets {
    /// From the simulator's own knowledge
    Simulator,
    /// From the task's instruction, read as a command, and the detector
    Detector,
}

/// Where the markers come from.
#[derive(Args)]
pub struct TargetsArgs {
    /// What places the markers
    #[arg(long, default_value = "simulator")]
    pub targets: Targets,
    #[command(flatten)]
    pub detector: DetectorArg,
}

#[derive(Args)]
pub struct LocateArgs {
    /// A JPEG or PNG
    pub image: PathBuf,
    /// What to look for, such as "coke can"
    #[arg(value_name = "PHRASE", required = true)]
    pub phrases: Vec<String>,
    /// Write the photo with its boxes drawn, as a PNG or JPEG
    #[arg(long, alias = "draw", value_name = "FILE")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub detector: DetectorArg,
    /// Print the objects as JSON
    #[arg(long)]
    pub json: bool,
    /// Print every patch's box and logits as JSON
    #[arg(long, conflicts_with = "out")]
    pub raw: bool,
}

#[derive(Args)]
pub struct ReadArgs {
    /// Such as "put the soda next to the fruit"
    #[arg(required_unless_present = "fit", conflicts_with = "fit")]
    pub command: Option<String>,
    /// Train the reader anew, as it ships in assets/
    #[arg(long, value_name = "FILE.safetensors")]
    pub fit: Option<PathBuf>,
    /// Print the reading as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub encoder: EncoderArg,
}

#[derive(Subcommand)]
pub enum Sim2realCommand {
    /// Train RetinaGAN, whose generator makes simulated frames look like your photos
    Train(GanArgs),
    /// Write simulated frames as PNGs, by default in the shifted look that stands in for a real camera
    Photos(PhotosArgs),
}

#[derive(Args)]
pub struct GanArgs {
    /// JPEGs and PNGs from the robot's camera
    #[arg(long, value_name = "FOLDER", required_unless_present = "resume")]
    pub real: Option<PathBuf>,
    /// The world that they are to match: a name or a FILE.toml [default: saycan-297]
    #[arg(long, value_name = "NAME")]
    pub experiment: Option<String>,
    /// Override a gan.*, detector.* or env.* setting, such as detector.weight=0
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Stop after this much wall time in this call [default: 10]
    #[arg(long, value_name = "M", conflicts_with = "steps")]
    pub minutes: Option<f64>,
    /// Stop at this many of the generator's gradient steps in all
    #[arg(long, value_name = "N")]
    pub steps: Option<u64>,
    /// Decides every random draw [default: 0]
    #[arg(long, value_name = "S", value_parser = value_parser!(i64).range(0..))]
    pub seed: Option<i64>,
    /// Where the networks run
    #[arg(long, default_value = "auto")]
    pub device: DeviceArg,
    /// A new folder [default: runs/sim2real-N]
    #[arg(long, value_name = "FOLDER")]
    pub out: Option<PathBuf>,
    /// Go on from a folder's last state, with its settings
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["real", "experiment", "set", "seed", "out"])]
    pub resume: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub encoder: EncoderArg,
}

#[derive(Args)]
pub struct PhotosArgs {
    /// A new folder
    #[arg(long, value_name = "FOLDER")]
    pub out: PathBuf,
    /// One frame from each of this many episodes
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = value_parser!(u32).range(1..=100_000))]
    pub count: u32,
    /// A name or a FILE.toml [default: saycan-297]
    #[arg(long, value_name = "NAME")]
    pub experiment: Option<String>,
    /// How scenes are drawn
    #[arg(long, default_value = "shifted", value_parser = LOOKS)]
    pub look: String,
    /// Override an env.* setting, such as env.image=[480,480]
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Decides the scenes
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub encoder: EncoderArg,
}
