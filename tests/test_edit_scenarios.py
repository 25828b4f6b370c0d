"""Cells that are edited, run again and deleted."""

import pytest
from conftest import WORD_COUNT, compile_seconds

LOWER = WORD_COUNT["split"].replace("String::from", "str::to_lowercase")


def test_downstream_follows_an_edit_with_no_compile(counted):
    assert counted.run("show!(counts);", "show").table.pairs["the"] == "1"
    counted.run(LOWER, "split")
    reply = counted.run("%%time\nshow!(counts);", "show")
    assert reply.table.pairs == {"the": "2", "cat": "1", "end": "1"}
    assert reply.table.stale is None
    assert compile_seconds(reply) == 0


def test_changed_and_added_files_are_read_again(counted):
    assert counted.run("counts").table.caption == "counts: 4 rows"
    assert counted.run("counts").table.caption == "counts: 4 rows (cached)"
    (counted.folder / "a.txt").write_text("new new new new\n")
    assert counted.run("counts").table.pairs == {"new": "4"}
    (counted.folder / "b.txt").write_text("new more")
    assert counted.run("counts").table.pairs == {"new": "5", "more": "1"}
    quick = 'for text in ["x", "y"] { std::fs::write("a.txt", text)?; show!(lines, n = 1); }'
    assert [table.values for table in counted.run(quick).tables] == [["x"], ["y"]]


def test_a_collected_value_depends_on_its_files(counted):
    counted.run("let total = words.to_vec()?.len();", "total")
    counted.run("let shares = counts.map(move |(w, n)| (w, n as f64 / total as f64));", "shares")
    assert counted.run("shares").table.stale is None
    (counted.folder / "a.txt").write_text("a b")
    assert "cell [4] collected" in counted.run("shares").table.stale
    assert "STALE" in counted.run("total").stderr
    counted.run("%refresh")
    assert counted.run("shares").table.pairs == {"a": "0.5", "b": "0.5"}


def test_only_the_new_sink_writes(counted):
    counted.run('words.write_text("old/w");', "sink")
    counted.run('lines.write_text("new/w");', "sink")
    counted.run("p.run()?;", "run")
    assert not (counted.folder / "old").exists()
    assert (counted.folder / "new/w-00000-of-00001").read_text() == "The cat\nthe end\n"
    counted.run('words.write_text("newer/w"); p.run()?;', "sink")
    counted.run("", "other", deleted=["sink"])
    assert "no sink" in counted.fail("p.run()?;", "run")


@pytest.mark.parametrize(
    ("before", "after", "use", "name"),
    [
        ("let k = 2;", "let k = 10;", "move |x| x * k", "k"),
        ("const K: i32 = 2;", "const K: i32 = 10;", "|x| x * K", "K"),
        ("fn f(x: i32) -> i32 { x * 2 }", "fn f(x: i32) -> i32 { x * 10 }", "f", "f"),
        (
            "fn k() -> i32 { 2 } fn f(x: i32) -> i32 { x * k() }",
            "fn k() -> i32 { 10 } fn f(x: i32) -> i32 { x * k() }",
            "f",
            "k",
        ),
        (
            "struct S; impl S { fn k(&self) -> i32 { 2 } }",
            "struct S; impl S { fn k(&self) -> i32 { 10 } }",
            "|x| x * S.k()",
            "S::k",
        ),
        ("macro_rules! k { () => { 2 } }", "macro_rules! k { () => { 10 } }", "|x| x * k!()", "k!"),
        ("let f = |x: i32| x * 2;", "let f = |x: i32| x * 10;", "move |x| f(x)", "f"),
        ("let mut k = 1; k += 1;", "let mut k = 1; k += 9;", "move |x| x * k", "k"),
        ("let k = 2;", "let k = 10;", 'move |_| format!("{k}")', "k"),
    ],
)
def test_a_changed_value_or_helper_makes_results_stale(kernel, before, after, use, name):
    kernel.run(before, "define")
    kernel.run(f"let p = Pipeline::new(); let xs = p.create([1]).map({use});", "use")
    kernel.run('let ys = xs.filter(|_| true); ys.write_text("out");', "next")
    kernel.run(before, "define")
    assert kernel.run("ys").table.stale is None

    kernel.run(after, "define")
    for show in ["show!(ys);", "ys.filter(|_| true)"]:
        reply = kernel.run(show)
        assert f"`{name}` changed in cell [6]" in reply.table.stale
        assert "Run cell [2] again" in reply.table.stale
        assert reply.displays[0]["text/plain"].startswith("STALE")
    for take in ["collect!(ys)?", "ys.to_vec()?", "p.run()?"]:
        assert "Run cell [2] again" in kernel.fail(take)

    assert kernel.run("%refresh").stdout == "Running cell [2] again\n"
    table = kernel.run("ys").table
    assert (table.values, table.stale) == (["10"], None)


