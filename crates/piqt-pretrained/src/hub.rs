//! Files of a model on the Hugging Face hub, kept in piqt's cache folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use piqt_core::{say, write_atomically};
use ureq::tls::{RootCerts, TlsConfig};

use crate::Folder;

/// A model on the Hugging Face hub.
pub struct Model {
    /// `OWNER/MODEL`
    pub name: &'static str,
    /// Pinned, because what piqt ships and trains depends on the weights.
    pub revision: &'static str,
    /// Those that piqt reads.
    pub files: &'static [&'static str],
    /// The flag that names a folder in its place.
    pub flag: &'static str,
}

impl Model {
    /// Gives `open` the user's folder, or else the cached copy.
    pub fn open<T>(&self, folder: Option<&Path>, open: impl FnOnce(&Folder) -> Result<T>) -> Result<T> {
        let Self { name, flag, files, .. } = self;
        let folder = match folder {
            Some(folder) => folder.to_owned(),
            None => self.download().with_context(|| {
                format!("cannot download {name}; pass {flag} FOLDER, with its {}", files.join(", "))
            })?,
        };
        open(&Folder(&folder)).with_context(|| format!("cannot use {} as {name}", folder.display()))
    }

    /// The folder that holds the files, once those that it lacks are downloaded. A revision never changes,
    /// so a plain GET does: the hub's own client would bring an async runtime and a long build.
    fn download(&self) -> Result<PathBuf> {
        let Self { name: model, revision, files, .. } = self;
        let cache = dirs::cache_dir().context("there is no cache folder")?;
        let folder = cache.join("piqt/models").join(model).join(revision);
        let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        for name in files.iter().filter(|name| !folder.join(name).is_file()) {
            say!("downloading {name} of {model} to {}", folder.display());
            let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
            let minute = Some(std::time::Duration::from_secs(60));
            let agent = ureq::Agent::config_builder()
                .tls_config(tls)
                .timeout_connect(minute)
                .timeout_per_read(minute);
            let url = format!("{}/{model}/resolve/{revision}/{name}", hub.trim_end_matches('/'));
            let body = agent.build().new_agent().get(url).call()?.into_body();
            let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
            let style = ProgressStyle::with_template("{bar:20} {bytes} of {total_bytes}, {eta} left")?;
            let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
            std::fs::create_dir_all(&folder)?;
            write_atomically(&folder.join(name), |out| {
                Ok(std::io::copy(&mut bar.wrap_read(body.into_reader()), out).map(drop)?)
            })?;
        }
        Ok(folder)
    }
}
