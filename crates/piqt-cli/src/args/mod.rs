//! The command line.

mod camera;
mod cluster;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

pub use self::camera::*;
pub use self::cluster::*;

/// Teach a robot from pixels with PI-QT-Opt.
#[derive(Parser)]
#[command(name = "piqt", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// CPU threads [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a policy, or go on with a run
    Train(TrainArgs),
    /// Measure a policy's success rate on fresh scenes
    Eval(EvalArgs),
    /// Record a policy at work as a GIF
    Watch(WatchArgs),
    /// Train and measure a grid of settings and seeds
    Study(StudyArgs),
    /// Show runs or studies in one HTML page
    Report(ReportArgs),
    /// Measure what a run's network has learned, and how its losses pull
    Probe(ProbeArgs),
    /// Train with roles in processes of their own, on one machine or many
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Record, describe or convert logged episodes
    #[command(subcommand)]
    Dataset(DatasetCommand),
    /// Answer a robot's observations with actions, by openpi's protocol
    Serve(ServeArgs),
    /// Write a policy for another runtime
    Export(ExportArgs),
    /// Find named objects in a photo
    Locate(LocateArgs),
    /// Show the skill and the objects that a command is read as
    Read(ReadArgs),
    /// Make simulated frames look like those of your camera
    #[command(subcommand)]
    Sim2real(Sim2realCommand),
    /// List an experiment's tasks
    Tasks(TasksArgs),
    /// Embed sentences with the frozen encoder
    Embed(EmbedArgs),
    /// List every setting, with its default and its meaning
    Settings,
    /// Print a shell's completions
    Completions(CompletionsArgs),
    /// Time the search, the learner's step, the simulator or a replay shard
    Bench(BenchArgs),
    /// Check the tuned kernels against the reference on this machine
    Doctor(DoctorArgs),
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DeviceArg {
    /// A real GPU if it proves correct and faster than the CPU
    Auto,
    Cpu,
    /// Vulkan, Metal or DirectX 12
    Gpu,
    /// Needs a build with `--features cuda`
    Cuda,
}

#[derive(Args)]
pub struct EncoderArg {
    /// A folder with all-MiniLM-L6-v2, for sentences that are not built in [default: from the Hugging Face hub]
    #[arg(long = "encoder", value_name = "FOLDER")]
    pub folder: Option<PathBuf>,
}

#[derive(Args)]
pub struct PlaceArgs {
    /// saycan-297, saycan-pick, saycan-knock, saycan-move, instance-grasping, six-objects, or your own FILE.toml [default: the run's own, else saycan-297]
    #[arg(long, value_name = "NAME")]
    pub experiment: Option<String>,
    /// A Gymnasium environment, run by $PIQT_PYTHON or else python3
    #[arg(long, value_name = "MODULE:ID", conflicts_with = "experiment")]
    pub gym: Option<String>,
    /// Its scripted explorer: a function from an observation and the environment to an action
    #[arg(long, value_name = "MODULE:FUNCTION", conflicts_with = "experiment")]
    pub explorer: Option<String>,
}

