"""Reading a daemon's endpoints."""

from contextlib import closing
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

from testkit.servers import LOOPBACK


def get(port, path):
    """The status and the body; (None, "") while nothing listens."""
    with closing(HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        try:
            connection.request("GET", path)
            response = connection.getresponse()
        except ConnectionError:
            return None, ""
        return response.status, response.read().decode()


def scrape(port, table):
    """A table's series, by name without the prefix, or by name and further label."""
    series = {}
    for family in text_string_to_metric_families(get(port, "/metrics")[1]):
        for sample in family.samples:
            if sample.labels.pop("table", None) == table:
                name = sample.name.removeprefix("streamred_")
                series[(name, *sample.labels.values()) if sample.labels else name] = sample.value
    return series
