//! Beam's usual flags, and the user's own.

use beamcell::{Runner, Workers};
use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use std::collections::BTreeMap;
use std::ffi::OsString;

/// The values of the user's own flags, by name. A flag that stood alone has none.
pub(crate) type Given = BTreeMap<String, Option<String>>;

pub(crate) struct Flags {
    pub runner: Runner,
    pub parallelism: Option<u32>,
    pub shows_data: bool,
    pub given: Given,
}

const RUNNERS: [&str; 5] = [
    "DirectRunner",
    "FlinkRunner",
    "PrismRunner",
    "PortableRunner",
    "DataflowRunner",
];

/// These go to the runner as they are.
const CLOUD: [(&str, &str, &str); 4] = [
    ("project", "ID", "Dataflow's project"),
    ("region", "NAME", "Dataflow's region"),
    ("temp_location", "URL", "Dataflow's temporary folder"),
    ("staging_location", "URL", "Where Dataflow gets the binary"),
];

fn command(own: &[&'static str]) -> Command {
    let flag = |name, value, help| Arg::new(name).long(name).value_name(value).help(help);
    let switch = |name, help| {
        let optional = flag(name, "BOOL", help).num_args(0..=1);
        (optional.default_missing_value("true")).value_parser(value_parser!(bool))
    };
    let one_of = |flag: Arg, values: &[&'static str]| {
        (flag.ignore_case(true)).value_parser(PossibleValuesParser::new(values))
    };
    let beams = [
        one_of(flag("runner", "NAME", "Where `p.run()` runs"), &RUNNERS).default_value(RUNNERS[0]),
        flag("job_endpoint", "HOST:PORT", "A job service that is running"),
        flag("flink_master", "URL", "Flink's REST interface").conflicts_with("job_endpoint"),
        flag("parallelism", "N", "Copies of each step; here, threads")
            .value_parser(value_parser!(u32).range(1..)),
        switch("streaming", "Asks for the runner's streaming mode"),
        flag("job_name", "NAME", "The job's name on the runner"),
        one_of(
            flag("environment_type", "TYPE", "How workers start"),
            &["LOOPBACK", "PROCESS", "DOCKER"],
        ),
        flag(
            "environment_config",
            "TEXT",
            "An image, or {\"command\": ..}",
        )
        .requires("environment_type"),
        flag("runner_option", "NAME=VALUE", "Any other of Beam's options")
            .action(ArgAction::Append),
        switch("no_show", "Skips `show!`, and what cells ended with"),
    ];
    let command = Command::new("program").args_override_self(true).args(beams);
    let command = command.args(CLOUD.map(|(name, value, help)| flag(name, value, help)));
    own.iter().fold(command, |command, &name| {
        if name == "help" || command.get_arguments().any(|it| it.get_id() == name) {
            return command;
        }
        let own = Arg::new(name)
            .long(name)
            .value_name("VALUE")
            .num_args(0..=1);
        let own = own.allow_negative_numbers(true);
        command.arg(own.help_heading("The pipeline's own options"))
    })
}

impl Flags {
    /// `own` has the names of the user's flags. One that is also Beam's serves both.
    pub fn parse(
        own: &[&'static str],
        arguments: impl IntoIterator<Item = OsString>,
    ) -> Result<Flags, clap::Error> {
        let mut command = command(own);
        let matches = command.try_get_matches_from_mut(arguments)?;
        let given = own.iter().filter_map(|&name| {
            let source = matches.value_source(name)?;
            let value = matches.get_raw(name)?.next_back();
            let value = value.map(|it| it.to_string_lossy().into_owned());
            (source == clap::parser::ValueSource::CommandLine).then(|| (name.to_owned(), value))
        });
        Ok(Flags {
            runner: runner(&matches).map_err(|why| command.error(ErrorKind::InvalidValue, why))?,
            parallelism: matches.get_one("parallelism").copied(),
            shows_data: matches.get_one("no_show") != Some(&true),
            given: given.collect(),
        })
    }
}

fn runner(matches: &ArgMatches) -> Result<Runner, String> {
    let text = |flag| matches.get_one::<String>(flag).map(String::as_str);
    let name = text("runner").unwrap_or_default();
    let needed = |flag| text(flag).ok_or_else(|| format!("{name} needs --{flag}"));
    let (mut runner, unused): (_, &[&str]) = match (&*name.to_lowercase(), text("job_endpoint")) {
        ("flinkrunner", Some(endpoint)) => (Runner::portable(endpoint), &[]),
        ("flinkrunner", None) => match text("flink_master") {
            None | Some("[auto]" | "[local]") => (Runner::flink(), &[]),
            Some(url) if url.contains("://") => (Runner::flink_at(url), &[]),
            Some(address) => (Runner::flink_at(format!("http://{address}")), &[]),
        },
        ("prismrunner", endpoint) => (
            endpoint.map_or_else(Runner::prism, Runner::prism_at),
            &["flink_master"],
        ),
        ("portablerunner", _) => (Runner::portable(needed("job_endpoint")?), &[]),
        ("dataflowrunner", _) => {
            let runner = Runner::dataflow(needed("project")?, needed("region")?);
            let runner = runner.temp_location(needed("temp_location")?);
            (runner, &["job_endpoint", "flink_master"])
        }
        _ => (
            Runner::embedded(),
            &[
                "job_endpoint",
                "flink_master",
                "environment_type",
                "runner_option",
            ],
        ),
    };
    if let Some(flag) = unused.iter().find(|flag| matches.contains_id(flag)) {
        return Err(format!("--{flag} is not for {name}; choose a --runner"));
    }
    for (flag, value) in CLOUD.iter().filter_map(|it| Some((it.0, text(it.0)?))) {
        runner = runner.option(flag, value);
    }
    for option in matches
        .get_many::<String>("runner_option")
        .unwrap_or_default()
    {
        let (name, value) = (option.split_once('='))
            .ok_or_else(|| format!("write --runner_option {option}=VALUE"))?;
        runner = runner.option(name, value);
    }
    if let Some(&copies) = matches.get_one("parallelism") {
        runner = runner.parallelism(copies);
    }
    if let Some(name) = text("job_name") {
        runner = runner.job_name(name);
    }
    if let Some(kind) = text("environment_type") {
        runner = runner.workers(workers(&kind.to_uppercase(), text("environment_config"))?);
    }
    Ok(runner.streaming(matches.get_one("streaming") == Some(&true)))
}

fn workers(kind: &str, config: Option<&str>) -> Result<Workers, &'static str> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Process {
        command: String,
    }
    match (kind, config) {
        ("PROCESS", None) => Ok(Workers::Process),
        ("PROCESS", Some(json)) => serde_json::from_str(json)
            .map(|it: Process| Workers::Boot(it.command))
            .map_err(|_| r#"for PROCESS, write --environment_config='{"command": "PATH"}'"#),
        ("DOCKER", Some(image)) => Ok(Workers::Container(image.into())),
        ("DOCKER", None) => Err("DOCKER needs --environment_config=IMAGE"),
        (_, None) => Ok(Workers::Loopback),
        (_, Some(_)) => Err("LOOPBACK takes no --environment_config"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Flags, String> {
        let words = ["program"].into_iter().chain(line.split_whitespace());
        let own = ["input", "loud", "shift", "project"];
        Flags::parse(&own, words.map(OsString::from)).map_err(|error| error.to_string())
    }

    #[test]
    fn flags_make_a_runner() {
        let flink = Runner::flink_at("http://127.0.0.1:8081");
        let dataflow = Runner::dataflow("p", "r").temp_location("gs://b/t");
        for (line, runner) in [
            ("", Runner::embedded()),
            ("--runner=FlinkRunner", Runner::flink()),
            (
                "--runner flinkrunner --flink_master 127.0.0.1:8081 --parallelism 4 --streaming",
                flink.parallelism(4).streaming(true),
            ),
            (
                "--runner=PrismRunner --job_endpoint=localhost:1 --environment_type=LOOPBACK",
                Runner::prism_at("localhost:1").workers(Workers::Loopback),
            ),
            (
                r#"--runner=PortableRunner --job_endpoint=localhost:1 --runner_option a=b=c
                --environment_type=PROCESS --environment_config={"command":"/boot"}"#,
                (Runner::portable("localhost:1").option("a", "b=c"))
                    .workers(Workers::Boot("/boot".into())),
            ),
            (
                "--runner=DataflowRunner --project=p --region=r --temp_location=gs://b/t --job_name=j",
                dataflow.job_name("j"),
            ),
        ] {
            assert_eq!(parse(line).unwrap().runner, runner, "{line}");
        }
    }

    #[test]
    fn own_options_are_given() {
        let flags = parse("--input=a --input b --loud --shift -3 --project=p").unwrap();
        let given = flags.given.iter().map(|it| (&**it.0, it.1.as_deref()));
        let expected = [
            ("input", Some("b")),
            ("loud", None),
            ("project", Some("p")),
            ("shift", Some("-3")),
        ];
        assert_eq!(given.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn mistakes_are_errors() {
        for (line, message) in [
            ("--inptu=a", "'--input'"),
            ("--runner=Flunk", "FlinkRunner"),
            ("--parallelism=0", "--parallelism"),
            ("--job_endpoint=localhost:1", "choose a --runner"),
            ("--runner=PortableRunner", "needs --job_endpoint"),
            ("--runner=DataflowRunner --project=p", "needs --region"),
            ("--runner=PrismRunner --runner_option=a", "a=VALUE"),
            ("--runner=PrismRunner --environment_type=DOCKER", "IMAGE"),
        ] {
            let error = parse(line).err().unwrap_or_default();
            assert!(error.contains(message), "{line}: {error}");
        }
    }
}
