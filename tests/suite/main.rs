//! From literal maths, through fast paths against their references, to tasks that must be learned.

#[cfg(unix)]
mod cluster;
mod command_line;
mod desk;
mod experiments;
mod formats;
mod golden;
mod inputs;
mod labels;
mod lagging;
mod layers;
mod learning;
mod locating;
mod long_runs;
mod manual;
mod resume;
mod search;
mod sentences;
mod sim2real;
mod studies;
mod support;
mod transformer;
mod worlds;
