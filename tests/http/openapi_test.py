"""The server answers as its OpenAPI document says, and gives every answer that it lists."""

import json
import re
import signal
import socket
import unittest
from urllib.parse import urlencode

import jsonschema
from harness import TOKEN, ProducerTest, eventually

JOBS = "/v1/queues/{queue}/jobs"
JOB = "/v1/jobs/{id}"
QUEUE = "/v1/queues/{queue}"
BATCH = "/v1/batches/{batch}"
SCHEDULE = "/v1/schedules/{schedule}"


def closed(node):
    """The same schemas, refusing fields that they do not name."""
    if isinstance(node, list):
        return [closed(each) for each in node]
    if not isinstance(node, dict):
        return node
    extra = {"additionalProperties": False} if "properties" in node else {}
    return {**{key: closed(value) for key, value in node.items()}, **extra}


class OpenApiTest(ProducerTest):
    def call(self, route, status, place="", body=None, headers=None, **query):
        query = {name.removesuffix("_"): value for name, value in query.items()}
        ((method, operation),) = self.spec["paths"][route].items()
        path = re.sub("{.*}", str(place), route) + "?" + urlencode(query)
        response, content = self.http(method.upper(), path, body, headers)
        self.assertEqual(response.status, status, f"{path}: {content}")

        answer = operation["responses"][str(status)]
        schema = answer["content"][response.headers.get_content_type()]["schema"]
        components = self.spec["components"]
        jsonschema.Draft202012Validator({**schema, "components": components}).validate(content)
        for header in answer.get("headers", {}):
            self.assertIn(header, response.headers)

        self.untried.discard((route, str(status)))
        if status < 300:
            self.untried -= {(route, name) for name in [*query, *(headers or {})]}
        return content

    def test_the_document_has_what_a_generator_needs(self):
        spec = self.http("GET", "/openapi.json")[1]
        operations = [(path, op) for path, ops in spec["paths"].items() for op in ops.values()]
        self.assertEqual(len({op["operationId"] for _, op in operations}), len(operations))
        for path, operation in operations:
            self.assertTrue(operation["summary"], path)
            in_path = [each["name"] for each in operation["parameters"] if each["in"] == "path"]
            self.assertEqual(in_path, re.findall("{(.*?)}", path))
            others = [each for each in operation["parameters"] if each["in"] != "path"]
            for each in [*others, *operation["responses"].values()]:
                self.assertTrue(each["description"], path)
        schemas = spec["components"]["schemas"]
        for schema in schemas.values():
            jsonschema.Draft202012Validator.check_schema(schema)
        referred_to = re.findall('"#/components/schemas/(.*?)"', json.dumps(spec))
        self.assertEqual(set(referred_to), set(schemas))
        self.assertIn("could be busy", schemas["Queue"]["properties"]["slots_wanted"]["description"])

    def test_the_document_and_the_server_agree(self):
        self.spec = closed(self.http("GET", "/openapi.json")[1])
        operations = {route: op for route, ops in self.spec["paths"].items() for op in ops.values()}
        self.untried = {
            (route, code) for route, op in operations.items() for code in op["responses"]
        }
        self.untried |= {
            (route, parameter["name"])
            for route, op in operations.items()
            for parameter in op["parameters"]
            if parameter["in"] != "path"
        }

        self.try_successes()
        self.try_batches()
        self.try_selections()
        self.try_tenants()
        self.try_dependencies()
        self.try_headers_and_keys()
        self.try_releases()
        self.try_schedules()
        self.try_operating()
        self.try_steps()
        self.try_errors(operations)
        self.try_stopping(operations)
        # Only a producer without a token looks at Origin, the one way to get this.
        self.assertEqual(self.untried, {("/metrics", "400")})

    def try_successes(self):
        key = {"Idempotency-Key": "k"}
        options = {"backoff": "1ms", "max_backoff": 1, "job_timeout": "1m", "group": "g"}
        bad = self.call(
            JOBS, 201, "q", b"\xff", key, attempts=2, at="2020-01-01T00:00:00Z", **options
        )
        self.call(JOBS, 200, "q", idempotency_key="k")
        good = self.call(JOBS, 201, "q", "ok\n" * 50_000, priority=1)
        late = self.call(JOBS, 201, "q", delay="1h")
        self.start_consumer("c", "q", "tee /dev/stderr | tee in$$; grep -q ok in$$")

        self.assertTrue(self.call(JOB, 200, bad["id"], wait="1m", details="true")["runs"])
        self.assertIn("output_start", self.call(JOB, 200, good["id"], wait="1m", preview="true"))
        self.call(JOB, 200, good["id"], details="true")
        self.call(JOB, 200, late["id"], details="true")
        self.assertTrue(self.call("/v1/status", 200, details="true")["failures"])
        self.call("/v1/status", 200, batch=bad["batch"])
        self.call(JOB + "/cancel", 200, late["id"])
        self.call(JOB + "/retry", 200, late["id"], state="cancelled")
        outdated = self.call(JOBS, 201, "edits", "v1", debounce="k")["id"]
        self.call(JOB + "/cancel", 200, outdated)
        self.call(JOBS, 201, "edits", "v2", debounce="k")
        self.call(JOB + "/retry", 409, outdated, state="cancelled")
        for route in ["/healthz", "/readyz", "/metrics"]:
            self.call(route, 200)

    def try_batches(self):
        records = '{"payload":"ok"}\n{"payload":"no"}\n'
        options = {"backoff": 1, "max_backoff": 1, "job_timeout": "1m", "group": "h", "priority": 1}
        bulk = QUEUE + "/batches"
        self.call(bulk, 201, "q", records, batch="b", attempts=1, delay=0, **options)
        self.call(bulk, 201, "q", '{"payload":"ok"}', max_failures=1, at="2020-01-01T00:00:00Z")
        self.call(bulk, 409, "q", records, batch="b")
        self.assertEqual(self.call(BATCH, 200, "b", wait="1m")["failed"], 1)
        flags = {"unordered": "true", "failed": "true", "payloads": "true"}
        self.assertTrue(self.call(BATCH + "/results", 200, "b", wait=1, cursor=0, **flags)["jobs"])
        self.assertTrue(self.call("/v1/batches", 200)["batches"])

    def try_selections(self):
        self.call(QUEUE + "/limit", 200, "q", concurrency=2, rate=0.5, breaker="on")
        self.call(QUEUE + "/pause", 200, "q")
        times = {"since": "1h", "until": "2999-01-01T00:00:00Z"}
        page = self.call("/v1/jobs", 200, queue="q", state="failed", payloads="true", **times)
        self.call("/v1/jobs", 200, batch="b", cursor=page["cursor"])
        self.call("/v1/retry", 200, queue="q", state="failed", dry_run="true", **times)
        self.call(
            "/v1/cancel", 200, queue="q", state="waiting", dry_run="true", yes="true", **times
        )
        for route in ["/v1/retry", "/v1/cancel"]:
            self.call(route, 200, batch="b")
            self.call(route, 200, job=page["jobs"][0]["id"])
        self.call(QUEUE + "/resume", 200, "q")

    def try_dependencies(self):
        first = self.call(JOBS, 201, "before", "x")
        after = {"after_jobs": f"{first['id']},{first['id']}", "after_batches": first["batch"]}
        after |= {"when": "ended", "with_results": "true"}
        job = self.call(JOBS, 201, "after", "x", **after)["id"]
        self.call(QUEUE + "/batches", 201, "after", '{"payload":"y"}', **after)
        self.call(JOBS, 404, "after", "x", after_jobs=999)
        self.call(QUEUE + "/batches", 404, "after", '{"payload":"y"}', after_jobs=999)
        waiting = self.call(JOB, 200, job, details="true")
        self.assertEqual(waiting["blocked_by"], "dependency")
        self.assertEqual([each["id"] for each in waiting["awaiting"]], [first["id"], None])
        self.assertEqual(len(self.call(JOB, 200, first["id"], details="true")["dependents"]), 2)

    def try_tenants(self):
        trace = f"00-{'a' * 32}-{'b' * 16}-01"
        options = {"tenant": "t", "delay": "1h", "max_delay": "2h", "expires": "1d"}
        header = {"traceparent": trace}
        job = self.call(JOBS, 201, "idle", "x", header, debounce="d", **options)["id"]
        self.assertEqual(self.call(JOB, 200, job, details="true")["options"]["traceparent"], trace)
        job = self.call(JOBS, 201, "idle", "x", {"traceparent": "malformed"}, tenant="t")["id"]
        self.assertNotIn("traceparent", self.call(JOB, 200, job, details="true")["options"])
        self.call(JOBS, 201, "idle", traceparent=trace)
        records = '{"payload":"y"}'
        more = {"debounce": "d", "traceparent": trace, **options}
        bulk = self.call(QUEUE + "/batches", 201, "idle", records, header, **more)
        self.assertEqual(bulk["duplicates"], 1)

        self.call(QUEUE + "/limit", 200, "idle", each_tenant="true", concurrency=2)
        self.call(QUEUE + "/limit", 200, "idle", tenant="t", rate=5)
        self.call(QUEUE + "/pause", 200, "idle", tenant="t")
        (queue,) = self.call("/v1/status", 200, queue="idle")["queues"]
        (tenant,) = queue["tenants"]
        self.assertEqual((queue["tenant_concurrency"], queue["paused"]), (2, False))
        self.assertEqual((tenant["ready"], tenant["rate"], tenant["paused"]), (1, 5, True))
        self.call(QUEUE + "/resume", 200, "idle", tenant="t")

    def try_headers_and_keys(self):
        record = '{"payload":"y","idempotency_key":"a/b","headers":{"a":"own"}}'
        self.call(QUEUE + "/batches", 201, "keyed", record, headers_='{"a":"1","b":"2"}')
        other = self.call(JOBS, 201, "keyed", headers_='{"a":"1"}')["id"]
        self.call(JOBS, 400, "keyed", headers_="a=1")
        self.assertEqual(self.call(JOB, 200, other)["options"]["headers"], {"a": "1"})

        more = {"wait": "1ms", "details": "true", "preview": "true"}
        job = self.call(QUEUE + "/job", 200, "keyed", key="a/b", **more)
        self.assertEqual(job["options"]["headers"], {"a": "own", "b": "2"})
        self.call(QUEUE + "/job", 404, "keyed", key="unknown")
        self.call(QUEUE + "/job", 400, "keyed")

    def try_releases(self):
        label = 'shop/web:"1"'
        self.start_consumer("new", "q", "cat", "--release", label)
        eventually(lambda: self.call("/v1/releases", 200, name=label, queue="q")["releases"])
        for action, verdict in [("reject", "rejected"), ("accept", "proven")]:
            route = "/v1/releases/" + action
            self.assertEqual(self.call(route, 200, name=label, queue="q")["verdict"], verdict)
            self.call(route, 404, name="unknown")
            self.call(route, 400)
        self.assertEqual(len(self.call("/v1/status", 200)["releases"]), 2)
        self.assertIn(r'release="shop/web:\"1\"",verdict="proven"} 1', self.call("/metrics", 200))

    def try_schedules(self):
        cron = {"cron": "30 2 * * *", "tz": "Europe/Berlin"}
        times = self.call(
            "/v1/schedule-times", 200, count=1, **cron, **{"from": "2030-03-31T00:00Z"}
        )
        self.assertEqual(times["times"], ["2030-03-31T03:00:00+02:00"])
        self.assertEqual(len(self.call("/v1/schedule-times", 200, every="1h")["times"]), 5)

        options = {"backoff": 1, "max_backoff": 1, "job_timeout": "1m", "priority": 1, "delay": 0}
        options |= {"attempts": 1, "group": "s", "tenant": "t", "expires": "1h"}
        options |= {"headers_": '{"a":"b"}'}
        for change in ["created", "unchanged"]:
            told = self.call(SCHEDULE + "/set", 200, "s", "no" * 200, queue="q", **cron, **options)
            self.assertEqual(told["change"], change)
        policies = {"missed": "all", "overlap": "wait", "dry_run": "true"}
        self.call(SCHEDULE + "/set", 200, "s", queue="other", every="1h", **policies)
        self.call(SCHEDULE + "/set", 413, "s", bytes(65 << 10), queue="q", every="1h")
        self.assertEqual(self.call(SCHEDULE, 200, "s")["payload"], "no" * 200)
        (listed,) = self.call("/v1/schedules", 200, queue="q", owner="", cursor="")["schedules"]
        self.assertEqual(self.call("/v1/schedules", 200, owner="shop")["schedules"], [])
        self.assertEqual(listed["next_at"], told["next_at"])

        self.call(SCHEDULE + "/set", 200, "s", queue="unserved", every="100ms")
        eventually(lambda: self.call(SCHEDULE, 200, "s")["last_skip"])
        metric = 'drainq_schedule_overdue_seconds{queue="unserved",schedule="s"} '
        self.assertIn(metric, self.call("/metrics", 200))
        self.assertTrue(self.call("/v1/status", 200, details="true")["overdue_schedules"])
        self.assertIsNone(self.call(SCHEDULE + "/pause", 200, "s")["next_at"])
        job = self.call(SCHEDULE + "/run", 200, "s")["id"]
        self.call(JOB + "/cancel", 200, job)
        self.assertEqual(self.call(SCHEDULE + "/resume", 200, "s")["last_outcome"]["job"], job)
        self.call(SCHEDULE + "/remove", 200, "s")
        for action in ["", "/run", "/pause", "/resume", "/remove"]:
            self.call(SCHEDULE + action, 404, "s")

    def try_operating(self):
        script = "echo no user $DRAINQ_JOB_ID >&2; exit 1"
        self.start_consumer("op", "ops", script, "--release", "r")
        job = self.call(JOBS, 201, "ops", "needle", attempts=1, tenant="t", group="g")
        self.call(JOB, 200, job["id"], wait="1m")
        (group,) = self.call("/v1/failures", 200, queue="ops", since="1h", limit=5)["groups"]
        log = self.call(JOB + "/logs", 200, group["example"], wait="1m")
        self.assertEqual([each["text"] for each in log["pieces"]], [f"no user {job['id']}\n"])
        self.assertEqual(
            self.call(JOB + "/logs", 200, job["id"], cursor=log["cursor"])["pieces"], []
        )

        self.assertEqual(self.call("/v1/drain", 200, consumer="op", wait="1m")["held"], 0)
        match = {"cause": group["cause"], "error": "user", "payload": "eedl", "tenant": "t"}
        match |= {"group": "g", "consumer": "op", "release": "r"}
        page = self.call("/v1/jobs", 200, newest_first="true", limit=1, **match)
        self.assertEqual([each["id"] for each in page["jobs"]], [job["id"]])
        self.assertEqual(self.call("/v1/retry", 200, **match)["matched"], 1)
        self.assertIn('drainq_queue_slots_wanted{queue="ops"} 1', self.call("/metrics", 200))
        self.call("/v1/cancel", 400, **match)
        self.assertEqual(self.call("/v1/cancel", 200, yes="true", **match)["matched"], 1)
        self.call("/v1/drain", 200, release="r", undo="true")
        self.call("/v1/drain", 404, consumer="unknown")

        for route, name in [(BATCH + "/delete", job["batch"]), (QUEUE + "/delete", "typo")]:
            self.call(JOBS, 201, "typo")
            self.call(route, 400, name)
            self.assertFalse(self.call(route, 200, name, dry_run="true")["complete"])
            self.assertTrue(self.call(route, 200, name, yes="true", wait="1m")["complete"])
            self.call(route, 404, name, yes="true")

        frozen = self.start_consumer("frozen", "slow", "sleep 600")
        job = self.call(JOBS, 201, "slow")
        eventually(lambda: self.call(JOB, 200, job["id"])["state"] == "running")
        frozen.send_signal(signal.SIGSTOP)
        self.assertFalse(self.call(QUEUE + "/delete", 200, "slow", yes="true", wait=0)["complete"])
        self.call(JOBS, 409, "slow")
        frozen.send_signal(signal.SIGCONT)
        daily = ["schedule", "set", "daily", "--queue", "fed", "--every", "1d", "x"]
        self.assertEqual(self.start("drainq", *daily).wait(), 0)
        self.call(QUEUE + "/delete", 409, "fed", yes="true")

    def try_steps(self):
        script = "drainq step a --undo u -- echo; drainq step w --signal go; exit 65"
        self.start_consumer("steps", "flows", script)
        job = self.call(JOBS, 201, "flows", idempotency_key="k", at_most_once="true")["id"]
        self.call(QUEUE + "/batches", 201, "once", '{"payload":""}', at_most_once="true")
        self.call("/v1/schedules/{schedule}/set", 200, "o", queue="once", every="1d", at_most_once="true")
        self.call(QUEUE + "/job", 200, "flows", key="k", details="true", steps_from=1)
        once = {"Idempotency-Key": "1"}
        self.call(JOB + "/signal", 200, job, "yes", once, name="other")
        again = self.call(QUEUE + "/signal", 200, "flows", "yes", once, name="other", key="k")
        self.assertTrue(again["duplicate"])
        self.call(JOB + "/signal", 200, job, name="go")
        shown = self.call(JOB, 200, job, wait="1m", details="true", steps_from=2)
        self.assertEqual([step["name"] for step in shown["steps"]], ["w"])
        self.call(JOB + "/retry", 409, job, from_step="w")
        self.call(JOB + "/retry", 200, job, from_step="w", state="succeeded")
        self.assertEqual(self.call("/v1/retry", 200, queue="flows", from_step="w")["for_steps"], 1)
        for route, place, key in ((JOB, job, {}), (QUEUE, "flows", {"key": "k"})):
            self.call(route + "/signal", 409, place, name="go", **key)
            self.call(route + "/signal", 404, 999, name="go", **key)
            self.call(route + "/signal", 413, place, bytes((1 << 20) + 1), name="go", **key)

    def try_errors(self, operations):
        for route, operation in operations.items():
            is_open = operation.get("security") == []
            self.call(route, 200 if is_open else 401, 1, headers={"Authorization": "Bearer no"})
            if route.startswith("/v1/"):
                self.call(route, 400, 1, misspelt=1)
            if route.startswith((JOB, BATCH)) and not route.endswith(("/delete", "/signal")):
                self.call(route, 404, 999)
        # access_test.cpp tries each route with each role, and checks which of them list this.
        self.untried -= {(route, "403") for route in operations}
        for route in ["/v1/status", "/v1/jobs", "/v1/retry", "/v1/cancel"]:
            self.call(route, 404, batch="unknown")
        for route in [JOBS, QUEUE + "/batches"]:
            self.call(route, 413, "q", bytes(17 << 20))

    def try_stopping(self, operations):
        with socket.create_connection(("127.0.0.1", self.port)) as unfinished:
            unfinished.sendall(
                f"POST /v1/queues/q/jobs HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n"
                "Host: localhost\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n".encode()
            )
            self.assertIn(b"100", unfinished.recv(100))
            self.producer.send_signal(signal.SIGTERM)
            eventually(lambda: self.http("GET", "/readyz")[0].status == 503)
            for route in operations.keys() - {"/healthz"}:
                self.call(route, 503, 1)
        # A stuck core is the only cause, and the unit tests have one.
        self.untried.remove(("/healthz", "503"))
        self.assertEqual(self.producer.wait(), 0)


if __name__ == "__main__":
    unittest.main()
