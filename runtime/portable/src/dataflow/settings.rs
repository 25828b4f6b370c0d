//! A runner's options as Dataflow needs them, checked.

use beamcell::extension::portable::{RunnerSettings, Workers};
use beamcell::{Error, Result};
use reqwest::Url;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Count,
    Flag,
    /// With commas between.
    List,
    OneOf(&'static [&'static str]),
}

/// The options that are not mere text for the workers, by their names in Python.
const KNOWN: [(&str, Kind); 28] = [
    (
        "autoscaling_algorithm",
        Kind::OneOf(&["NONE", "THROUGHPUT_BASED"]),
    ),
    ("dataflow_endpoint", Kind::Text),
    ("dataflow_kms_key", Kind::Text),
    ("dataflow_service_options", Kind::List),
    ("disk_size_gb", Kind::Count),
    ("disk_type", Kind::Text),
    ("enable_hot_key_logging", Kind::Flag),
    ("experiments", Kind::List),
    (
        "flexrs_goal",
        Kind::OneOf(&["COST_OPTIMIZED", "SPEED_OPTIMIZED"]),
    ),
    ("gcs_endpoint", Kind::Text),
    ("job_name", Kind::Text),
    ("labels", Kind::List),
    ("machine_type", Kind::Text),
    ("max_num_workers", Kind::Count),
    ("min_cpu_platform", Kind::Text),
    ("network", Kind::Text),
    ("no_auth", Kind::Flag),
    ("num_workers", Kind::Count),
    ("number_of_worker_harness_threads", Kind::Count),
    ("project", Kind::Text),
    ("region", Kind::Text),
    ("sdk_container_image", Kind::Text),
    ("service_account_email", Kind::Text),
    ("staging_location", Kind::Text),
    ("subnetwork", Kind::Text),
    ("use_public_ips", Kind::Flag),
    ("worker_region", Kind::Text),
    ("worker_zone", Kind::Text),
];
const ALIASES: [(&str, &str); 6] = [
    ("dataflow_service_option", "dataflow_service_options"),
    ("experiment", "experiments"),
    ("label", "labels"),
    ("worker_disk_type", "disk_type"),
    ("worker_machine_type", "machine_type"),
    ("zone", "worker_zone"),
];
/// To ignore one of these would start a job that the user did not ask for.
const UNSUPPORTED: [&str; 6] = [
    "create_from_snapshot",
    "dry_run",
    "impersonate_service_account",
    "template_location",
    "transform_name_mapping",
    "update",
];
/// The families of machines with Arm processors.
const ARM: [&str; 3] = ["t2a-", "c4a-", "n4a-"];

/// A folder or an object in Cloud Storage.
pub struct Location {
    pub bucket: String,
    pub name: String,
}

impl Location {
    pub fn join(&self, name: &str) -> Location {
        Location {
            bucket: self.bucket.clone(),
            name: format!("{}/{name}", self.name)
                .trim_start_matches('/')
                .into(),
        }
    }

    /// As Dataflow's API names it.
    pub fn resource(&self) -> String {
        format!("storage.googleapis.com/{}/{}", self.bucket, self.name)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gs://{}/{}", self.bucket, self.name)
    }
}

pub struct Settings {
    pub project: String,
    pub region: String,
    pub job_name: String,
    /// This job's own folder below the user's, as is `staging`.
    pub temp: Location,
    pub staging: Location,
    pub dataflow: Url,
    pub storage: Url,
    pub is_anonymous: bool,
    pub options: Options,
}

/// All that the user gave, with the types that Python gives them.
pub struct Options(pub Map<String, Value>);

