"""What the tests of streams share."""

import os
import time

from conversation import Kernel

# A source that plays lines such as `5 @3` (5 at 3 s), `wm 11`, `idle`, `away` and `end`.
SCRIPTED = """
    #[derive(Serialize)]
    struct Scripted(&'static str);

    impl UnboundedSource for Scripted {
        type Output = i64;

        fn read(&self, out: &mut Feed<i64>) -> DoResult {
            std::fs::OpenOptions::new().create(true).append(true).open("readers")
                .and_then(|mut file| std::io::Write::write_all(&mut file, b"x"))?;
            let (mut done, mut is_idle) = (0, false);
            loop {
                let text = std::fs::read_to_string(self.0).unwrap_or_default();
                let lines = text.split_inclusive('\\n').filter(|it| it.ends_with('\\n'));
                for line in lines.skip(done) {
                    let time = |text: &str| text.trim().parse().map(Timestamp::from_secs);
                    match (line.split_once(" @"), line.strip_prefix("wm ")) {
                        (Some((value, at)), _) => out.emit(time(at)?, value.parse()?)?,
                        (_, Some(at)) => out.watermark(time(at)?)?,
                        _ if line == "end\\n" => return Ok(()),
                        _ => is_idle = line == "idle\\n",
                    }
                    done += 1;
                }
                if is_idle {
                    out.caught_up()?;
                }
                out.sleep("10ms")?;
            }
        }
    }
"""


def start(folder, root=None, **environment):
    """A kernel whose recordings are in `root`, which is by default within its own folder."""
    kernel = Kernel(folder, env=os.environ | environment)
    kernel.run(f'ib::options().cache_root("{root or folder / "cache"}");')
    return kernel


def append(path, *lines):
    with open(path, "a") as file:
        file.write("".join(f"{line}\n" for line in lines))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return outcome


def wait_for_elements(kernel, count):
    kernel.run(f"""
        let waiting = std::time::Instant::now();
        while ib::recordings::describe(p).elements < {count} {{
            assert!(waiting.elapsed().as_secs() < 90, "{{:?}}", ib::recordings::describe(p));
            std::thread::sleep(std::time::Duration::from_millis(20));
        }}""")


def description(kernel):
    table = kernel.run("ib::recordings::describe(p)").table
    return dict(zip(table.names, table.rows[0], strict=True))


def wait_for_output(kernel, request, text):
    """Reads a running cell's messages until one has the text, and gives that one."""
    while True:
        message = kernel.client.get_iopub_msg(timeout=90)
        if message["parent_header"].get("msg_id") == request:
            assert message["content"].get("execution_state") != "idle", f"it ended before {text}"
            assert message["msg_type"] != "error", message["content"]["traceback"]
            if message["msg_type"] != "execute_input" and text in str(message["content"]):
                return message
