"""The kernel as Jupyter's clients see it."""

import queue

import jupyter_kernel_test
import pytest
from conftest import compile_seconds
from conversation import Kernel
from jupyter_client.session import Session


class TestJupyterKernelTest(jupyter_kernel_test.KernelTests):
    kernel_name = "beamcell"
    language_name = "rust"
    file_extension = ".rs"
    code_hello_world = 'println!("hello, world");'
    code_stderr = 'eprintln!("oops");'
    completion_samples = [{"text": "Pipel", "matches": {"Pipeline"}}]
    complete_code_samples = ["1", "let a = 1;", "fn f() {}", "%help", "// nothing"]
    incomplete_code_samples = ["fn f() {", "let a = (1,", '"open', "1 +", "let a = 1"]
    invalid_code_samples = ["let 1 + = 2;", ")", "%nonesuch"]
    code_generate_error = 'panic!("on purpose");'
    code_execute_result = [{"code": "6 * 7", "result": "42"}, {"code": '"a"', "result": '"a"'}]
    code_display_data = [{"code": "show!(Pipeline::new().create([1]));", "mime": "text/html"}]
    code_history_pattern = "6 *"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "%help"
    # Optional parts of the protocol, which this kernel has no use for.
    test_pager = test_clear_output = None


def test_a_wrong_signature_is_ignored(kernel):
    stranger = Session(key=b"not the key")
    code = 'std::fs::write("forged", "")?;'
    socket = kernel.client.shell_channel.socket
    socket.send_multipart(stranger.serialize(stranger.msg("execute_request", {"code": code})))
    socket.send_multipart([b"no delimiter"])
    assert kernel.run("1").content["execution_count"] == 1
    assert not (kernel.folder / "forged").exists()


def test_a_request_needs_only_its_code(kernel):
    request = kernel.client.session.msg("execute_request", {"code": "1 + 2"})
    kernel.client.shell_channel.send(request)
    assert kernel.wait(request["header"]["msg_id"]).result == "3"


def test_info_comms_and_heartbeat_answer_while_a_cell_runs(kernel):
    kernel.run("let answer = 42;")
    running = kernel.send('while !std::path::Path::new("go").exists() {}')
    client = kernel.client
    assert client.kernel_info(reply=True, timeout=10)["content"]["implementation"] == "beamcell"
    for kind, content in [
        ("comm_open", {"comm_id": "a", "target_name": "beamcell.variables"}),
        ("comm_open", {"comm_id": "b", "target_name": "unknown"}),
        ("comm_msg", {"comm_id": "a"}),
    ]:
        client.shell_channel.send(client.session.msg(kind, content | {"data": {}}))
    seen = {}
    while "comm_msg" not in seen:
        message = client.get_iopub_msg(timeout=10)
        seen[message["msg_type"]] = message["content"]
    assert seen["comm_close"]["comm_id"] == "b"
    assert seen["comm_msg"]["data"]["variables"] == [
        {"name": "answer", "type": "i32", "cell": "cell [1]"}
    ]
    assert list(client.comm_info(reply=True, timeout=10)["content"]["comms"]) == ["a"]
    heartbeat = kernel.manager.connect_hb()
    heartbeat.send(b"echo")
    assert heartbeat.poll(10_000) and heartbeat.recv() == b"echo"
    heartbeat.close()
    (kernel.folder / "go").touch()
    assert kernel.wait(running).content["status"] == "ok"


def test_cells_queued_behind_a_failure_are_aborted(kernel):
    failing, queued = kernel.send("panic!();"), kernel.send('std::fs::write("ran", "")?;')
    assert kernel.wait(failing).content["status"] == "error"
    assert kernel.wait(queued).content["status"] == "aborted"
    assert not (kernel.folder / "ran").exists()


def test_a_silent_cell_shows_and_counts_nothing(kernel):
    reply = kernel.wait(kernel.send('println!("a"); let x = 1; x', silent=True))
    assert [it["msg_type"] for it in reply.messages] == ["status"]
    assert kernel.run("x").content["execution_count"] == 1


