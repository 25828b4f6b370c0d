//! The job that Dataflow is asked to create. It has no steps: those are in the staged pipeline.

use super::settings::{Settings, random};
use serde_json::{Map, Value, json};

/// The names of the staged files.
pub const WORKER: &str = "worker";
pub const PIPELINE: &str = "pipeline.pb";

const MULTI_CORE: &str = "beam:protocol:multi_core_bundle_processing:v1";

pub struct Container {
    pub environment_id: String,
    pub image: String,
    pub capabilities: Vec<String>,
}

pub fn job(
    settings: &Settings,
    container: &Container,
    pipeline_hash: &str,
    for_workers: &Map<String, Value>,
    is_streaming: bool,
) -> Value {
    let given = &settings.options;
    let mode = if is_streaming { "STREAMING" } else { "BATCH" };
    let experiments = experiments(settings, is_streaming);
    let labels: Map<_, _> = (given.list("labels"))
        .map(|label| label.split_once('=').unwrap_or((label, "")))
        .map(|(key, value)| (key.into(), json!(value)))
        .collect();
    let logs_hot_keys = given.get("enable_hot_key_logging") == true;
    let mut job = json!({
        "name": settings.job_name,
        "type": format!("JOB_TYPE_{mode}"),
        "labels": labels,
        // With this, a request that is sent again starts no second job.
        "clientRequestId": format!("{:012x}{:012x}", random(), random()),
        "environment": {
            "clusterManagerApiService": "compute.googleapis.com",
            "dataset": "bigquery.googleapis.com/cloud_dataflow",
            "debugOptions": logs_hot_keys.then(|| json!({ "enableHotKeyLogging": true })),
            "experiments": experiments,
            "flexResourceSchedulingGoal": given.text("flexrs_goal").map(|it| format!("FLEXRS_{it}")),
            "serviceAccountEmail": given.text("service_account_email"),
            "serviceKmsKeyName": given.text("dataflow_kms_key"),
            "serviceOptions": given.get("dataflow_service_options"),
            "tempStoragePrefix": settings.temp.resource(),
            // Dataflow knows only Beam's SDKs, and the container is Go's.
            "userAgent": { "name": "Apache Beam SDK for Go", "version": "2.77.0" },
            "version": { "job_type": format!("FNAPI_{mode}"), "major": "8" },
            "workerPools": [worker_pool(settings, container, is_streaming)],
            "workerRegion": given.text("worker_region"),
            "workerZone": given.text("worker_zone"),
        },
    });
    drop_unset(&mut job);

    let mut options = for_workers.clone();
    options.extend(given.0.clone());
    let worked_out = [
        ("experiments", json!(experiments)),
        ("job_name", json!(settings.job_name)),
        ("pipelineProtoHash", json!(pipeline_hash)),
        (
            "pipelineUrl",
            json!(settings.staging.join(PIPELINE).to_string()),
        ),
        ("runner", json!("DataflowRunner")),
        ("staging_location", json!(settings.staging.to_string())),
        ("streaming", json!(is_streaming)),
        ("temp_location", json!(settings.temp.to_string())),
    ];
    options.extend(worked_out.map(|(name, value)| (name.into(), value)));
    job["environment"]["sdkPipelineOptions"] =
        json!({ "options": options, "display_data": display_data(settings) });
    job
}

fn experiments(settings: &Settings, is_streaming: bool) -> Vec<String> {
    let given = &settings.options;
    let mut needed = vec![
        "beam_fn_api",
        "use_unified_worker",
        "use_runner_v2",
        "use_portable_job_submission",
    ];
    needed.extend((given.list("dataflow_service_options")).filter(|&it| it == "enable_prime"));
    if is_streaming {
        needed.extend(["enable_streaming_engine", "enable_windmill_service"]);
    }
    needed.retain(|&name| given.list("experiments").all(|it| it != name));
    let platform = given
        .text("min_cpu_platform")
        .map(|it| format!("min_cpu_platform={it}"));
    let named = given.list("experiments").chain(needed).map(String::from);
    named.chain(platform).collect()
}

fn worker_pool(settings: &Settings, container: &Container, is_streaming: bool) -> Value {
    let given = &settings.options;
    let algorithm = given.text("autoscaling_algorithm").map(|name| match name {
        "NONE" => "AUTOSCALING_ALGORITHM_NONE",
        _ => "AUTOSCALING_ALGORITHM_BASIC",
    });
    let addresses = given.get("use_public_ips").as_bool().map(|it| match it {
        true => "WORKER_IP_PUBLIC",
        false => "WORKER_IP_PRIVATE",
    });
    json!({
        "kind": "harness",
        "autoscalingSettings": { "algorithm": algorithm, "maxNumWorkers": given.get("max_num_workers") },
        "dataDisks": is_streaming.then(|| json!([{ "diskType": given.text("disk_type") }])),
        "diskSizeGb": given.get("disk_size_gb"),
        "diskType": given.text("disk_type"),
        "ipConfiguration": addresses,
        "machineType": given.text("machine_type"),
        "network": given.text("network"),
        "numThreadsPerWorker": given.get("number_of_worker_harness_threads"),
        "numWorkers": given.get("num_workers"),
        "packages": [{ "name": WORKER, "location": settings.staging.join(WORKER).resource() }],
        "sdkHarnessContainerImages": [{
            "capabilities": container.capabilities,
            "containerImage": container.image,
            "environmentId": container.environment_id,
            "useSingleCorePerContainer": container.capabilities.iter().all(|it| it != MULTI_CORE),
        }],
        "subnetwork": given.text("subnetwork"),
        "workerHarnessContainerImage": container.image,
    })
}

/// What the console lists as the job's options.
fn display_data(settings: &Settings) -> Vec<Value> {
    let item = |(name, value): (&String, &Value)| {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        json!({ "key": name, "namespace": "beamcell", "type": "STRING", "value": text })
    };
    settings.options.known().map(item).collect()
}

fn drop_unset(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        Value::Object(fields) => fields.retain(|_, field| {
            drop_unset(field);
            !field.is_null()
        }),
        _ => {}
    }
}