impl Settings {
    pub fn read(runner: &RunnerSettings) -> Result<Settings> {
        if !matches!(runner.workers, None | Some(Workers::Container(_))) {
            return Err(needs_containers());
        }
        let options = Options::read(&runner.options)?;
        options.check_workers()?;
        let job_name = options.text("job_name").or(runner.job_name.as_deref());
        let job_name = job_name.map_or_else(|| format!("beamcell-{:012x}", random()), String::from);
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let folder = format!("{job_name}.{:.6}", now.unwrap_or_default().as_secs_f64());
        // As in Python, either location stands in for the other.
        let either = |first, second| match options.get(first).is_null() {
            true if !options.get(second).is_null() => options.location(second),
            _ => options.location(first),
        };
        Ok(Settings {
            project: name("project", options.required("project")?, "-:.")?,
            region: name("region", options.required("region")?, "-")?,
            job_name: name("job_name", &job_name, "-")?,
            temp: either("temp_location", "staging_location")?.join(&folder),
            staging: either("staging_location", "temp_location")?.join(&folder),
            dataflow: options.endpoint("dataflow_endpoint", "https://dataflow.googleapis.com")?,
            storage: options.endpoint("gcs_endpoint", "https://storage.googleapis.com")?,
            is_anonymous: options.get("no_auth") == true,
            options,
        })
    }

    /// Google's copy of one of Beam's images is nearer, and workers with no public address reach it.
    pub fn image(&self, image: &str) -> String {
        let chosen = self.options.text("sdk_container_image").map(String::from);
        let beams = image.strip_prefix("apache/beam_");
        let copy = beams.map(|name| format!("gcr.io/cloud-dataflow/v1beta3/beam_{name}"));
        chosen.or(copy).unwrap_or(image.into())
    }

    /// A binary for another system would fail only after minutes of paid workers.
    pub fn check_binary(&self, binary: &[u8]) -> Result<()> {
        let machine = self.options.text("machine_type").unwrap_or_default();
        let (processor, elf_machine) = match ARM.iter().any(|it| machine.starts_with(it)) {
            true => ("Arm", [183, 0]),
            false => ("x86-64", [62, 0]),
        };
        match binary.starts_with(b"\x7fELF") && binary.get(18..20) == Some(&elf_machine) {
            true => Ok(()),
            false => Err(Error::Invalid(format!(
                "this job's workers run Linux on {processor}, and its binary is for another system; \
                 submit it from such a machine, or change `machine_type`"
            ))),
        }
    }
}

impl Options {
    fn read(given: &BTreeMap<String, String>) -> Result<Options> {
        let mut options = Map::new();
        for (name, text) in given {
            if UNSUPPORTED.contains(&&**name) {
                return Err(invalid(name, "is not supported"));
            }
            let (name, value) = match ALIASES.iter().find(|it| it.0 == name) {
                None if name == "no_use_public_ips" => (
                    "use_public_ips",
                    json!(parse(name, Kind::Flag, text)? == false),
                ),
                alias => {
                    let name = alias.map_or(&**name, |it| it.1);
                    let kind = KNOWN.iter().find(|it| it.0 == name);
                    (name, parse(name, kind.map_or(Kind::Text, |it| it.1), text)?)
                }
            };
            if options.insert(name.into(), value).is_some() {
                return Err(invalid(name, "is given under two names"));
            }
        }
        Ok(Options(options))
    }

