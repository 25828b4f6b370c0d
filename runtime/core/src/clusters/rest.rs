//! What a Flink says of itself through its REST interface.

use crate::extension::Library;
use crate::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::net::IpAddr;

#[doc(hidden)]
pub static HTTP: Library<dyn Http> = Library::new("portable", "Beam's runners");

#[doc(hidden)]
pub trait Http: Sync {
    /// The body of a successful answer. Gives up after some seconds, and the error says why.
    fn get(&self, url: &str) -> Result<Vec<u8>, String>;
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Overview {
    pub taskmanagers: u32,
    pub slots_total: u32,
    pub slots_available: u32,
    pub jobs_running: u32,
    pub flink_version: String,
}

pub fn overview(url: &str) -> Result<Overview> {
    get(url, "overview")
}

/// A forwarded port also has a loopback URL, so the task managers' own addresses count too.
pub fn runs_on_this_machine(url: &str) -> Result<bool> {
    #[derive(Deserialize)]
    struct Listing {
        taskmanagers: Vec<TaskManager>,
    }
    #[derive(Deserialize)]
    struct TaskManager {
        path: String,
    }
    let Listing { taskmanagers } = get(url, "taskmanagers")?;
    Ok(is_loopback(url) && taskmanagers.iter().all(|it| is_loopback(&it.path)))
}

fn get<T: DeserializeOwned>(url: &str, path: &str) -> Result<T> {
    let body = HTTP.get()?.get(&format!("{url}/{path}"));
    let body = body.map_err(|why| Error::Io(format!("no Flink answers at {url}: {why}")))?;
    serde_json::from_slice(&body)
        .map_err(|why| Error::Io(format!("what answers at {url} is not Flink: {why}")))
}

/// Splits `host:port` or `[host]:port`, where the port may be missing.
fn split(address: &str) -> (&str, Option<&str>) {
    match address.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (address, None),
    }
}

/// Takes a URL or `host:port`, and looks no name up.
pub fn is_loopback(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |it| it.1);
    let address = rest.split('/').next().and_then(|it| it.rsplit('@').next());
    let host = split(address.unwrap_or(rest)).0.trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// `http://host:port`, which is all that Beam's job server can use. A dashboard's address will do.
pub fn normal_url(url: &str) -> Result<String> {
    let text = url.trim().to_ascii_lowercase();
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", &text));
    let (host, port) = split(rest.split('#').next().unwrap_or(rest).trim_end_matches('/'));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._[]:".contains(c);
    match (scheme, port.map_or(Ok(8081), str::parse::<u16>)) {
        ("http", Ok(port)) if host.chars().all(is_plain) && !host.is_empty() => {
            Ok(format!("http://{host}:{port}"))
        }
        _ => Err(Error::Invalid(
            "a Flink's URL has the form `http://host:port`. For TLS, a login or a path, forward a \
             port, or run Beam's job server yourself and use `Runner::portable`"
                .into(),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_have_one_spelling() {
        for url in ["flink", "Flink:8081/", " http://flink:8081/#/overview"] {
            assert_eq!(normal_url(url).unwrap(), "http://flink:8081");
        }
        assert_eq!(normal_url("[::1]").unwrap(), "http://[::1]:8081");
        for url in [
            "",
            "https://a",
            "a:b",
            "a:1/b",
            "me:pw@a:1",
            "a b",
            "a:70000",
        ] {
            assert!(normal_url(url).is_err(), "{url}");
        }
    }

    #[test]
    fn loopback_is_told_by_the_host_alone() {
        for url in [
            "localhost:1",
            "http://[::1]",
            "pekko.tcp://flink@127.0.0.1:1/user",
        ] {
            assert!(is_loopback(url), "{url}");
        }
        for url in ["localhost.example:1", "http://a/localhost", "localhost@a:1"] {
            assert!(!is_loopback(url), "{url}");
        }
    }
}
