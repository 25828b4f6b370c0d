"""RunInference in cells, on a toy model. tests/full has the real one."""

import pytest
from recording import append, start, wait_for_output

# Its inference is the example doubled, with the size of the batch that it was in.
MODEL = """
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    static LOADS: AtomicU32 = AtomicU32::new(0);
    struct Doubler;

    impl ModelHandler for Doubler {
        type Model = i64;
        type Example = i64;
        type Inference = (i64, usize);

        fn load(&self) -> ModelResult<i64> {
            LOADS.fetch_add(1, Relaxed);
            std::thread::sleep(std::time::Duration::from_millis(50));
            Ok(std::fs::read_to_string("weights")?.parse()?)
        }

        fn infer(&self, factor: &i64, batch: &[i64]) -> ModelResult<Vec<(i64, usize)>> {
            if batch.contains(&-1) {
                return Err("a negative example".into());
            }
            Ok(batch.iter().filter(|&&x| x != -2).map(|x| (x * factor, batch.len())).collect())
        }

        fn batch_size(&self) -> usize {
            8
        }
    }

    let p = Pipeline::new();
    ib::options().workers(4);
"""


@pytest.fixture
def kernel(tmp_path):
    (tmp_path / "weights").write_text("2")
    with start(tmp_path) as started:
        started.run(MODEL)
        yield started


def test_one_load_serves_all_workers_batches_and_chained_steps(kernel):
    kernel.run("let doubler = SharedModel::new(Doubler);")
    kernel.run("let first = p.create(0..999).run_inference(doubler.clone());")
    table = kernel.run("""
        let keyed = first.map(|it| (it.example, it.inference.0)).run_inference_keyed(doubler);
        show!(keyed.map(|(key, it)| (key, it.inference.0, it.inference.1)), n = 1000);""").table
    assert [row[:2] for row in table.rows] == [[str(x), str(4 * x)] for x in range(999)]
    sizes = [int(row[2]) for row in table.rows]
    assert max(sizes) == 8 and sizes.count(8) > 900
    assert kernel.run("ib::clear_cache(); first.to_vec()?; LOADS.load(Relaxed)").result == "1"


def test_a_models_failure_fails_the_cell_and_a_failed_load_is_tried_again(kernel):
    (kernel.folder / "weights").write_text("two")
    kernel.run("let out = p.create([5]).run_inference(Doubler).map(|it| it.inference.0);")
    assert "cannot load the model: invalid digit" in kernel.fail("out")
    (kernel.folder / "weights").write_text("2")
    assert kernel.run("out").table.values == ["10"]
    error = kernel.fail("p.create([-1]).run_inference(Doubler)")
    assert "the model failed: a negative example" in error
    assert "gave 0 for 1" in kernel.fail("p.create([-2]).run_inference(Doubler)")


def test_windows_pass_through_and_a_stream_does_not_wait_for_a_full_batch(kernel):
    found, expected = kernel.run("""
        let timed = p.create(0..300).with_timestamps(|&x| Timestamp::from_secs(x));
        let windowed = timed.window_into(Window::fixed("7s"));
        let found = windowed.run_inference(Doubler).map(|it| it.inference.0);
        show!(found, windowed.map(|x| 2 * x), n = 300, include_window_info = true);""").tables
    assert found.rows == expected.rows and len(found.rows) == 300

    log = kernel.folder / "app.log"
    append(log, "1111")
    request = kernel.send("""
        let numbers = p.tail_text("app.log").map(|line| line.parse::<i64>().unwrap());
        show!(numbers.run_inference(Doubler).map(|it| it.inference.0), n = 2);""")
    wait_for_output(kernel, request, ">2222<")
    append(log, "2222")
    assert kernel.wait(request).table.values == ["2222", "4444"]
