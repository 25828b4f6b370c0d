//! The Flink clusters. The answer waits for each of them, so it is apart from the pipelines'.

use crate::ib::clusters::{Description, describe};
use serde_json::{Value, json};

pub fn list() -> Value {
    let cluster = |it: &Description| {
        json!({
            "url": it.cluster.url(),
            "name": it.name,
            "isDefault": it.is_default,
            "problem": it.problem,
            "taskManagers": it.task_managers,
            "slots": it.slots,
            "freeSlots": it.free_slots,
            "runningJobs": it.running_jobs,
        })
    };
    describe().iter().map(cluster).collect()
}
