//! The cells that this kernel has run, for `history_request`.

use serde_json::{Value, json};

/// History is not kept between kernels, so there is one session.
const SESSION: i64 = 1;

pub struct Entry {
    pub count: u64,
    pub code: String,
    pub result: Option<String>,
}

pub fn reply(entries: &[Entry], request: &Value) -> Value {
    let number = |field: &str| request[field].as_u64();
    let mut found: Vec<&Entry> = entries.iter().collect();
    match request["hist_access_type"].as_str() {
        Some("range") => {
            let stop = number("stop").filter(|&stop| stop > 0).unwrap_or(u64::MAX);
            let counts = number("start").unwrap_or(0)..stop;
            let is_ours = request["session"]
                .as_i64()
                .is_none_or(|it| it == 0 || it == SESSION);
            found.retain(|entry| is_ours && counts.contains(&entry.count));
        }
        Some("search") => {
            let glob = regex::escape(request["pattern"].as_str().unwrap_or("*"));
            let pattern = format!("(?s)^{}$", glob.replace(r"\*", ".*").replace(r"\?", "."));
            let pattern = regex::Regex::new(&pattern);
            found.retain(|entry| pattern.as_ref().is_ok_and(|it| it.is_match(&entry.code)));
            if request["unique"] == true {
                let mut seen = std::collections::HashSet::new();
                found.reverse();
                found.retain(|entry| seen.insert(&entry.code));
                found.reverse();
            }
        }
        _ => {}
    }
    if let Some(last) = number("n").filter(|_| request["hist_access_type"] != "range") {
        found.drain(..found.len().saturating_sub(last as usize));
    }
    let row = |entry: &&Entry| match request["output"] == true {
        true => json!([SESSION, entry.count, [entry.code, entry.result]]),
        false => json!([SESSION, entry.count, entry.code]),
    };
    json!({ "status": "ok", "history": found.iter().map(row).collect::<Value>() })
}