def test_restart_forgets_and_shutdown_ends(tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.run("let x = 1;")
        kernel.manager.restart_kernel()
        kernel.client.wait_for_ready(timeout=60)
        assert "cannot find value `x`" in kernel.fail("x")
        process = kernel.manager.provisioner.process
        kernel.send("loop {}")
        assert kernel.client.shutdown(reply=True, timeout=10)["content"]["status"] == "ok"
        assert process.wait(timeout=10) == 0


def test_compile_errors_point_into_their_cells(kernel):
    kernel.run("struct Point { x: i32 }\nfn norm(p: &Point) -> i32 { p.x }")
    error = kernel.fail('%%time\nlet é = "é";\nlet n = norm(&Point { x: é });')
    assert "cell [2]:3:26" in error and "expected `i32`, found `&str`" in error
    kernel.run("struct Point { y: i32 }")
    error = kernel.fail("norm(&Point { y: 1 })")
    assert "cell [1]:2:31" in error and "__" not in error


def test_completion_and_inspection_know_the_notebook(kernel):
    kernel.run("""
        #[derive(Clone, Serialize, Deserialize)]
        struct Ride { fare: f64 }
        let rides = Pipeline::new().create([Ride { fare: 1.0 }]);
        let frame = collect!(rides)?;
    """)

    def complete(code):
        return kernel.client.complete(code, reply=True, timeout=120)["content"]["matches"]

    def inspect(code):
        return kernel.client.inspect(code, reply=True, timeout=120)["content"]["data"]["text/plain"]

    assert complete("%%w") == ["%%writefile"]
    assert "rides" in complete("ri")
    assert complete("rides.flat_") == ["flat_map", "flat_map_into", "flat_map_with"]
    assert complete("let ride: Ride = todo!(); ride.fa") == ["fare"]
    assert complete("rides.query().force") == ["force_compute"]
    assert "height" in complete("frame.hei")
    assert inspect("rides").startswith("rides: PCollection<Ride>")
    assert "One element: how many" in inspect("rides.count_globally(")


def test_magics(kernel):
    assert "%%writefile [-a] PATH" in kernel.run("%help").stdout
    kernel.run("%%writefile notes/a.txt\none")
    kernel.run("%%writefile -a notes/a.txt\ntwo\n")
    reply = kernel.run('!cat notes/a.txt; echo "$RUSTC_WRAPPER" >&2')
    assert (reply.stdout, reply.stderr) == ("one\ntwo\n", "\n")
    assert "exit status: 3" in kernel.fail("!exit 3")
    assert compile_seconds(kernel.run("%%time\nlet names = vec![String::new()];")) > 0
    assert kernel.run(":vars").result == "names: Vec<String>  // cell [6]"
    assert "did you mean `:vars`" in kernel.fail(":var")
    assert "first lines" in kernel.fail("let a = 1;\n:dep itoa")
    assert "cannot read" in kernel.fail(":dep ./nowhere")
    assert "version" in kernel.fail(':dep itoa = "not a version"')
    assert kernel.run("names.len()").result == "1"


def test_variables_that_cannot_last_say_why(kernel):
    kernel.run("""
        let text = String::from("a b");
        let first = text.split(' ').next();
        let lock = std::sync::Mutex::new(1);
        let guard = lock.lock().unwrap();
        let old = vec![1];
        let new = old;
        let doubled = (1..3).map(|x| x * 2);
        let (left, [right, ..]) = ("l", ['r']);
    """)
    assert "borrows" in kernel.fail("first")
    assert "was moved" in kernel.fail("old")
    assert "cannot name" in kernel.fail("doubled")
    kept = "(text, *lock.lock().unwrap(), new, left, right)"
    assert kernel.run(kept).result == '("a b", 1, [1], "l", \'r\')'


def test_floods_and_deep_nesting_are_bounded(kernel):
    flood = kernel.run('for i in 0..200_000 { println!("{i:099}"); }')
    assert len(flood.stdout) < 10 << 20 and "not shown" in flood.stderr
    assert kernel.run("vec![0_u8; 50_000_000]").result.endswith("(cut short)")
    assert "nest up to" in kernel.fail("(" * 100_000 + ")" * 100_000)
    with pytest.raises(queue.Empty):
        kernel.client.get_iopub_msg(timeout=0.2)
