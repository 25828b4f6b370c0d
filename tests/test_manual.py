"""The manual: its first cells run, its messages are real, and its names and links exist."""

import pkgutil
import re

from conftest import REPOSITORY

# Each follows SET_UP, and gives one of the messages in troubleshooting.md, in the page's order.
SET_UP = """
    let p = Pipeline::new();
    let xs = p.create([1, 2, 3]);
    let texts = xs.map(|x| x.to_string());
    let pairs = xs.map(|x| (x, x));
    let stream = p.test_stream(TestStream::new().element(Timestamp::from_secs(9), 1));
    let name = "a".to_string();
    let lazy = (0..3).map(|x| x + 1);
    struct Ride { zone: String }
    std::fs::write("fares.csv", "id,fare\\n1,2.5\\n2,\\n")?;
"""
FARES = (
    '#[derive(Clone, Serialize, Deserialize)] struct Fare {{ {} }} p.read_csv::<Fare>("fares.csv")'
)
MISTAKES = [
    'p.create(["a"])',
    "texts.flat_map(|line| line.split(' '))",
    "let least = 1; xs.filter(|x| *x > least)",
    "xs.map(move |x| (name, x))",
    "let mut total = 0; xs.map(move |x| { total += x; x })",
    "pairs.map(|(x, _)| (x.to_string(), x)).map(|pair| (pair.0, pair))",
    "xs.filter(|x| x > 1)",
    "texts.map(|zone| Ride { zone })",
    "xs.map(|x| x as f64).distinct()",
    "texts.map(|text| text.parse::<i32>()?)",
    "xs.sum_per_key()",
    "xs.count()",
    "ib::show(xs)",
    "use rand::Rng;",
    'p.read_text("nothing.txt")',
    FARES.format("fares: f64"),
    FARES.format("fare: f64"),
    "p.run()?;",
    'xs.write_text("out"); texts.write_text("out"); p.run()?;',
    "xs.map(|_| i32::MAX).sum_globally()",
    "xs.flatten([Pipeline::new().create([1])])",
    'xs.window_into(Window::fixed("1m")).sum_globally()',
    'pairs.window_into(Window::fixed("1m")).join(pairs)',
    "stream.sum_globally()",
    "stream.window_into(Window::global().triggering(Trigger::after_count(2))).sum_globally()",
    "stream.with_timestamps(|_| Timestamp::from_secs(1))",
    "scaled.to_vec()?",
    "show!(wrapped)",
    "lazy.count()",
    "std::process::abort();",
]


def page(name):
    return (REPOSITORY / "docs" / f"{name}.md").read_text()


def cells(name):
    return re.findall(r"^```(?:rust|sql)\n(.*?)\n```", page(name), re.S | re.M)


def first_columns(text):
    return re.findall(r"^\| (.*?) \|", text, re.M)


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return False
    return True


def anchors(path):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def test_every_link_leads_somewhere():
    broken = []
    for source in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]:
        for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"\s]+)', source.read_text()):
            name, _, anchor = link.partition("#")
            target = source.parent / name if name else source
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{source.name}: {link}")
    assert broken == []


def test_getting_started(kernel):
    replies = {code: kernel.run(code, code) for code in cells("getting-started")}
    orders, takings, best, frame = (it for reply in replies.values() for it in reply.tables)
    assert len(orders.rows) == 4
    assert takings.pairs == frame.pairs == {"tea": "1050", "cake": "420", "soup": "0"}
    assert best.pairs == {"tea": "3"}
    assert "tea,1050" in (kernel.folder / "out/takings-00000-of-00001.csv").read_text()

    (step,) = (it for it in replies if it.startswith("let amounts"))
    addition = re.search(r"Put `(.*?)` before `\.map`", page("getting-started"))[1]
    kernel.run(step.replace(".map", f"{addition}.map"), step)
    edited = kernel.run("show!(takings);").table
    assert (edited.pairs, edited.stale) == ({"tea": "1050", "cake": "420"}, None)


def test_the_word_count_from_python(kernel):
    (code,) = cells("from-python")
    assert kernel.run(code).table.pairs == {"to": "2", "be": "2", "or": "1", "not": "1"}


def test_pythons_names_exist():
    modules = {"beam": "apache_beam", "ib": "apache_beam.runners.interactive.interactive_beam"}
    names = re.findall(r"`(beam|ib)(\.[\w.]+)`", " ".join(first_columns(page("from-python"))))
    assert len(names) > 100
    assert [short + rest for short, rest in names if not exists(modules[short] + rest)] == []


def test_each_message_in_troubleshooting_is_given(kernel):
    quoted = [it for it in first_columns(page("troubleshooting")) if it.startswith("`")]
    messages = [re.fullmatch(r"(`+)(.*?) ?\1", it)[2] for it in quoted]
    kernel.run(SET_UP)
    defined = "let factor = {}; #[derive(Clone, Serialize, Deserialize)] struct Wrapped({});"
    kernel.run(defined.format(2, "i32"), "edited")
    kernel.run("let scaled = xs.map(move |x| x * factor); let wrapped = xs.map(Wrapped);")
    kernel.run(defined.format(3, "i64"), "edited")
    for code, message in zip(MISTAKES, messages, strict=True):
        assert message in kernel.fail(code), code
