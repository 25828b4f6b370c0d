//! The clusters that this process knows, and which is the default.

use super::api::{LocalFlink, local};
use super::flink::Flink;
use super::processes::take_turn;
use super::rest;
use crate::{Error, Result};
use parking_lot::Mutex;
use std::sync::Arc;

/// Held only briefly, so that the inspector never waits for a start.
static CLUSTERS: Mutex<Vec<Arc<Flink>>> = Mutex::new(Vec::new());
/// The URL of the default that the user chose.
static CHOSEN: Mutex<Option<String>> = Mutex::new(None);
/// Keeps two threads from adding the same cluster.
static ADDING: Mutex<()> = Mutex::new(());

pub fn all() -> Vec<Arc<Flink>> {
    CLUSTERS.lock().clone()
}

fn find(is_wanted: impl Fn(&Flink) -> bool) -> Option<Arc<Flink>> {
    all().into_iter().find(|flink| is_wanted(flink))
}

pub fn get(url: &str) -> Result<Arc<Flink>> {
    find(|flink| flink.url == url).ok_or_else(|| {
        Error::Invalid(format!(
            "the cluster at {url} was cleaned up or has ended; start or attach it again"
        ))
    })
}

fn add(flink: Arc<Flink>) -> Arc<Flink> {
    CLUSTERS.lock().push(flink.clone());
    flink
}

pub fn start(settings: LocalFlink) -> Result<Arc<Flink>> {
    let _turn = take_turn(&ADDING)?;
    let mut was_chosen = false;
    if let Some(old) = find(|it| it.own.as_ref().is_some_and(|it| it.name == settings.name)) {
        if !old.has_ended() {
            if old.own.as_ref() == Some(&settings) {
                return old.wait_until_ready().map(|()| old);
            }
            if rest::overview(&old.url)?.jobs_running > 0 {
                return Err(Error::Invalid(format!(
                    "the cluster `{}` has other settings, and running jobs; cancel them, clean it \
                     up, or give the new one another `name`",
                    settings.name
                )));
            }
        }
        was_chosen = CHOSEN.lock().as_ref() == Some(&old.url);
        remove(&old.url);
    }
    let flink = add(Flink::start(settings)?);
    if was_chosen {
        set_default(&flink.url)?;
    }
    Ok(flink)
}

pub fn attach(url: &str) -> Result<Arc<Flink>> {
    let url = rest::normal_url(url)?;
    let _turn = take_turn(&ADDING)?;
    get(&url).or_else(|_| Flink::attach(url).map(add))
}

pub fn default() -> Option<Arc<Flink>> {
    let chosen = CHOSEN.lock().clone();
    match chosen {
        Some(url) => get(&url).ok(),
        None => find(|flink| flink.own.is_some()),
    }
}

pub fn default_or_start() -> Result<Arc<Flink>> {
    match default() {
        Some(flink) => flink.own.clone().map_or(Ok(flink), start),
        None => start(local()),
    }
}

pub fn set_default(url: &str) -> Result<()> {
    *CHOSEN.lock() = Some(get(url)?.url.clone());
    Ok(())
}

pub fn remove(url: &str) {
    let Ok(flink) = get(url) else { return };
    CLUSTERS.lock().retain(|it| it.url != url);
    CHOSEN.lock().take_if(|chosen| chosen == url);
    flink.processes.stop();
}
