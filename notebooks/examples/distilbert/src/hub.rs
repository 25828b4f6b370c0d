//! Finds a model's files, in a folder or on Hugging Face.

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};
use ureq::tls::{RootCerts, TlsConfig};

pub fn find(model: &str, file: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(file));
    }
    let is_word = |part: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        part.starts_with(char::is_alphanumeric) && part.chars().all(is_allowed)
    };
    ensure!(
        model.split('/').all(is_word),
        "`{model}` is neither a folder nor a model's name, such as `owner/model`"
    );
    let cache = dirs::cache_dir().context("there is no folder for caches; set HOME")?;
    let folder = cache.join("beamcell-models").join(model);
    if !folder.join(file).exists() {
        let hub = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let url = format!("{hub}/{model}/resolve/main/{file}");
        download(&url, &folder, file).with_context(|| format!("cannot download {url}"))?;
    }
    Ok(folder.join(file))
}

/// The file appears only when it is whole.
fn download(url: &str, folder: &Path, file: &str) -> Result<()> {
    // This fails if a provider is installed already, which serves as well.
    let _ = rustls::crypto::ring::default_provider().install_default();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)));
    let response = config.build().new_agent().get(url).call()?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut response.into_body().into_reader(), &mut draft)?;
    draft.persist(folder.join(file))?;
    Ok(())
}
