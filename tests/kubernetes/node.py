"""Stands in for the scheduler and a kubelet: runs every pod under Docker, and reports on it.

It knows only the fields that the chart uses. It ends when the API server does.
"""

import os
import threading
import time
import traceback

import api
from containers import NETWORK, Container, docker, secret

NODE = "docker"
TICK = 0.25
pods = {}


class Pod:
    def __init__(self, record):
        self.spec, self.metadata = record["spec"], record["metadata"]
        self.namespace, self.name = self.metadata["namespace"], self.metadata["name"]
        self.path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self.sidecars = [Container(self, spec) for spec in self.spec.get("initContainers", [])]
        self.mains = [Container(self, spec) for spec in self.spec["containers"]]
        self.containers = self.sidecars + self.mains
        for sidecar in self.sidecars:
            assert sidecar.spec["restartPolicy"] == "Always" and "startupProbe" not in sidecar.spec
        self.deleted = threading.Event()
        self.sandbox = self.address = self.reported = None
        self.volumes = {volume["name"]: self.make_volume(volume) for volume in self.spec["volumes"]}

    def make_volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            folder = api.WORK / "claims" / self.namespace / claim["claimName"]
        else:
            assert "emptyDir" in volume or "secret" in volume
            folder = api.WORK / "pods" / self.metadata["uid"] / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, 0, self.spec["securityContext"]["fsGroup"])
        folder.chmod(0o2775)
        return folder

    def write_secrets(self):
        for volume in self.spec["volumes"]:
            for item in volume.get("secret", {}).get("items", []):
                draft = self.volumes[volume["name"]] / "..draft"
                file = draft.with_name(item["path"])
                content = secret(self.namespace, volume["secret"]["secretName"], item["key"])
                if not file.exists() or file.read_bytes() != content:
                    draft.write_bytes(content)
                    draft.chmod(volume["secret"]["defaultMode"])
                    draft.rename(file)

    def make_sandbox(self):
        """The container that holds the pod's network, with fixed addresses in place of Services."""
        options = [f"--network={NETWORK}", f"--label={NETWORK}", f"--hostname={self.name}"]
        for service in api.call("GET", f"/api/v1/namespaces/{self.namespace}/services")["items"]:
            name, spec = service["metadata"]["name"], service["spec"]
            options.append(f"--add-host={name}.{self.namespace}.svc:{spec['clusterIP']}")
            if spec["selector"] == {"statefulset.kubernetes.io/pod-name": self.name}:
                options.append(f"--ip={spec['clusterIP']}")
        image = self.mains[0].spec["image"]
        self.sandbox = docker("run", "--detach", "--pull=never", *options, image, "sleep", "inf")
        template = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
        self.address = docker("inspect", "--format", template, self.sandbox)

    def tend(self):
        for container in self.containers:
            restarts = container in self.sidecars or self.spec["restartPolicy"] == "Always"
            if container.running():
                container.probe()
            elif not container.id:
                container.create()
                container.start()
            elif restarts and time.monotonic() > container.restart_at:
                container.start()

    def finished(self):
        return self.spec["restartPolicy"] == "Never" and all(
            main.id and not main.running() for main in self.mains
        )

    def report(self, phase):
        ready = all(container.ready() for container in self.containers)
        status = {
            "phase": phase,
            "podIP": self.address,
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "initContainerStatuses": [sidecar.status() for sidecar in self.sidecars],
            "containerStatuses": [main.status() for main in self.mains],
        }
        if status != self.reported:
            api.call("PATCH", self.path + "/status", {"status": status})
            self.reported = status

    def run(self):
        binding = {"metadata": {"name": self.name}, "target": {"kind": "Node", "name": NODE}}
        api.call("POST", self.path + "/binding", binding)
        self.make_sandbox()
        secrets_due = 0
        while not self.deleted.is_set() and not self.finished():
            if time.monotonic() > secrets_due:
                self.write_secrets()
                secrets_due = time.monotonic() + 2
            self.tend()
            self.report("Running")
            self.deleted.wait(TICK)

        deadline = time.monotonic() + self.spec["terminationGracePeriodSeconds"]
        for container in reversed(self.containers):
            container.stop(deadline - time.monotonic())
        docker("rm", "--force", self.sandbox)
        succeeded = all(m.id and not m.running() and m.exit_code == 0 for m in self.mains)
        self.report("Succeeded" if succeeded else "Failed")
        self.deleted.wait()
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.metadata["uid"]}}
        api.call("DELETE", self.path, options)


def logs(path, _query):
    _, namespace, name, wanted = path
    for pod in reversed(list(pods.values())):
        for container in pod.containers:
            if (pod.namespace, pod.name, container.spec["name"]) == (namespace, name, wanted):
                return container.log()
    return None


def crash(failure):
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def main():
    threading.excepthook = crash
    server = api.server(0, logs)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
    }
    api.call("POST", "/api/v1/nodes", {"metadata": {"name": NODE}, "status": status})
    while True:
        records = {r["metadata"]["uid"]: r for r in api.call("GET", "/api/v1/pods")["items"]}
        for uid, record in records.items():
            if uid not in pods:
                pods[uid] = Pod(record)
                threading.Thread(target=pods[uid].run, daemon=True).start()
        for uid, pod in pods.items():
            if uid not in records or "deletionTimestamp" in records[uid]["metadata"]:
                pod.deleted.set()
        time.sleep(TICK)


if __name__ == "__main__":
    main()