#[derive(Args)]
pub struct TrainArgs {
    #[command(flatten)]
    pub place: PlaceArgs,
    /// Logged episodes to learn from: alone, or beside those of --experiment or --gym
    #[arg(long, value_name = "PATH")]
    pub dataset: Option<PathBuf>,
    /// Each of the dataset's episodes ends in success
    #[arg(long)]
    pub demonstrations: bool,
    /// laptop, paper or debug [default: laptop]
    #[arg(long, value_name = "NAME")]
    pub preset: Option<String>,
    /// Settings that override the preset's
    #[arg(long, value_name = "FILE.toml")]
    pub config: Option<PathBuf>,
    /// Override one setting, such as ceb.weight=0
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Stop after this much wall time in this call [default: run.minutes]
    #[arg(long, value_name = "M", group = "budget")]
    pub minutes: Option<f64>,
    /// Stop at this many gradient steps in all
    #[arg(long, value_name = "N", group = "budget")]
    pub steps: Option<u64>,
    /// Stop at this many collected episodes in all
    #[arg(long, value_name = "N", group = "budget")]
    pub episodes: Option<u64>,
    /// Decides every random draw of the run [default: 0]
    #[arg(long, value_name = "S", value_parser = value_parser!(i64).range(0..))]
    pub seed: Option<i64>,
    /// Start from a trained policy: a run folder or a policy file
    #[arg(long, value_name = "POLICY")]
    pub init: Option<PathBuf>,
    /// Where the networks run
    #[arg(long, default_value = "auto")]
    pub device: DeviceArg,
    /// GPUs of that kind to share each step among
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=64))]
    pub devices: u16,
    /// A new folder for the run [default: runs/EXPERIMENT-N]
    #[arg(long, value_name = "RUN")]
    pub out: Option<PathBuf>,
    /// Go on from a run's checkpoint, with its settings
    #[arg(long, value_name = "RUN", conflicts_with_all = ["experiment", "gym", "explorer", "dataset", "demonstrations", "preset", "config", "set", "seed", "init", "out"])]
    pub resume: Option<PathBuf>,
    #[command(flatten)]
    pub encoder: EncoderArg,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum BuiltIn {
    /// The noisy explorer that supplies the first data
    Scripted,
    Random,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SplitArg {
    Train,
    HeldOut,
}

/// Who plays, and where.
#[derive(Args)]
pub struct PlayerArgs {
    /// A run folder or a policy file
    #[arg(value_name = "RUN", conflicts_with = "policy")]
    pub run: Option<PathBuf>,
    /// A built-in policy, in place of a run
    #[arg(long)]
    pub policy: Option<BuiltIn>,
    #[command(flatten)]
    pub place: PlaceArgs,
    /// Held-out tasks, or where there are none, held-out wordings
    #[arg(long, default_value = "train")]
    pub split: SplitArg,
    /// How scenes are drawn. `shifted` stands in for a real camera, so its frames pass through no generator [default: as in training]
    #[arg(long, value_parser = LOOKS)]
    pub look: Option<String>,
    /// Override an env.*, cem.* or sim2real.* setting, such as env.marked=distractor
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Decides the scenes
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
    /// Where the networks run
    #[arg(long, default_value = "auto")]
    pub device: DeviceArg,
    #[command(flatten)]
    pub encoder: EncoderArg,
}

#[derive(Args)]
pub struct EvalArgs {
    #[command(flatten)]
    pub player: PlayerArgs,
    #[command(flatten)]
    pub targets: TargetsArgs,
    /// How many episodes to play
    #[arg(long, value_name = "N", default_value_t = 700, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub episodes: u32,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct WatchArgs {
    #[command(flatten)]
    pub player: PlayerArgs,
    #[command(flatten)]
    pub targets: TargetsArgs,
    /// An instruction that `piqt tasks` lists, or a command in your own words [default: drawn from the split]
    #[arg(long, alias = "command", value_name = "TEXT")]
    pub task: Option<String>,
    /// How many episodes to play
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = value_parser!(u32).range(1..=1000))]
    pub episodes: u32,
    /// The file to write
    #[arg(long, value_name = "FILE.gif")]
    pub out: PathBuf,
}

#[derive(Args)]
pub struct StudyArgs {
    /// A FILE.toml, or `paper` for the paper's experiments
    #[arg(value_name = "STUDY")]
    pub study: PathBuf,
    /// A new folder, or the study's own to go on with [default: runs/STUDY]
    #[arg(long, value_name = "FOLDER")]
    pub out: Option<PathBuf>,
    /// Train only the runs of this grid; may be repeated
    #[arg(long, value_name = "GRID")]
    pub only: Vec<String>,
    /// Runs at once. They share the threads, and each has a replay of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    pub jobs: u16,
    /// Check the study and list its runs, without training
    #[arg(long)]
    pub dry_run: bool,
    /// Where the networks run
    #[arg(long, default_value = "auto")]
    pub device: DeviceArg,
    /// Print the differences between arms as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub encoder: EncoderArg,
}

#[derive(Args)]
pub struct ReportArgs {
    /// Folders. Runs that differ only in their seeds are pooled, and the first are the baseline
    #[arg(value_name = "RUN_OR_STUDY", required = true)]
    pub folders: Vec<PathBuf>,
    /// [default: report.html in the folder, or for several comparison.html in the first]
    #[arg(long, value_name = "FILE.html")]
    pub out: Option<PathBuf>,
    /// Evaluate each unfinished run on this many episodes [default: run.final_eval_episodes, but 0 for a --gym]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(0..=1_000_000))]
    pub episodes: Option<u32>,
    /// Print the differences between arms as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub encoder: EncoderArg,
}

