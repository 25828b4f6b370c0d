"""Beam's own trigger transcripts, read from the installed wheel and played through the kernel."""

import json
import re
from importlib.metadata import distribution

import pytest
import yaml
from conversation import Kernel

PATH = distribution("apache-beam").locate_file("apache_beam/testing/data/trigger_transcripts.yaml")
# One case writes `values:[`, which only the C parser refuses.
CASES = list(yaml.load_all(PATH.read_text(), Loader=yaml.SafeLoader))

# Each step of a script takes a second of processing time, which tells which step made a pane.
PLAYER = """
    struct Shifted(i64);
    impl WindowFn for Shifted {
        fn assign(&self, time: Timestamp) -> Vec<Interval> {
            let start = time.as_secs() / self.0 * self.0;
            let [start, end] = [start, start + self.0].map(Timestamp::from_secs);
            vec![Interval { start, end }]
        }
        fn output_time(&self, time: Timestamp, _: Interval) -> Timestamp {
            Timestamp::from_micros(time.as_micros() + 100_000_000)
        }
    }
    struct Describe;
    impl StatefulDoFn for Describe {
        type Key = u8;
        type Value = (beamcell::Context, Vec<i64>);
        type State = ();
        type Output = String;
        fn process(&self, pane: Self::Value, scope: &mut KeyScope<Self>) -> DoResult {
            let (beamcell::Context { timestamp, window, pane }, mut values) = pane;
            values.sort();
            scope.emit(format!(
                r#"{{"step": {}, "window": {:?}, "values": {values:?}, "timestamp": {},
                "early": {}, "late": {}, "final": {}, "index": {}, "nonspeculative_index": {}}}"#,
                scope.processing_time().as_secs(),
                [window.start, window.max_timestamp()].map(Timestamp::as_secs),
                timestamp.as_secs(),
                pane.timing == Timing::Early,
                pane.timing == Timing::Late,
                pane.is_last,
                pane.index,
                pane.non_speculative_index,
            ));
            Ok(())
        }
    }
    fn play(window: Window, steps: &[(&[i64], Option<i64>)]) {
        let mut script = TestStream::new();
        for (input, watermark) in steps {
            let timed = input.iter().map(|&it| (Timestamp::from_secs(it), (0_u8, it)));
            script = script.elements(timed);
            if let Some(time) = watermark {
                script = script.watermark(Timestamp::from_secs(*time));
            }
            script = script.advance_processing_time("1s");
        }
        let panes = Pipeline::new().test_stream(script).window_into(window).group_by_key()
            .reify_windows().map(|(context, (key, values))| (key, (context, values)))
            .window_into(Window::global()).stateful_par_do(Describe);
        print!("[{}],", panes.to_vec().unwrap().join(","));
    }
"""
COMBINERS = {
    "OUTPUT_AT_EOW": "EndOfWindow",
    "OUTPUT_AT_EARLIEST": "Earliest",
    "OUTPUT_AT_LATEST": "Latest",
    "OUTPUT_AT_EARLIEST_TRANSFORMED": "EarliestTransformed",
}


def rust(python):
    """One of the transcripts' expressions, in our spelling."""
    for pattern, ours in [
        (r"CustomTimestampingFixedWindowsWindowFn\((\d+)\)", r"Window::custom(Shifted(\1))"),
        (r"FixedWindows\((\d+)\)", r'Window::fixed("\1s")'),
        (r"Sessions\((\d+)\)", r'Window::sessions("\1s")'),
        (r"^AfterWatermark\((.*)\)$", r"Trigger::after_watermark()\1"),
        (r"(?:, )?(early|late)=(AfterCount\(\d+\))", r".\1(\2)"),
        ("AfterCount", "Trigger::after_count"),
        ("^Default$", "Trigger::default()"),
    ]:
        python = re.sub(pattern, ours, python)
    return python


def actions(case):
    return [step for step in case["transcript"] if {"input", "watermark"} & set(step)]


def call(case):
    # `bad_output` misspells its key.
    window = f"""{rust(case.get("window_fn") or case["windowfn"])}
        .triggering({rust(case.get("trigger_fn", "Default"))})
        .allowed_lateness("{case.get("allowed_lateness", 0)}s")
        .timestamp_combiner(
            TimestampCombiner::{COMBINERS[case.get("timestamp_combiner", "OUTPUT_AT_EOW")]})
        .{case.get("accumulation_mode", "accumulating")}()
        .allow_unsafe_triggers()"""
    steps = [
        f"(&{step['input']}, None)" if "input" in step else f"(&[], Some({step['watermark']}))"
        for step in actions(case)
    ]
    return f"play({window}, &[{', '.join(steps)}]);"


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("transcripts")) as kernel:
        printed = kernel.run(PLAYER + "\n".join(map(call, CASES))).stdout
    return json.loads(f"[{printed.rstrip(',')}]")


def disagreement(case, panes):
    """In the words that the broken transcripts use for it."""
    unclaimed, action = [], 0
    for step in case["transcript"]:
        if step in actions(case):
            if unclaimed:
                break
            unclaimed = [pane for pane in panes if pane["step"] == action]
            action += 1
        for wanted in step.get("expect", []):
            found = [pane for pane in unclaimed if pane | wanted == pane]
            if not found:
                return f"Unmatched output: {wanted} among {unclaimed}"
            unclaimed.remove(found[0])
    return f"Unexpected output: {unclaimed}" if unclaimed else None


@pytest.mark.parametrize("index", range(len(CASES)), ids=[case["name"] for case in CASES])
def test_transcript(played, index):
    case = CASES[index]
    found = disagreement(case, played[index])
    if "error" in case:
        assert str(found).startswith(case["error"])
    else:
        assert found is None
