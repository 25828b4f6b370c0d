"""What `beamcell export` writes, and scripts. tests/full builds the projects."""

import os
import re
import subprocess
import sys
import tomllib

import pytest
from examples import EXAMPLES
from exporting import beamcell, export, save
from nbformat.v4 import new_code_cell, new_markdown_cell


@pytest.fixture
def main_of(tmp_path):
    def exported(*cells):
        project = export(save(tmp_path / "n.ipynb", *cells), tmp_path / "project")
        return (project / "src/main.rs").read_text()

    return exported


def squeezed(text):
    return "".join(text.split())


def manifest(project):
    return tomllib.loads((project / "Cargo.toml").read_text())


@pytest.mark.parametrize(
    ("name", "heavy"),
    [
        ("word_count", {"frames"}),
        ("sql_basics", {"sql"}),
        # It names Kafka only in a comment.
        ("streaming_taxi_rides", set()),
    ],
)
def test_a_project_is_formatted_and_has_only_the_crates_that_it_needs(tmp_path, name, heavy):
    project = export(EXAMPLES / f"{name}.ipynb", tmp_path)
    subprocess.run(["rustfmt", "--edition=2024", "--check", project / "src/main.rs"], check=True)
    copied = {it.name for it in (project / "runtime").iterdir()}
    assert copied & {"frames", "sql", "files", "connectors", "notebook", "host"} == heavy
    assert manifest(project)["profile"]["release"]["overflow-checks"]
    assert f"/release/{name} " in (project / "Dockerfile").read_text()


def test_items_are_hoisted_with_their_comments_and_only_the_last_definition_stays(main_of):
    main = main_of(
        "use std::collections::{HashMap, HashSet};\nfn f() -> u8 { 1 }",
        "struct A;\nimpl A { fn a() -> u8 { 1 } fn b() -> u8 { 2 } }",
        "use std::collections::HashMap;\n// why\nfn f() -> u8 { 3 } // three\n"
        "impl A { fn a() -> u8 { 4 } }",
        "let x = twice!(f()) + A::a() + A::b();\nmacro_rules! twice { ($e:expr) => { 2 * $e } }\nx",
        new_code_cell("skipped();", metadata={"tags": ["skip-export"]}),
    )
    items, body = main.split("fn main")
    assert "// why\nfn f() -> u8 {\n    3\n} // three" in items
    assert "    1\n" not in items and "fn b" in items and items.count("HashMap") == 1
    assert items.index("macro_rules!") < items.index("struct A")
    assert "show_last!(x);" in body and "skipped" not in main


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            ["fn f() -> u8 { 1 }\nfn g() -> u8 { f() }", "g()", "fn f() -> u8 { 2 }"],
            "cell [2] uses `f`, which cell [3] then defines anew",
        ),
        (["struct R(u8);\nlet r = R(1);", "struct R(f32);"], "cell [1] uses `R`"),
        (["let w = Window::global();", "struct Window;"], "cell [1] uses `Window`"),
        (["drop(1);", "fn drop(_: u8) {}"], "cell [1] uses `drop` before cell [2]"),
        (["let n = 1;", "fn n() {}", "n()"], "`n` is a variable in cell [1]"),
        (["fn main() {}"], "defines `main`"),
        (["if true { return Ok(()); }"], "cell [1]: its `return`"),
        (["1", "let a = 1;\nlet b = (;"], "cell [2]: line 2"),
        (["%nonesuch"], "there is no magic"),
        ([":dep a = 1.0.0"], "`:dep a`"),
        (["%%beam_sql -o 1x\nSELECT 1"], "`1x` cannot be"),
    ],
)
def test_what_a_program_would_do_differently_is_refused_by_name(tmp_path, cells, message):
    done = beamcell("export", save(tmp_path / "n.ipynb", *cells), "-o", tmp_path / "project")
    assert done.returncode == 1 and message in done.stderr
    assert not (tmp_path / "project").exists()


def test_only_what_is_used_again_is_cloned(main_of):
    main = squeezed(
        main_of(
            "let (kept, last, moved) = (vec![1], vec![2], vec![3]);\nlet p = Pipeline::new();",
            "let c = p.create(moved).map(move |x| x + kept[0] + last[0]);\nflatten(p, c);",
            "(kept.len(), moved.len(), p, c)",
        )
    )
    assert "p.create(moved.clone()).map({letkept=Clone::clone(&kept);move|x|" in main
    assert "flatten(p,c)" in main


def test_users_text_stays_text(main_of):
    main = main_of(
        new_markdown_cell("/ doc?\rfn evil() {}\n*/ \u202e"),
        '%%writefile a"b.txt\n"# ); evil(); //\n{x}',
        '!echo "\\"; evil();',
        '%%beam_sql\nSELECT \'"#\' AS "a"',
    )
    assert "// / doc?\ufffdfn evil() {}\n// */ \ufffd\n" in main
    assert 'r#"a"b.txt"#' in main and 'r##""# ); evil(); //\n{x}\n"##' in main
    assert 'shell(r#"echo "\\"; evil();"#)?' in main
    assert squeezed('let sql_output_1 = sql::query(r##"SELECT \'"#\' AS "a""##)') in squeezed(main)