#[derive(Args)]
pub struct ProbeArgs {
    /// A run folder
    #[arg(value_name = "RUN")]
    pub run: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub encoder: EncoderArg,
}

#[derive(Subcommand)]
pub enum DatasetCommand {
    /// Log the episodes of a policy, by default the scripted explorer
    Record(RecordArgs),
    /// Describe a dataset
    Info(InfoArgs),
    /// Write a dataset in another format
    Convert(ConvertArgs),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FormatArg {
    Piqt,
    /// In HDF5
    #[value(alias = "minari-hdf5")]
    Minari,
    MinariArrow,
    /// Version 3.0
    Lerobot,
}

#[derive(Args)]
pub struct OutputArgs {
    /// A new folder
    #[arg(long, value_name = "PATH")]
    pub out: PathBuf,
    /// The format to write
    #[arg(long, alias = "to", default_value = "piqt")]
    pub format: FormatArg,
}

#[derive(Args)]
pub struct RecordArgs {
    #[command(flatten)]
    pub player: PlayerArgs,
    /// How many episodes to play
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..=100_000_000))]
    pub episodes: u64,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct InfoArgs {
    /// A folder in the format of piqt, Minari or LeRobot
    #[arg(value_name = "PATH")]
    pub dataset: PathBuf,
    /// Print the description as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ConvertArgs {
    /// A folder in the format of piqt, Minari or LeRobot
    #[arg(value_name = "PATH")]
    pub dataset: PathBuf,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Write each episode as one that ends in success
    #[arg(long)]
    pub demonstrations: bool,
}

#[derive(Args)]
pub struct ServeArgs {
    /// A run folder or a policy file
    #[arg(value_name = "RUN")]
    pub run: PathBuf,
    /// Any but a loopback address needs an API key
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,
    /// 0 takes a free one. The address is printed on standard output
    #[arg(long, default_value_t = 8000)]
    pub port: u16,
    /// The key that clients must send [default: $PIQT_API_KEY, which other users cannot see]
    #[arg(long, value_name = "KEY")]
    pub api_key: Option<String>,
    /// Decides the search's candidates
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
    /// Where the networks run
    #[arg(long, default_value = "auto")]
    pub device: DeviceArg,
    #[command(flatten)]
    pub encoder: EncoderArg,
    #[command(flatten)]
    pub detector: DetectorArg,
}

#[derive(Args)]
pub struct ExportArgs {
    /// A run folder or a policy file
    #[arg(value_name = "RUN")]
    pub run: PathBuf,
    /// The Q-network and the search, with their preprocessing
    #[arg(long, value_name = "FILE.onnx")]
    pub onnx: PathBuf,
}

#[derive(Args)]
pub struct TasksArgs {
    /// A name or a FILE.toml
    #[arg(long, value_name = "NAME", default_value = piqt_sim::EXPERIMENTS[0])]
    pub experiment: String,
    /// Print the list as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct EmbedArgs {
    /// Their embeddings are printed as JSON, a list each
    #[arg(value_name = "SENTENCE", required_unless_present = "out", conflicts_with = "out")]
    pub sentences: Vec<String>,
    /// Write the table of every built-in sentence, as it ships in assets/
    #[arg(long, value_name = "FILE.safetensors")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub encoder: EncoderArg,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Benchmark {
    /// The cross-entropy method, from encoded states to actions
    Cem,
    /// One learner step, Bellman targets included
    Train,
    /// Control steps with their camera frames
    Sim,
    /// One replay shard beside redis-benchmark, and under 1,000 collectors
    Cluster,
}

#[derive(Args)]
pub struct BenchArgs {
    /// What to time
    pub benchmark: Benchmark,
    /// Only the networks whose names start with this, such as laptop or other/
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    pub only: String,
    /// Where the networks run
    #[arg(long, default_value = "auto")]
    pub device: DeviceArg,
    /// Print the report that benches/torch_peer.py reads
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct DoctorArgs {
    /// Where the networks run
    #[arg(long, default_value = "auto")]
    pub device: DeviceArg,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct CompletionsArgs {
    /// The shell. For bash, put `source <(piqt completions bash)` in ~/.bashrc
    pub shell: clap_complete::Shell,
}
