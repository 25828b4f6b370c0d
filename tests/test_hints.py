"""The help under a compile error says what to write in a notebook."""

SET_UP = """
    let p = Pipeline::new();
    let floats = p.create([1.5, 2.0]);
    let texts = p.create(["1", "x"].map(String::from));
"""
HINTS = {
    "ib::show(floats);": "write `show!(xs)`",
    "floats.show();": "write `show!(xs)`",
    "ib::collect(floats)": "write `collect!(xs)`",
    "floats.collect()": "`collect!(xs)?`",
    "use regex::Regex;": "write `:dep regex`",
    'fs::read("a")': "use std::fs;",
    "floats.distinct()": "`x.to_bits()`",
    "floats.map(|x| ((1, x), 1)).sum_per_key()": "`x.to_bits()`",
    "#[derive(PartialEq, Eq, Hash)] struct Fare(f32);": "`x.to_bits()`",
    "struct Bare; floats.map(|_| Bare)": "#[derive(Clone, Serialize, Deserialize)]",
    "Window::fixed(60)": '`"60s"`',
    "texts.try_map(|t| t.parse::<i32>()).sum_globally()": "let (good, failed)",
    "texts.try_map(|t| t.parse::<i32>())?": "let (good, failed)",
    "texts.try_map(|t| Ok(t.parse::<i32>()?));": "Ok::<_, Box<dyn std::error::Error>>",
    "texts.try_map(|t| t.parse::<i32>()?);": "leave off a last `?`",
    "texts.try_map(|t| t.parse::<i32>().ok());": ".ok_or(",
    'floats.try_map(|x| if *x > 1.0 { Ok(x) } else { Err("small") });': "write `*x`",
    "texts.map(|t| t.parse::<i32>())": "`try_map` sets the failures aside",
    "texts.map(|t| t.parse::<i32>()? + 1)": "`try_map` sets the failures aside",
}


def test_each_mistake_gets_its_hint_once(kernel):
    kernel.run(SET_UP)
    errors = {code: kernel.fail(code) for code in HINTS}
    assert [it for code, it in errors.items() if it.count(HINTS[code]) != 1] == []
    assert [it for it in errors.values() if "cargo" in it] == []


def test_what_the_hints_advise_works(kernel):
    kernel.run(SET_UP)
    parse = "texts.try_map(|t| Ok::<_, Box<dyn std::error::Error>>(t.parse::<i32>()? + 1))"
    assert kernel.run(f"let (good, failed) = {parse}; good").table.values == ["2"]
    rounded = kernel.run("floats.map(|x| (x * 100.0).round() as i64).distinct()")
    assert sorted(rounded.table.values) == ["150", "200"]
