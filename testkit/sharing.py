"""One broker for several test processes."""

import json
from contextlib import ExitStack, contextmanager

from testkit.broker import Broker
from testkit.clients import Clients
from testkit.servers import locked

# It is never restarted, so a short session could only depose it when the machine is busy.
SETTINGS = {"broker.session.timeout.ms": 120_000, "zookeeper.session.timeout.ms": 120_000}


class SharedBroker(Clients):
    """A Broker that other tests are using too, so it cannot be killed, stopped or frozen."""

    def __init__(self, address, version, secure_client):
        super().__init__(address)
        self.version, self.secure_client = version, secure_client

    def kill(self):
        raise AssertionError("other tests use this broker: ask for the `own_broker` fixture")

    start = stop = freeze = thaw = kill


@contextmanager
def shared_broker(folder):
    """Those who name the same folder share a broker. Whoever started it waits for the others."""
    description, users = folder / "broker.json", folder / "broker.users"

    def withdraw():
        with locked(users):
            description.unlink()

    with ExitStack() as stack:
        with locked(folder / "broker.lock"):
            use = stack.enter_context(ExitStack())
            use.enter_context(locked(users, shared=True))
            if not description.exists():
                broker = stack.enter_context(Broker(secure=True, settings=SETTINGS))
                broker.warm_up()  # or what a test sees would depend on whether it is the first
                facts = broker.address, broker.version, broker.secure_client
                description.write_text(json.dumps(facts))
                stack.callback(withdraw)
                stack.callback(use.close)  # or `withdraw` would wait for ourselves
        yield SharedBroker(*json.loads(description.read_text()))
