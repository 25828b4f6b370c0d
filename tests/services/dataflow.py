"""A stand-in for Dataflow and Cloud Storage, on loopback. It keeps what it is sent, and runs
nothing: a test says how each job stands."""

import json
import re
import threading
from dataclasses import dataclass, field
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

Json = dict[str, Any]
JOBS = r"/v1b3/projects/([^/]+)/locations/([^/]+)/jobs"
PAGE = 2


@dataclass
class Job:
    id: str
    project: str
    region: str
    request: Json
    state: str = "PENDING"
    messages: list[Json] = field(default_factory=list)
    metrics: list[Json] = field(default_factory=list)

    def say(self, importance: str, text: str) -> None:
        time = f"2030-01-01T00:00:{len(self.messages) // 2:02}Z"
        message = {"messageImportance": f"JOB_MESSAGE_{importance}", "messageText": text}
        self.messages.append({"time": time, **message})

    def summary(self) -> Json:
        origin = self.request["clientRequestId"]
        return {"id": self.id, "currentState": f"JOB_STATE_{self.state}", "clientRequestId": origin}


@dataclass
class Fault:
    """The next request whose method and path match gets this error."""

    pattern: str
    status: int
    message: str
    has_effect: bool = False


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes


@dataclass
class Answer:
    body: Json | bytes
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def error(status: int, message: str) -> Answer:
    return Answer({"error": {"code": status, "message": message}}, status)


class DataflowStandIn:
    """`url` is for both services. `objects` are by `gs://` URL."""

    def __enter__(self) -> Self:
        self.objects: dict[str, bytes] = {}
        self.jobs: list[Job] = []
        self.faults: list[Fault] = []
        self.requests: list[Request] = []
        self._lock = threading.Lock()
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def respond(self) -> None:
                url = urlsplit(self.path)
                headers = {name.lower(): value for name, value in self.headers.items()}
                body = self.rfile.read(int(headers.get("content-length", 0)))
                query = dict(parse_qsl(url.query))
                it = answer(Request(self.command, unquote(url.path), query, headers, body))
                body = it.body if isinstance(it.body, bytes) else json.dumps(it.body).encode()
                self.send_response(it.status)
                for name, value in {"Content-Length": str(len(body)), **it.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

            do_GET = do_HEAD = do_POST = do_PUT = respond

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def environment(self) -> dict[str, str]:
        """Points `gs://` URLs in pipelines here, with no credentials."""
        key = dict.fromkeys(["private_key", "private_key_id", "client_email"], "")
        account = json.dumps({**key, "disable_oauth": True, "gcs_base_url": self.url})
        return {"GOOGLE_SERVICE_ACCOUNT_KEY": account, "GOOGLE_ALLOW_HTTP": "true"}

    def _answer(self, request: Request) -> Answer:
        with self._lock:
            self.requests.append(request)
            line = f"{request.method} {request.path}"
            fault = next((it for it in self.faults if re.search(it.pattern, line)), None)
            if not fault:
                return self._route(request)
            self.faults.remove(fault)
            if fault.has_effect:
                self._route(request)
            return error(fault.status, fault.message)

    def _route(self, request: Request) -> Answer:
        line = f"{request.method} {request.path}"
        if found := re.fullmatch("POST /upload/storage/v1/b/([^/]+)/o", line):
            if request.query["uploadType"] != "media":
                return error(400, "only simple uploads are known here")
            self.objects[f"gs://{found[1]}/{request.query['name']}"] = request.body
            return Answer({"name": request.query["name"], "size": str(len(request.body))})
        if line == "POST /batch/storage/v1":
            return self._delete(request.body.decode())
        if found := re.fullmatch(f"POST {JOBS}", line):
            return self._create(found[1], found[2], json.loads(request.body))
        if found := re.fullmatch(f"{JOBS}/([^/]+)(.*)", request.path):
            for job in self.jobs:
                if (job.project, job.region, job.id) == found.groups()[:3]:
                    return _about(job, request, found[4])
            return error(404, "no such job")
        return self._storage(request)

    def _create(self, project: str, region: str, request: Json) -> Answer:
        """As Dataflow does, this gives the active job of that name, if there is one."""
        for job in self.jobs:
            if job.request["name"] == request["name"] and job.state in ("PENDING", "RUNNING"):
                return Answer(job.summary())
        self.jobs.append(Job(f"2030-01-01_00_00_00-{len(self.jobs)}", project, region, request))
        return Answer(self.jobs[-1].summary())

    def _storage(self, request: Request) -> Answer:
        """As much of the XML API as reads and sinks of small files use."""
        url = f"gs:/{request.path}"
        if "list-type" in request.query:
            return self._list(url.rstrip("/") + "/", request.query.get("prefix", ""))
        if request.method == "PUT":
            self.objects[url] = request.body
        if (data := self.objects.get(url)) is None:
            return error(404, "no such object")
        headers = {"ETag": md5(data).hexdigest(), "Last-Modified": "Tue, 01 Jan 2030 00:00:00 GMT"}
        if request.method == "PUT":
            return Answer(b"", headers=headers)
        if found := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", "")):
            first, last = int(found[1]), min(int(found[2]), len(data) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
            return Answer(data[first : last + 1], 206, headers)
        return Answer(data, headers=headers)

    def _delete(self, batch: str) -> Answer:
        parts = ""
        pattern = r"Content-ID: <(.*?)>\s+DELETE /storage/v1/b/([^/]+)/o/(\S+)"
        for part, bucket, name in re.findall(pattern, batch):
            found = self.objects.pop(f"gs://{bucket}/{unquote(name)}", None)
            status = "404 Not Found" if found is None else "204 No Content"
            parts += f"--part\r\nContent-ID: <response-{part}>\r\n\r\nHTTP/1.1 {status}\r\n\r\n\r\n"
        headers = {"Content-Type": "multipart/mixed; boundary=part"}
        return Answer(f"{parts}--part--\r\n".encode(), headers=headers)

    def _list(self, bucket: str, prefix: str) -> Answer:
        entries = [
            f"<Contents><Key>{escape(url.removeprefix(bucket))}</Key><Size>{len(data)}</Size>"
            f"<ETag>{md5(data).hexdigest()}</ETag>"
            "<LastModified>2030-01-01T00:00:00Z</LastModified></Contents>"
            for url, data in sorted(self.objects.items())
            if url.startswith(bucket + prefix)
        ]
        return Answer(f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode())


def _about(job: Job, request: Request, part: str) -> Answer:
    if part == "/metrics":
        return Answer({"metrics": job.metrics})
    if part == "/messages":
        since, first = request.query.get("startTime", ""), int(request.query.get("pageToken", 0))
        left = [it for it in job.messages if it["time"] >= since][first:]
        more = {"nextPageToken": str(first + PAGE)} if left[PAGE:] else {}
        return Answer({"jobMessages": left[:PAGE], **more})
    if request.method == "PUT":
        if job.state not in ("PENDING", "RUNNING"):
            return error(400, "Workflow modification failed: the job has terminated")
        job.state = json.loads(request.body)["requestedState"].removeprefix("JOB_STATE_")
    return Answer(job.summary())
