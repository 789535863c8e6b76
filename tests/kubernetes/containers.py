"""A pod's container under Docker, with its command, environment, mounts, limits and probes."""

import base64
import os
import re
import subprocess
import time

import api

NETWORK = os.environ["TEST_NETWORK"]


def docker(*arguments):
    return subprocess.run(
        ["docker", *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def secret(namespace, name, key):
    found = api.call("GET", f"/api/v1/namespaces/{namespace}/secrets/{name}")
    return base64.b64decode(found["data"][key])


def expand(text, environment):
    """As in Kubernetes, $(NAME) is a variable if there is one, and $$ is a dollar."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda found: "$" if found[0] == "$$" else environment.get(found[1], found[0]),
        text,
    )


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class Container:
    def __init__(self, pod, spec):
        self.pod, self.spec = pod, spec
        self.id = self.waiter = None
        self.restarts = -1
        self.passes = {}

    def environment(self):
        result = {}
        for entry in self.spec.get("env", []):
            if field := entry.get("valueFrom", {}).get("fieldRef"):
                assert field["fieldPath"] == "status.podIP"
                result[entry["name"]] = self.pod.address
            elif "valueFrom" in entry:
                source = entry["valueFrom"]["secretKeyRef"]
                result[entry["name"]] = secret(self.pod.namespace, **source).decode()
            else:
                result[entry["name"]] = expand(entry.get("value", ""), result)
        return result

    def create(self):
        security = self.pod.spec["securityContext"] | self.spec["securityContext"]
        environment = self.environment()
        program, *arguments = (expand(word, environment) for word in self.spec["command"])
        options = [
            "--pull=never",
            f"--label={NETWORK}",
            f"--label=pod={self.pod.namespace}/{self.pod.name}",
            f"--label=container={self.spec['name']}",
            f"--user={security['runAsUser']}:{security['runAsGroup']}",
            f"--group-add={security['fsGroup']}",
            f"--read-only={security['readOnlyRootFilesystem']}",
            f"--security-opt=no-new-privileges={not security['allowPrivilegeEscalation']}",
            f"--entrypoint={program}",
            *(f"--cap-drop={name}" for name in security["capabilities"]["drop"]),
            *(f"--env={name}={value}" for name, value in environment.items()),
            f"--network=container:{self.pod.sandbox}",
        ]
        if memory := self.spec["resources"].get("limits", {}).get("memory"):
            options.append(f"--memory={memory.removesuffix('i')}")
        for mount in self.spec.get("volumeMounts", []):
            mode = "ro" if mount.get("readOnly") else "rw"
            options.append(
                f"--volume={self.pod.volumes[mount['name']]}:{mount['mountPath']}:{mode}"
            )
        self.id = docker("create", *options, self.spec["image"], *arguments)

    def start(self):
        docker("start", self.id)
        self.waiter = subprocess.Popen(["docker", "wait", self.id], stdout=subprocess.PIPE)
        self.restarts += 1
        self.started_at, self.exit_code = now(), None
        self.due, self.failures = {}, {}
        self.passes = {
            kind: kind == "livenessProbe" or kind not in self.spec
            for kind in ("startupProbe", "readinessProbe", "livenessProbe")
        }

    def running(self):
        if self.waiter and self.waiter.poll() is not None:
            self.exit_code, self.finished_at = int(self.waiter.communicate()[0]), now()
            self.waiter = None
            self.restart_at = time.monotonic() + 2**self.restarts
        return self.waiter is not None

    def stop(self, seconds):
        if self.running():
            docker("stop", "-t", str(max(0, round(seconds))), self.id)
            self.waiter.wait()

    def ask(self, probe):
        try:
            if "exec" in probe:
                command = ["docker", "exec", self.id, *probe["exec"]["command"]]
                subprocess.run(
                    command, check=True, capture_output=True, timeout=probe["timeoutSeconds"]
                )
            else:
                ports = {port["name"]: port["containerPort"] for port in self.spec["ports"]}
                get = probe["httpGet"]
                url = f"http://{self.pod.address}:{ports[get['port']]}{get['path']}"
                api.opener.open(url, timeout=probe["timeoutSeconds"]).close()
        except (OSError, subprocess.SubprocessError):
            return False
        return True

    def probe(self):
        kinds = ["readinessProbe", "livenessProbe"] if self.started() else ["startupProbe"]
        for kind in kinds:
            probe = self.spec.get(kind)
            if not probe or time.monotonic() < self.due.get(kind, 0):
                continue
            self.due[kind] = time.monotonic() + probe["periodSeconds"]
            self.failures[kind] = 0 if self.ask(probe) else self.failures.get(kind, 0) + 1
            if self.failures[kind] == 0:
                self.passes[kind] = True
            elif self.failures[kind] >= probe["failureThreshold"]:
                self.passes[kind] = False
                if kind != "readinessProbe":
                    self.stop(self.pod.spec["terminationGracePeriodSeconds"])

    def started(self):
        return self.running() and self.passes["startupProbe"]

    def ready(self):
        return self.started() and self.passes["readinessProbe"]

    def log(self):
        if not self.id:
            return b""
        return subprocess.check_output(["docker", "logs", self.id], stderr=subprocess.STDOUT)

    def status(self):
        if self.running():
            state = {"running": {"startedAt": self.started_at}}
        elif self.id:
            state = {"terminated": {"exitCode": self.exit_code, "finishedAt": self.finished_at}}
        else:
            state = {"waiting": {"reason": "PodInitializing"}}
        return {
            "name": self.spec["name"],
            "image": self.spec["image"],
            "started": self.started(),
            "ready": self.ready(),
            "restartCount": max(0, self.restarts),
            "state": state,
        }
