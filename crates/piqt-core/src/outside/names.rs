//! The keys of an observation that mean something, and how other keys are matched.

/// The camera's frame.
pub const IMAGE: &str = "image";
/// The arm's state.
pub const STATE: &str = "state";
/// The task's sentence.
pub const INSTRUCTION: &str = "instruction";
/// Takes the place of the instruction, where only numbers can be passed.
pub const EMBEDDING: &str = "instruction_embedding";
/// For each, x and y as shares of the image, then a role, which is negative for those at the end
/// that the task lacks. Rows of two have their indices as roles.
pub const MARKERS: &str = "markers";
/// Where the fingertips are in the image, measured like a marker.
pub const GRIPPER: &str = "gripper_in_image";
/// The safe actions at this step, in the environment's units.
pub const ACTION_LOW: &str = "action_low";
/// The highest safe action.
pub const ACTION_HIGH: &str = "action_high";
/// The key of an observation that is one bare array.
pub const BARE: &str = "observation";

/// The key without a prefix such as LeRobot's `observation.images.` or openpi's `observation/`.
pub fn short(key: &str) -> &str {
    let strip = |key, prefix| {
        str::strip_prefix(key, prefix).and_then(|rest| rest.strip_prefix(['.', '/'])).unwrap_or(key)
    };
    [BARE, "images", "pixels"].into_iter().fold(key, strip)
}

pub(super) fn is_reserved(key: &str) -> bool {
    [EMBEDDING, MARKERS, GRIPPER, ACTION_LOW, ACTION_HIGH].contains(&short(key))
}

/// Names that tools give to the one image, the one vector and the one sentence of an observation.
const SYNONYMS: [&[&str]; 3] = [
    &[IMAGE, "pixels", "rgb", BARE],
    &[STATE, "agent_pos", BARE],
    &[INSTRUCTION, "prompt", "task", "mission", "command"],
];

pub(super) fn are_alike(one: &str, other: &str) -> bool {
    let (one, other) = (short(one), short(other));
    one.split(['.', '/']).eq(other.split(['.', '/']))
        || SYNONYMS.iter().any(|names| names.contains(&one) && names.contains(&other))
}
