//! The files that are compiled into piqt. They are a crate because a package holds only its own folder.

/// Each preset's name and TOML. The first holds every default.
pub const PRESETS: [(&str, &str); 3] = [
    ("laptop", include_str!("presets/laptop.toml")),
    ("paper", include_str!("presets/paper.toml")),
    ("debug", include_str!("presets/debug.toml")),
];
/// What fits the defaults to where the episodes come from.
pub const RECIPES: &str = include_str!("presets/recipes.toml");
/// The study of the paper's claims.
pub const PAPER_STUDY: &str = include_str!("studies/paper.toml");
/// The grammar of commands.
pub const COMMANDS: &str = include_str!("commands.toml");
/// The weights of the tagger that was fitted to that grammar.
pub const TAGGER: &[u8] = include_bytes!("commands.safetensors");
/// The embedding of every built-in sentence.
pub const SENTENCES: &[u8] = include_bytes!("sentences.safetensors");

macro_rules! worlds {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("worlds/", $name)))),*]
    };
}

/// The built-in experiments' files, by name.
pub const WORLDS: &[(&str, &[u8])] = worlds!(
    "arm.urdf",
    "robot.toml",
    "kitchen.toml",
    "saycan-pick.toml",
    "saycan-knock.toml",
    "saycan-move.toml",
    "saycan-297.toml",
    "instance-grasping.toml",
    "six-objects.toml"
);
