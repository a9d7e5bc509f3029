//! LeRobot: Parquet tables with a row for each action, and the images in them or in videos.

mod catalogue;
mod read;
mod stats;
mod video;
mod write;

use std::collections::BTreeMap;

use piqt_core::Bounds;
use serde::{Deserialize, Serialize};

pub use self::read::open;
pub use self::write::create;

pub const INFO: &str = "meta/info.json";
const ACTION: &str = "action";
const REWARD: &str = "next.reward";
const SUCCESS: &str = "next.success";
const DONE: &str = "next.done";
const TRUNCATED: &str = "next.truncated";

#[derive(Serialize, Deserialize)]
struct Info {
    codebase_version: String,
    fps: serde_json::Number,
    chunks_size: usize,
    data_path: String,
    video_path: Option<String>,
    features: BTreeMap<String, Feature>,
    piqt: Option<Note>,
    #[serde(flatten)]
    others: serde_json::Map<String, serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
struct Feature {
    dtype: String,
    shape: Vec<usize>,
    #[serde(default)]
    names: serde_json::Value,
}

/// What LeRobot has no place for.
#[derive(Serialize, Deserialize)]
struct Note {
    action: Option<Bounds>,
    origin: Option<serde_json::Value>,
}
