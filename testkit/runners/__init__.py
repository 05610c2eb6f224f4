"""Ways to run other programs: Kafka from Maven's jars or in a container, and a browser."""

CLUSTER_ID = "c3RyZWFtcmVkLXRlc3RzMA"


def release(version):
    """(3, 9) for "3.9.1"."""
    return tuple(map(int, version.split(".")[:2]))


def properties(settings):
    """The text of a Java properties file."""
    return "".join(f"{key}={value}\n" for key, value in settings.items())