@pytest.mark.parametrize("cell", ["type", None])
def test_a_redefined_type_reinterprets_nothing(kernel, cell):
    define = "#[derive(Clone, Debug, Serialize, Deserialize)] struct R {{ x: {} }}"
    kernel.run(define.format("u64"), cell)
    kernel.run("""
        #[derive(Clone, Debug)] struct Holder(Vec<R>);
        let r = R { x: 1 as _ };
        let holder = Holder(vec![r.clone()]);
        let hidden: Box<dyn std::any::Any> = Box::new(r.clone());
        let rs = Pipeline::new().create([r.clone()]);
        let other = 7;
    """)
    kernel.run(define.format("f64"), cell)
    for name in ["r", "holder", "rs"]:
        assert f"`{name}` is stale" in kernel.fail(name)
    assert "`rs` is stale" in kernel.fail("rs.map(|r| r.x)")
    assert kernel.run("(hidden.downcast_ref::<R>(), other)").result == "(None, 7)"
    assert kernel.run("R { x: 1.5 }").result == "R { x: 1.5 }"


def test_steps_do_not_follow_a_new_element_type(kernel):
    kernel.run("let xs = Pipeline::new().create([1_u64]);", "make")
    kernel.run('let texts = xs.map(|x| format!("{x:?}"));', "use")
    kernel.run("let xs = Pipeline::new().create([1_f64]);", "make")
    assert "`xs` changed" in kernel.run("texts").table.stale
    kernel.run("%refresh")
    assert kernel.run("texts").table.values == ["1.0"]


def test_a_cell_that_runs_again_counts_once(kernel):
    kernel.run("let xs = Pipeline::new().create([0]); let mut v = vec![0]; let w = vec![1];", "a")
    for _ in range(3):
        kernel.run("let xs = xs.map(|x| x + 1); v.push(1); let moved = w;", "b")
    assert kernel.run("(xs.to_vec()?, v, moved)").result == "([1], [0, 1], [1])"


def test_impls_run_twice_and_closures_last(kernel):
    kernel.run("struct S(i32);", "struct")
    block = """
        impl S { fn get(&self) -> i32 { self.0 * FACTOR } }
        impl Default for S { fn default() -> S { S(FACTOR) } }
    """
    for factor, cell in [(1, "impl"), (2, "impl"), (3, None)]:
        kernel.run(block.replace("FACTOR", str(factor)), cell)
        assert kernel.run("S::default().get()").result == str(factor * factor)
    kernel.run("""
        let f = |x: i32| x + 1;
        let tail = String::from("!");
        let shout = move |text: &str| text.to_uppercase() + &tail;
        let mut count = { let n = 0; n };
        let mut next = move || { count += 1; count };
    """)
    assert kernel.run('(f(1), shout("a"), next(), tail)').result == '(2, "A!", 1, "!")'
    assert kernel.run("next()").result == "2"
    assert kernel.run("Pipeline::new().create([1]).map(f)").table.values == ["2"]


def test_a_failed_cell_changes_nothing(counted):
    counted.run("let n = 1; let mut v = vec![1];")
    failing = 'let n = "two"; v.push(2); let words = lines; words.write_text("o"); panic!("no");'
    assert "cell [5], line 1" in counted.fail(failing)
    assert counted.run("(n, v, words.to_vec()?.len())").result == "(1, [1], 4)"
    assert "no sink" in counted.fail("p.run()?;")
    counted.fail(LOWER + " panic!();", "split")
    assert counted.run("counts").table.pairs["the"] == "1"


def test_a_pipeline_is_its_cell(kernel):
    kernel.run("let p = Pipeline::new();", "new")
    kernel.run('let xs = p.create([1]); xs.write_text("out");', "sink")
    kernel.run("let p = Pipeline::new();", "new")
    kernel.run("p.run()?;")
    assert (kernel.folder / "out-00000-of-00001").read_text() == "1\n"
    assert kernel.run("(xs.pipeline() == p, ib::pipelines().len())").result == "(true, 1)"

    kernel.run("let p = Pipeline::new();", "another")
    assert "no sink" in kernel.fail("p.run()?;")
    names = "ib::pipelines().into_iter().map(|it| (it.name, it.steps.len())).collect::<Vec<_>>()"
    assert kernel.run(names).result == '[(None, 2), (Some("p"), 0)]'
    kernel.run("xs.pipeline().run()?;")


