//! Made-up commands with each word's role, from `assets/commands.toml`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use piqt_core::Stream;
use rand::seq::IndexedRandom;

use super::Role;

pub struct Grammar(BTreeMap<String, Vec<String>>);

impl Grammar {
    pub fn shipped() -> Result<Self> {
        let rules: BTreeMap<String, String> = toml::from_str(piqt_assets::COMMANDS)?;
        let choices = |text: String| text.trim_end().split(['|', '\n']).map(String::from).collect();
        Ok(Self(rules.into_iter().map(|(name, text)| (name, choices(text))).collect()))
    }

    /// Adds the words of one of `rule`'s choices, which have `role` unless the rule gives another.
    pub fn draw(
        &self,
        rule: &str,
        role: Role,
        rng: &mut Stream,
        words: &mut Vec<(String, Role)>,
    ) -> Result<()> {
        let role = match rule {
            "target" => Role::Target,
            "destination" => Role::Destination,
            "extra" => Role::Extra,
            _ => role,
        };
        let choice = self.0.get(rule).and_then(|choices| choices.choose(rng));
        for word in choice.with_context(|| format!("the grammar has no rule `{rule}`"))?.split_whitespace() {
            match word.strip_prefix('{') {
                Some(inner) => self.draw(inner.trim_end_matches('}'), role, rng, words)?,
                None => words.push((word.into(), role)),
            }
        }
        Ok(())
    }
}
