//! How clusters stand, as values and as a table.

use super::api::Cluster;
use super::flink::Flink;
use super::{registry, rest};
use crate::Result;
use crate::display::{Output, Render, Table, TableColumn};
use html_escape::{encode_double_quoted_attribute, encode_text};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// How a cluster stands.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    /// The cluster that is described.
    pub cluster: Cluster,
    /// Only a cluster that was started here has one.
    pub name: Option<String>,
    /// Whether [`Runner::flink`](crate::Runner::flink) uses it.
    pub is_default: bool,
    /// Why it does not answer. The counts are then 0.
    pub problem: Option<String>,
    /// Those that the job manager knows to be alive.
    pub task_managers: u32,
    /// Of the task managers that were started here.
    pub pids: Vec<u32>,
    /// Of all its task managers.
    pub slots: u32,
    /// The slots that no job has.
    pub free_slots: u32,
    /// How many jobs it is running.
    pub running_jobs: u32,
    /// The folder with the logs of the processes that were started for it.
    pub logs: PathBuf,
}

/// Several clusters. It is a slice of [`Description`]s.
#[derive(Clone, Serialize, Deserialize)]
pub struct Descriptions(Vec<Description>);

impl std::ops::Deref for Descriptions {
    type Target = [Description];

    fn deref(&self) -> &[Description] {
        &self.0
    }
}

impl Description {
    pub(super) fn of(flink: &Flink) -> Description {
        let overview = match flink.has_ended() {
            true => Err(flink.ended()),
            false => rest::overview(&flink.url),
        };
        let count = |part: fn(&rest::Overview) -> u32| overview.as_ref().map_or(0, part);
        Description {
            cluster: flink.handle(),
            name: flink.own.as_ref().map(|own| own.name.clone()),
            is_default: registry::default().is_some_and(|it| it.url == flink.url),
            problem: overview.as_ref().err().map(ToString::to_string),
            task_managers: count(|it| it.taskmanagers),
            pids: flink.task_manager_pids(),
            slots: count(|it| it.slots_total),
            free_slots: count(|it| it.slots_available),
            running_jobs: count(|it| it.jobs_running),
            logs: flink.processes.folder.clone(),
        }
    }

    /// Whether it was started here, rather than attached.
    pub fn is_own(&self) -> bool {
        self.name.is_some()
    }

    fn if_known(&self, count: u32) -> Option<String> {
        self.problem.is_none().then(|| count.to_string())
    }
}

impl Descriptions {
    /// Asks them all at once, so that those that do not answer cost one timeout.
    pub(super) fn of(all: &[Arc<Flink>]) -> Descriptions {
        std::thread::scope(|scope| {
            let ask = |flink| scope.spawn(move || Description::of(flink));
            let asked: Vec<_> = all.iter().map(Arc::as_ref).map(ask).collect();
            Descriptions(asked.into_iter().flat_map(|it| it.join()).collect())
        })
    }
}

fn table(all: &[Description]) -> Output {
    type Cell = fn(&Description) -> Option<String>;
    let columns: [(&str, bool, Cell); 8] = [
        ("url", false, |it| Some(it.cluster.url.clone())),
        ("kind", false, |it| {
            let own = it.name.as_ref().map(|name| format!("own ({name})"));
            Some(own.unwrap_or("attached".into()))
        }),
        ("default", false, |it| Some(it.is_default.to_string())),
        ("task managers", true, |it| it.if_known(it.task_managers)),
        ("pids", false, |it| {
            let pids: Vec<_> = it.pids.iter().map(u32::to_string).collect();
            Some(pids.join(", "))
        }),
        ("slots", true, |it| it.if_known(it.slots)),
        ("free slots", true, |it| it.if_known(it.free_slots)),
        ("running jobs", true, |it| it.if_known(it.running_jobs)),
    ];
    let column = |(name, is_number, cell): (&str, bool, Cell)| TableColumn {
        name: name.into(),
        type_name: String::new(),
        is_number,
        cells: all.iter().map(cell).collect(),
    };
    let problems: Vec<_> = all.iter().filter_map(|it| it.problem.as_deref()).collect();
    let table = Table {
        title: "clusters".into(),
        columns: columns.map(column).into(),
        rows: all.len() as u64,
        warning: (!problems.is_empty()).then(|| problems.join("; ")),
        ..Table::default()
    };
    let mut output = table.render();
    let links = all.iter().filter(|it| it.problem.is_none()).map(|it| {
        let url = &it.cluster.url;
        let (target, text) = (encode_double_quoted_attribute(url), encode_text(url));
        format!("<div>Dashboard: <a href=\"{target}\" target=\"_blank\">{text}</a></div>")
    });
    output.html.get_or_insert_default().extend(links);
    output
}

impl Render for Description {
    fn render(&self, _: &str) -> Result<Output> {
        Ok(table(std::slice::from_ref(self)))
    }
}

impl Render for Descriptions {
    fn render(&self, _: &str) -> Result<Output> {
        Ok(table(self))
    }
}

impl fmt::Debug for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&table(std::slice::from_ref(self)).text)
    }
}

impl fmt::Debug for Descriptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&table(self).text)
    }
}
