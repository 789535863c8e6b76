"""Stands in for prometheus-adapter: metrics_adapter.py PORT PROMETHEUS METRICS_QUERY."""

import json
import re
import sys
import urllib.parse

import api

port, prometheus, template = sys.argv[1:]
VERSION = "external.metrics.k8s.io/v1beta1"


def values(namespace, series, selector):
    matchers = [f'namespace="{namespace}"']
    for name, one, many in re.findall(r"(\w+)(?:=([^,]+)| in \(([^)]+)\))", selector):
        matchers.append(f'{name}=~"{one or many.replace(",", "|")}"')
    query = template.replace("<<.Series>>", series)
    query = query.replace("<<.LabelMatchers>>", ",".join(matchers))
    url = f"{prometheus}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
    with api.opener.open(url, timeout=10) as response:
        return [
            {"metricName": series, "metricLabels": row["metric"], "value": row["value"][1]}
            for row in json.load(response)["data"]["result"]
        ]


def answer(path, query):
    match path:
        case ["apis", _, _]:
            resource = {"name": "drainq_queue_slots_wanted", "namespaced": True, "verbs": ["get"]}
            resource["kind"] = "ExternalMetricValueList"
            body = {"kind": "APIResourceList", "groupVersion": VERSION, "resources": [resource]}
        case ["apis", _, _, "namespaces", namespace, series]:
            items = values(namespace, series, query["labelSelector"])
            body = {"kind": "ExternalMetricValueList", "apiVersion": VERSION, "items": items}
        case _:
            return None
    return json.dumps(body).encode()


api.server(int(port), answer).serve_forever()
