//! Other people's environments, data and robots: named arrays in their own units, and the
//! [`Interface`] that turns those into what a network reads.

mod adapted;
mod exposed;
mod fields;
mod interface;
pub mod names;
mod picture;
mod record;
mod rewards;
mod space;
mod survey;
mod tally;

pub use adapted::{Adapted, Embed, Outcome, Source};
pub use exposed::Exposed;
pub use fields::{Fields, Value};
pub use interface::{Camera, Ground, Grounded, Interface, STATE_LIMIT, Vector};
pub use picture::{Layout, Picture, fit, overlaps};
pub use record::Record;
pub use rewards::Rewards;
pub use space::{Form, Space};
pub use survey::Survey;
pub use tally::Tally;

#[cfg(test)]
mod tests;