def test_a_query_gets_its_tables_and_functions_and_no_other_variable(main_of):
    main = main_of(
        "let (p, n, count) = (Pipeline::new(), 1, 2);\nlet rides = p.create([1]);\n"
        "let twice = sql::function(|x: i64| 2 * x);",
        "%%beam_sql -o out\nSELECT TWICE(value) AS n, count(*) FROM Rides ORDER BY 2, n",
    )
    assert '").table("rides",rides).function("twice",&twice).build();' in squeezed(main).replace(
        ",)", ")"
    )


def test_dependencies_data_and_options_come_along(tmp_path):
    for name in [
        "mine/src/lib.rs",
        "mine/target/CACHEDIR.TAG",
        "in/a.txt",
        "in/b.csv",
        "other.txt",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "mine/Cargo.toml").write_text('[package]\nname = "my-crate"')
    notebook = save(
        tmp_path / "2 Words.ipynb",
        ':dep ./mine\n:dep serde\n:dep itoa = { version = "1", default-features = false }',
        'let c = Pipeline::new().read_text(ib::option("input", "in/*.txt")?);\n'
        'let r = Runner::flink().option("not_a_flag", 1);',
    )
    project = export(notebook, tmp_path / "project")
    found = manifest(project)
    assert found["package"]["name"] == "notebook_2_words"
    assert found["dependencies"]["my-crate"] == {"path": "crates/my-crate"}
    assert found["dependencies"]["itoa"] == {"version": "1", "default-features": False}
    assert sorted(it.name for it in (project / "crates/my-crate").iterdir()) == [
        "Cargo.toml",
        "src",
    ]
    assert [it.name for it in project.glob("in/*")] == ["a.txt"]
    assert not (project / "other.txt").exists()
    assert 'options("input")' in (project / "src/main.rs").read_text()
    assert not (export(notebook, project, "--no-data") / "in").exists()


def test_no_file_of_the_users_is_replaced(tmp_path):
    notebook, project = save(tmp_path / "n.ipynb", "1"), tmp_path / "project"
    project.mkdir()
    (project / "Dockerfile").write_text("mine")
    assert "Dockerfile" in beamcell("export", notebook, "-o", project).stderr
    assert [it.name for it in project.iterdir()] == ["Dockerfile"]

    (project / "Dockerfile").rename(project / "notes")
    export(notebook, project, "--with=sql")
    (project / "Dockerfile").write_text("edited")
    export(save(notebook, "2"), project)
    assert "show_last!(2)" in (project / "src/main.rs").read_text()
    assert (project / "Dockerfile").read_text() == "edited" and (project / "notes").exists()
    assert not (project / "runtime/sql").exists()

    (project / "src/main.rs").write_text("edited")
    done = beamcell("export", save(notebook, "3"), "-o", project)
    assert done.returncode == 1 and "src/main.rs" in done.stderr
    assert (project / "src/main.rs").read_text() == "edited"


def test_nbconverts_script_runs_and_exports_without_its_notebook(tmp_path):
    notebooks = [EXAMPLES / "word_count.ipynb", EXAMPLES / "sql_basics.ipynb"]
    command = [sys.executable, "-m", "nbconvert", "--to=script", f"--output-dir={tmp_path}"]
    subprocess.run([*command, *notebooks], check=True, timeout=120)
    done = beamcell("run", "word_count.rs", cwd=tmp_path, env=os.environ | {"LC_ALL": "C"})
    assert done.returncode == 0, done.stderr
    counts = (tmp_path / "out/counts-00000-of-00001").read_text()
    assert "data/harbour.txt ends; it is taken to have 4 lines" in done.stderr
    assert re.search(r"\ntop: 5 rows\n(.*\n){3}the +10\ntide +4\n", done.stdout)
    assert done.stdout.endswith("".join(sorted(counts.splitlines(keepends=True))[:3]))

    def code(source, folder):
        lines = (export(source, tmp_path / folder) / "src/main.rs").read_text().splitlines()
        return [it for it in lines if it.strip() and not it.strip().startswith("//")]

    assert code(tmp_path / "sql_basics.rs", "script") == code(notebooks[1], "notebook")


def test_a_scripts_cells_end_where_its_notebook_or_its_markers_say(tmp_path):
    cells = ["%%writefile a.rs\nfn a() {}\n\nfn b() {}", '!cat a.rs\nassert!(1 > 2, "odd");']
    save(tmp_path / "kept.ipynb", *cells)
    (tmp_path / "kept.rs").write_text("\n\n".join(cells))
    (tmp_path / "marked.rs").write_text("\n// %%\n".join(cells))
    for script in ["kept.rs", "marked.rs"]:
        done = beamcell("run", script, cwd=tmp_path)
        assert done.stdout.endswith("fn a() {}\n\nfn b() {}\n")
        assert done.returncode == 1 and "cell [2] failed\nPanic: odd" in done.stderr
