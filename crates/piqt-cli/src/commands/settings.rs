//! `piqt settings`: the reference of docs/settings.md, made from the settings' own types.

use std::fmt::Write;

use anyhow::Result;
use piqt_gym::GymConfig;
use piqt_model::LayerConfig;
use piqt_sim::SimConfig;
use piqt_sim2real::{DetectorConfig, GanConfig};
use piqt_train::Config;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{config, world};

const HEAD: &str = "\
# Settings

`piqt settings` prints this page from the code. Give a key as `--set KEY=VALUE`, or in a `--config` file. The defaults are the `laptop` preset's, before any
[recipe](configuration.md#recipes). A value out of range is refused with its range.";

/// A default longer than this is left to the preset's file.
const LONGEST: usize = 30;

fn describe(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

/// Each word that a setting takes, with any meaning of its own.
fn choices(schema: &Value) -> Vec<String> {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let mut found =
        Vec::from_iter(list("enum").filter(|word| word.is_string()).map(|word| format!("`{word}`")));
    if schema["const"].is_string() {
        found.push(format!("`{}`: {}", schema["const"], describe(schema).trim_end_matches('.')));
    }
    let inner = list("oneOf").chain(list("anyOf")).chain(schema.get("items"));
    found.extend(inner.flat_map(choices));
    found
}

/// A table of the keys under `prefix`, and then one for each section among them.
fn section(out: &mut String, title: &str, prefix: &str, schema: &Value, defaults: &Value) -> Result<()> {
    writeln!(out, "\n\n## {title}\n\n{}\n", describe(schema))?;
    write!(out, "| key | default | meaning |\n|---|---|---|")?;
    let keys = schema["properties"].as_object().into_iter().flatten();
    let (sections, keys): (Vec<_>, Vec<_>) = keys.partition(|(_, inner)| inner.get("properties").is_some());
    for (key, inner) in keys {
        let default = match defaults[key].to_string() {
            none if ["null", "{}", "\"\""].contains(&none.as_str()) => String::new(),
            long if long.len() > LONGEST => "[see the preset](../assets/presets/laptop.toml)".into(),
            short => format!("`{short}`"),
        };
        let choices = Some(choices(inner).join("; ")).filter(|words| !words.is_empty());
        let choices = choices.map_or(String::new(), |words| format!(" {words}."));
        write!(out, "\n| `{prefix}{key}` | {default} | {}{choices} |", describe(inner))?;
    }
    for (key, inner) in sections {
        section(out, &format!("{prefix}{key}"), &format!("{prefix}{key}."), inner, &defaults[key])?;
    }
    Ok(())
}

fn document<T: JsonSchema + Serialize>(
    out: &mut String,
    title: &str,
    prefix: &str,
    defaults: &T,
) -> Result<()> {
    let generator =
        SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    section(out, title, prefix, &json!(generator.into_root_schema_for::<T>()), &world::stored(defaults)?)
}

pub fn settings() -> Result<String> {
    let out = &mut HEAD.to_owned();
    document::<Config>(out, "A run", "", &config::from_settings(&[])?)?;
    document(out, "A layer", "", &LayerConfig::default())?;
    document(out, "env for a world", "env.", &SimConfig::default())?;
    document(out, "env for Gymnasium", "env.", &GymConfig::default())?;
    document(out, "gan", "gan.", &GanConfig::default())?;
    document(out, "detector", "detector.", &DetectorConfig::default())?;
    Ok(std::mem::take(out))
}