def test_a_name_from_a_newer_cell_moves_the_cell_and_its_readers(counted):
    counted.run('let stop = ["cat"]; fn lower(w: &str) -> String { w.to_lowercase() }', "stop")
    edited = WORD_COUNT["split"].replace("String::from", "lower")
    counted.run(edited.replace(";", ".filter(move |w| !stop.contains(&w.as_str()));"), "split")
    assert counted.run("counts").table.pairs == {"the": "2", "end": "1"}
    counted.run(WORD_COUNT["count"], "count")
    assert "depends on this cell" in counted.fail("let words = counts.map(|it| it.0);", "split")


def test_a_trait_impl_from_a_newer_cell_is_found(kernel):
    kernel.run("struct S;", "type")
    kernel.run("let text = String::new();", "use")
    kernel.run('impl From<S> for String { fn from(_: S) -> String { "s".into() } }', "impl")
    assert kernel.run("let text = String::from(S); text", "use").result == '"s"'


def test_deleting_a_cell_uncovers_or_removes_its_names(counted):
    counted.run(LOWER, "lower")
    counted.run(WORD_COUNT["count"], "again")
    assert counted.run("counts").table.pairs["the"] == "2"
    assert counted.run("counts", "show", deleted=["lower"]).table.pairs["the"] == "1"
    assert "no longer defined" in counted.run("counts", "show", deleted=["split"]).table.stale
    assert "cannot find value `words`" in counted.fail("words")


def test_an_alias_follows_alone(kernel):
    kernel.run("let a = Pipeline::new().create([1, 2]);", "a")
    kernel.run("let b = a;", "b")
    kernel.run("let (from_a, from_b) = (a.sum_globally(), b.sum_globally());", "sums")
    kernel.run("let b = a.filter(|x| *x > 1);", "b")
    assert [it.values for it in kernel.run("show!(from_a, from_b);").tables] == [["3"], ["2"]]


def test_a_second_run_all_writes_what_a_fresh_kernel_would(kernel):
    cells = {
        "factor": "let k = FACTOR;",
        "first": 'let p = Pipeline::new(); let xs = p.create([1]); xs.write_text("a"); p.run()?;',
        "again": "p.run()?;",
        "second": 'xs.map(move |x| x * k).write_text("b"); p.run()?;',
    }
    second = kernel.folder / "b-00000-of-00001"
    for factor in ["2", "2", "3"]:
        for cell, code in cells.items():
            assert not second.exists()
            assert kernel.run(code.replace("FACTOR", factor), cell).stderr == ""
        assert second.read_text() == f"{factor}\n"
        second.unlink()


def test_a_sink_that_was_added_above_the_run_is_run(counted):
    counted.run('lines.write_text("lines");', "first")
    counted.run("p.run()?;", "run")
    counted.run('words.write_text("words");', "second")
    counted.run("p.run()?;", "run")
    assert list(counted.folder.glob("words*"))


def test_a_sink_downstream_of_the_running_cell_is_not_run_behind_it(counted):
    counted.run('words.write_text("out");', "sink")
    assert "a cell of its own" in counted.fail(LOWER + " p.run()?;", "split")


def test_a_value_that_cannot_be_cloned_is_marked_once_altered(kernel):
    kernel.run("struct Id(u32); let mut id = Id(0);", "make")
    use = "id.0 += 1; let xs = Pipeline::new().create([id.0]);"
    kernel.run(use, "use")
    assert kernel.run("xs").table.stale is None
    kernel.run(use, "use")
    assert "Run cell [1] again" in kernel.run("xs").table.stale
    kernel.run("%refresh")
    assert kernel.run("xs.to_vec()?").result == "[1]"
    kernel.run("drop(id);")
    assert "moved it" in kernel.fail("id.0")


def test_a_new_method_that_hides_a_traits_makes_its_callers_stale(kernel):
    kernel.run("struct Rate; trait Get { fn get(&self) -> i32 { 1 } } impl Get for Rate {}")
    kernel.run("impl Rate { fn other(&self) {} }", "methods")
    kernel.run("let rates = Pipeline::new().create([0]).map(|_| Rate.get());")
    assert not kernel.run("show!(rates)").table.stale
    kernel.run("impl Rate { fn get(&self) -> i32 { 2 } }", "methods")
    assert kernel.run("show!(rates)").table.stale