    /// Null if it is not set.
    pub fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).as_str().filter(|text| !text.is_empty())
    }

    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        let items = self.get(name).as_array().into_iter().flatten();
        items.filter_map(Value::as_str)
    }

    /// Those that the console shows.
    pub fn known(&self) -> impl Iterator<Item = (&String, &Value)> {
        (self.0.iter()).filter(|(name, _)| KNOWN.iter().any(|it| it.0 == *name))
    }

    fn required(&self, name: &str) -> Result<&str> {
        self.text(name)
            .ok_or_else(|| invalid(name, "has to be set"))
    }

    fn location(&self, option: &str) -> Result<Location> {
        let url = self.required(option)?;
        let path = url.strip_prefix("gs://").unwrap_or_default();
        let (bucket, name) = path.split_once('/').unwrap_or((path, ""));
        match bucket.len() >= 3 && is_made_of(bucket, "-_.") && !name.contains(char::is_control) {
            true => Ok(Location {
                bucket: bucket.into(),
                name: name.trim_matches('/').into(),
            }),
            false => Err(invalid(
                option,
                format!("has the form `gs://bucket/folder`, and is {url:?}"),
            )),
        }
    }

    fn endpoint(&self, option: &str, usual: &str) -> Result<Url> {
        let is_anonymous = self.get("no_auth") == true;
        if is_anonymous && self.text(option).is_none() {
            return Err(invalid(
                option,
                "has to be set with `no_auth`, which Google's own refuses",
            ));
        }
        match Url::parse(self.text(option).unwrap_or(usual)) {
            Ok(url) if url.scheme() == "https" || url.scheme() == "http" && is_anonymous => Ok(url),
            _ => Err(invalid(
                option,
                "has to be an `https://` URL, or `http://` with `no_auth`",
            )),
        }
    }

    fn check_workers(&self) -> Result<()> {
        if let (Some(first), Some(most)) = (
            self.get("num_workers").as_u64(),
            self.get("max_num_workers").as_u64(),
        ) && first > most
        {
            return Err(invalid(
                "num_workers",
                "cannot be more than `max_num_workers`",
            ));
        }
        if self
            .text("worker_zone")
            .and(self.text("worker_region"))
            .is_some()
        {
            return Err(invalid("worker_zone", "cannot be set with `worker_region`"));
        }
        let is_old_runner = |it: &&str| it.starts_with("disable_") && it.contains("_runner");
        match self.list("experiments").find(is_old_runner) {
            Some(name) => Err(invalid(
                "experiments",
                format!("has {name}, but the job needs Runner v2"),
            )),
            None => Ok(()),
        }
    }
}

fn parse(name: &str, kind: Kind, text: &str) -> Result<Value> {
    let (value, wanted) = match kind {
        Kind::Text => return Ok(json!(text)),
        Kind::List => {
            // Labels may also be a JSON object, as in the other SDKs.
            if let Ok(pairs) = serde_json::from_str::<BTreeMap<String, String>>(text) {
                return Ok(pairs
                    .iter()
                    .map(|(key, value)| format!("{key}={value}"))
                    .collect());
            }
            let items = text.split(',').map(str::trim);
            return Ok(items.filter(|item| !item.is_empty()).collect());
        }
        Kind::Count => {
            let count = text.parse::<i32>().ok().filter(|&count| count > 0);
            (count.map(Value::from), "a whole number above 0".into())
        }
        Kind::Flag => {
            let flag = text.to_lowercase().parse::<bool>().ok();
            (flag.map(Value::from), "true or false".into())
        }
        Kind::OneOf(choices) => (
            choices.contains(&text).then(|| json!(text)),
            choices.join(" or "),
        ),
    };
    value.ok_or_else(|| invalid(name, format!("has to be {wanted}, and is {text:?}")))
}

fn is_made_of(text: &str, marks: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || marks.contains(c))
}

fn name(option: &str, text: &str, marks: &str) -> Result<String> {
    let starts_well = text.starts_with(|c: char| c.is_ascii_lowercase());
    let ends_well = text.ends_with(|c: char| c.is_ascii_alphanumeric());
    match starts_well && ends_well && is_made_of(text, marks) {
        true => Ok(text.into()),
        false => Err(invalid(
            option,
            format!(
                "takes small letters, digits and hyphens, with a letter first and no hyphen last, and is {text:?}"
            ),
        )),
    }
}

pub fn random() -> u64 {
    fastrand::u64(..1 << 48)
}

fn invalid(option: &str, why: impl fmt::Display) -> Error {
    Error::Invalid(format!("for Dataflow, the option `{option}` {why}"))
}

pub fn needs_containers() -> Error {
    Error::Invalid(
        "Dataflow's workers are containers; use `Workers::Container`, or the default".into(),
    )
}
