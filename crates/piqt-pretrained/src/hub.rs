//! Files of a model on the Hugging Face hub, kept in piqt's cache folder.

use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use ureq::tls::{RootCerts, TlsConfig};

/// The folder that holds `files`, once those that it lacks are downloaded. A revision never changes,
/// so a plain GET does: the hub's own client would bring an async runtime and a long build.
pub fn download(model: &str, revision: &str, files: &[&str]) -> Result<PathBuf> {
    let folder =
        dirs::cache_dir().context("there is no cache folder")?.join("piqt/models").join(model).join(revision);
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    for name in files.iter().filter(|name| !folder.join(name).is_file()) {
        eprintln!("downloading {name} of {model} to {}", folder.display());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let minute = Some(std::time::Duration::from_secs(60));
        let agent = ureq::Agent::config_builder()
            .tls_config(tls)
            .timeout_connect(minute)
            .timeout_recv_response(minute);
        let url = format!("{}/{model}/resolve/{revision}/{name}", hub.trim_end_matches('/'));
        let body = agent.build().new_agent().get(url).call()?.into_body();
        let bar = body.content_length().map_or_else(ProgressBar::new_spinner, ProgressBar::new);
        std::fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        std::io::copy(&mut bar.wrap_read(body.into_reader()), &mut file)?;
        file.as_file().sync_all()?;
        file.persist(folder.join(name))?;
        bar.finish_and_clear();
    }
    Ok(folder)
}
