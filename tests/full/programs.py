"""Notebooks that are there to be exported, each as its cells."""

# What a notebook does unasked, and a program has to spell out.
CELLS = [
    """%%writefile in/a "b".txt
one "# two
{three}""",
    """use std::sync::Mutex;
    #[derive(Clone)]
    struct Named { name: String }
    struct Unique(u64);
    macro_rules! twice { ($e:expr) => { 2 * $e } }
    let (name, numbers) = ("n".to_string(), vec![1_u64, 2, 3]);
    let (unique, lock) = (Unique(10), Mutex::new(1));
    let add = move |x: u64| x + 1;
    let window = Window::global();
    let p = Pipeline::new();""",
    """let mut guard = lock.lock().unwrap();
    *guard += 1;
    let first = &numbers[0];
    let named = Named { name };
    let early = window.accumulating();
    twice!(*first)""",
    """%%time
    let size = ib::option("size", 3_u64)?;
    let all = p.create(numbers).map(add).map(add).window_into(window);
    let kept = all.map(move |x| { let _ = &unique; x * unique.0 + size });
    kept.write_text("out/kept");
    kept""",
    """println!("{name} {numbers:?} {} {}", named.name, lock.lock().unwrap());
    if ib::option("overflow", false)? { println!("{}", size - 4); }
    let broken = ib::option("broken", false)?;
    show!(all.map(move |x| if broken { panic!("bad {x}") } else { x }));
    std::fs::write("waiting", "")?;
    std::thread::sleep(std::time::Duration::from_secs(ib::option("sleep", 0)?));
    p.run()""",
    "!cat in/* out/kept-*",
]

# Each way in which a value gets into a graph. A worker that did any of the I/O again would fail.
WORKER = [
    """use std::collections::HashMap;
    use std::io::{Read, Write};
    #[derive(Clone, Serialize, Deserialize)]
    struct Scale { by: u64 }
    fn source(count: u64) -> PCollection<u64> { Pipeline::new().create(0..count) }
    std::fs::File::options().append(true).create(true).open("effects")?.write_all(b"x")?;
    let mut file = std::fs::File::open("scale")?;
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    std::fs::remove_file("scale")?;
    let trimmed = text.trim();
    let scale = Scale { by: trimmed.parse()? };
    let mut bonus = HashMap::new();
    bonus.insert(1_u64, 100_u64);""",
    """let numbers = source(ib::option("count", 2)?);
    let total = numbers.to_vec()?.iter().sum::<u64>();
    let scaled = move |x: u64| x * scale.by + total;
    let window = Window::global();
    let mut parts = Vec::new();
    for _ in 0..2 {
        parts.push(numbers.map(scaled).window_into(window.clone()));
    }
    show!(parts[0]);
    bonus.insert(2, 200);
    let first = parts[0].window_into(window).map(move |x| x + bonus.values().sum::<u64>());
    first.write_text(std::format!("{}", "out/first"))""",
    """let p = numbers.pipeline();
    p.run()?;""",
    """let handle = std::sync::Arc::new(std::time::Instant::now());
    let mut since = *handle;
    since += std::time::Duration::from_secs(1);
    numbers.map(move |x| x + since.elapsed().as_secs()).write_text("out/second");
    p.run()?;""",
]

KAFKA = [
    """let (brokers, topic) = (ib::option("brokers", "")?, ib::option("topic", "")?);
    let p = Pipeline::new();
    let texts = p.read_kafka(Kafka::topic(&brokers, &topic).group(&topic).consume()).texts();""",
    "texts",
    """texts.write_kafka(Kafka::topic(&brokers, format!("{topic}-seen")));
    let grouped = texts.map(|it| (0, it)).window_into(Window::fixed("1m")).group_by_key();
    grouped.flat_map(|(_, all)| all).write_text("out/windows");
    p.run()?;""",
]
