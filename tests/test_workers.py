"""What reaches a runner's workers. Each launch here ends before any runner is asked."""

import socket

import pytest


@pytest.fixture
def launch(kernel):
    """Runs cells, and then the last one's `p` on an endpoint that is bound but does not listen."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        runner = f'Runner::portable("127.0.0.1:{unheard.getsockname()[1]}")'

        def launched(*cells):
            for cell in cells[:-1]:
                kernel.run(cell)
            return kernel.fail(f"let p = Pipeline::new(); {cells[-1]} p.run_on({runner})?;")

        yield launched


def test_plain_values_travel_and_side_effects_stay(kernel, launch):
    (kernel.folder / "k").write_text("7")
    error = launch(
        'let k: i32 = std::fs::read_to_string("k")?.parse()?; std::fs::remove_file("k")?;',
        "let window = Window::global(); let add = move |x: i32| x + k;",
        """std::fs::create_dir("once")?;
        let name = std::fs::read_dir(".")?.count().to_string();
        let mut table = std::collections::HashMap::new();
        table.insert(1, name.len() as i32);
        let look_up = move |x: i32| table[&x];
        p.create([1]).map(look_up).map(add).window_into(window.clone())
            .write_text(format!("out/{name}"));""",
    )
    assert "cannot reach the runner" in error
    assert not list((kernel.folder / "out").iterdir())


@pytest.mark.parametrize(
    ("cells", "why"),
    [
        (
            [
                "let seen = std::sync::Arc::new(std::sync::Mutex::new(0));",
                'p.create([1]).map(move |x| x + *seen.lock().unwrap()).write_text("out/a");',
            ],
            "`seen` of cell [1], a `std::sync::Arc<std::sync::Mutex<i32>>`, cannot travel",
        ),
        (
            [
                "let began = std::time::Instant::now(); "
                'p.create([1]).map(move |_| began.elapsed().as_secs()).write_text("out/a");'
            ],
            "`began` of cell [1], a `std::time::Instant`, cannot travel",
        ),
        (
            [
                "#[derive(Default)] struct Model(std::sync::Mutex<i32>);"
                "let model = std::sync::Arc::new(Model::default());",
                'p.create([1]).map(move |x| x + *model.0.lock().unwrap()).write_text("out/a");',
            ],
            "`model` of cell [1]",
        ),
        (
            [
                "let once = std::sync::Arc::new(std::sync::OnceLock::new()); once.set(1).unwrap();"
                "let add = move |x: i32| x + once.get().unwrap();"
                'p.create([1]).map(add).write_text("out/a");',
            ],
            "`once` of cell [1]",
        ),
        (
            [
                "let weights = std::collections::HashMap::from([(1, 10), (2, 20)]);",
                "for (&k, &w) in &weights { "
                'p.create([k]).map(move |k| k * w).write_text(format!("out/{k}")); }',
            ],
            "`weights` would be in another order",
        ),
        (
            [
                "static LIMIT: std::sync::OnceLock<i32> = std::sync::OnceLock::new();",
                'p.create([1]).filter(|x| Some(x) < LIMIT.get()).write_text("out/a");',
            ],
            "`LIMIT` of cell [1] has a `static` that can change",
        ),
        (
            ['\np.create([std::fs::read("none").unwrap_or_default()]).write_json_lines("out/a");'],
            "(cell [1], line 2) uses a file, the network",
        ),
        (
            [
                "fn build(p: Pipeline) -> PCollection<u32> { "
                'std::fs::write("log", "").unwrap(); p.create([1]) }',
                'build(p).write_text("out/a");',
            ],
            "uses a file, the network",
        ),
        (
            ['p.create(p.create([1]).to_vec()?).write_text("out/a");'],
            "also takes data out of a collection",
        ),
        (
            ['p.create([1]).write_text(format!("out/{}", std::process::id()));'],
            "the same statements built other steps",
        ),
    ],
)
def test_what_a_worker_could_not_repeat_is_refused(launch, cells, why):
    assert why in launch(*cells)
